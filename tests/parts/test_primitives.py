"""Ways to run a server, written as a user would, against timelines worked out by hand."""

import math

import pytest
from pytest import approx

import simfl
from simfl.algorithms import FedAsync, FedAvg, Selector
from tests.support import InterruptAfter, jobs_of


class OverSelection(FedAvg):
    deadline: float | None = None

    def vacancies(self, server):
        if not server.in_flight:
            server.start_selected(math.floor(1.3 * server.concurrency))
            version = server.version
            if self.deadline:
                server.call_at(server.now_s + self.deadline, lambda server: server.version == version and close(server))
        return 0

    def on_arrival(self, server, update):
        if len(server.buffer) + 1 == server.concurrency:
            close(server)


def close(server):
    for job in list(server.in_flight.values()):
        server.cancel(job)


@pytest.mark.parametrize(("deadline", "round_s", "arrivals"), [(None, 7, 4), (6, 6, 3), (7, 7, 4)])
def test_a_round_closes_at_its_last_wanted_arrival_or_its_deadline(simulate, deadline, round_s, arrivals):
    rule = {"name": OverSelection, "deadline": deadline}
    run = simulate(algorithms=[rule], fleet=jobs_of(2, 3, 5, 7, 20), server={"concurrency": 4}, stop={"versions": 2})
    applied, cancelled = (run.updates.query(each) for each in ("outcome == 'applied'", "failure == 'cancelled'"))
    assert list(applied["applied_s"]) == approx([round_s] * arrivals + [2 * round_s] * arrivals)
    assert list(cancelled["compute_s"]) == approx([round_s] * 2 * (5 - arrivals))


def test_a_deadline_that_no_job_meets_stalls_the_run(simulate):
    run = simulate(algorithms=[{"name": OverSelection, "deadline": 1}], fleet=jobs_of(2, 3), plan=True)
    assert (run.outcome["status"], run.outcome["versions"]) == ("stalled", 0) and "cancelled" in run.outcome["cause"]


class EqualTimes(FedAsync):
    """Gives each client that returns as many steps as it can do in 6 s."""

    def on_arrival(self, server, update):
        self._steps = round(6 * update.steps / update.duration_s)

    def on_job_end(self, server, job):
        server.start(job.client, self._steps)


def test_a_rule_starts_a_client_with_so_many_steps(simulate):
    run = simulate(algorithms=[EqualTimes], fleet=jobs_of(3, 12), stop={"time": "18.5 s"})
    later = run.arrived.query("start_s > 0")
    assert list(zip(later["client"], later["samples"], strict=True)) == [(0, 120), (0, 120), (1, 30)]
    assert list(later["arrival_s"]) == approx([9, 15, 18])


@pytest.mark.parametrize("hook", ["on_arrival", "on_job_end"])
def test_a_held_client_waits_until_it_is_released(simulate, hook):
    def rest(self, server, job):
        server.hold(job.client)
        server.call_at(server.now_s + 5, lambda server: server.release(job.client))

    run = simulate(algorithms=[type("Resting", (FedAsync,), {hook: rest})], fleet=jobs_of(2), stop={"time": "17 s"})
    assert list(run.updates["start_s"]) == approx([0, 7, 14])
    assert list(run.updates["held_s"]) == approx([5, 5, 1])


def test_a_client_that_is_held_while_offline_does_not_start_on_its_return(simulate, tmp_path):
    class Barring(FedAsync):
        def on_start(self, server):
            assert not server.is_free(1)
            server.hold(1)
            server.call_at(8.5, lambda server: server.release(1))

    run = simulate(algorithms=[Barring], fleet=second_comes_late(tmp_path), stop={"time": "10 s"}, plan=True)
    assert list(run.updates.query("client == 1")["start_s"]) == approx([8.5])


def test_a_hold_outlasts_the_wait_for_a_straggler(simulate):
    class Once(FedAsync):
        def on_job_end(self, server, job):
            if job.client == 0 and server.uploads == 2:
                server.hold(0)

    server = {"max_staleness": 1, "on_stale": "wait"}
    run = simulate(algorithms=[Once], fleet=jobs_of(1, 3.5), server=server, stop={"time": "10 s"}, plan=True)
    assert list(run.updates.query("client == 0")["held_s"]) == approx([0, 8])


def test_an_update_that_a_rule_throws_out_of_the_buffer_holds_back_no_row(simulate):
    arrivals = []

    class Discarding(FedAsync):
        def on_arrival(self, server, update):
            server.buffer = []
            arrivals.append(update.client)

        def is_ready(self, server):
            return False

    with pytest.raises(KeyboardInterrupt):
        simulate(algorithms=[Discarding], progress=InterruptAfter(20), stop={"uploads": 500}, plan=True)
    assert 20 <= len(arrivals) <= 22  # The twentieth row went out about when its job ended.


def test_updates_that_are_not_published_stay_in_the_buffer(simulate):
    class NewestFirst(FedAsync):
        def is_ready(self, server):
            return len(server.buffer) == 2

        def updates_to_publish(self, server):
            return server.buffer[-1:]

    run = simulate(algorithms=[NewestFirst], fleet=jobs_of(2), stop={"uploads": 3})
    assert list(run.updates["applied_s"]) == approx([math.nan, 4, 6], nan_ok=True)


def test_every_end_of_a_job_is_heard(simulate):
    heard = []

    class Listening(FedAsync):
        def on_job_end(self, server, job):
            heard.append((job.client, job.outcome))

    fleet = jobs_of(1, 2.5, 4)
    fleet[2]["availability"] = {"mean_on": "1 s", "mean_off": "1 s"}
    run = simulate(algorithms=[Listening], fleet=fleet, server={"max_staleness": 1}, plan=True)
    ended = run.updates.query("outcome != 'unfinished'")
    assert heard == list(zip(ended["client"], ended["outcome"], strict=True))
    assert set(ended["outcome"]) == {"applied", "dropped", "failed"}


def second_comes_late(folder):
    """Jobs of 1 s and 2 s. The second client is offline for the first 5 s."""
    (folder / "online.csv").write_text("time_s,online\n0,0\n5,1\n100,1\n")
    first, second = jobs_of(1, 2)
    return [first, second | {"availability": {"trace": str(folder / "online.csv"), "start": "0 s"}}]


class OnlyTheSecond(Selector):
    def select(self, server, count):
        return [1] if server.is_free(1) else []


class StartingTheSecond(FedAsync):
    def vacancies(self, server):
        if server.is_free(1):
            server.start(1)
        return 0


@pytest.mark.parametrize("entry", [{"name": "fedasync", "selection": OnlyTheSecond}, StartingTheSecond])
def test_a_part_that_waits_for_a_client_is_asked_when_it_comes_online(scenario, tmp_path, entry):
    changes = {"algorithms": [entry], "fleet": second_comes_late(tmp_path), "stop": {"uploads": 2}}
    updates = simfl.plan(scenario(**changes), tmp_path / "plan").updates.dropna(subset="arrival_s")
    assert list(updates["start_s"]) == approx([5, 7])


class HalfAndHalf(Selector):
    def select(self, server, count):
        first = server.free_clients()[: count // 2]
        return first + server.draw_clients(count - len(first), without=first)


def test_a_run_with_a_selector_and_timers_resumes_exactly(simulate, workers, tmp_path):
    changes = {
        "algorithms": [{"name": OverSelection, "deadline": 6, "selection": HalfAndHalf}],
        "fleet": jobs_of(2, 3, 5, 7, 20, 1, 4, 8),
        "server": {"concurrency": 4},
        "stop": {"versions": 6},
    }
    with pytest.raises(KeyboardInterrupt):
        simulate(folder=tmp_path, progress=InterruptAfter(20), checkpoint_every_s=0, **changes)
    resumed = simulate(folder=tmp_path, pool=workers, **changes)
    assert resumed.files == simulate(**changes).files
    assert all({0, 1} < set(jobs["client"]) for _, jobs in resumed.updates.groupby("start_version"))


def test_timed_calls_that_lead_nowhere_stall_the_run(simulate):
    class Dawdling(FedAsync):
        def on_start(self, server):
            server.call_at(server.now_s + 1, self.on_start)

        def vacancies(self, server):
            return 0

    assert "call_at" in simulate(algorithms=[Dawdling], plan=True).outcome["cause"]


@pytest.mark.parametrize(
    ("picks", "message"), [([0, 0], "busy, held or offline"), ([7], "7 is no client"), (0, "must return a list")]
)
def test_a_wrong_pick_is_explained(simulate, picks, message):
    class Wrong(Selector):
        def select(self, server, count):
            return picks

    assert message in simulate(algorithms=[{"name": "fedavg", "selection": Wrong}], ok=False).outcome["cause"]


def test_no_job_starts_before_the_other_parts_are_ready(simulate):
    class Hasty(FedAsync):
        def on_start(self, server):
            server.start(0)

    assert "call_at(0" in simulate(algorithms=[Hasty], ok=False).outcome["cause"]


def test_a_switch_that_the_engine_no_longer_reads_is_refused(scenario, tmp_path):
    class Old(FedAsync):
        def trigger_period_s(self):
            return 1.0

    with pytest.raises(simfl.InputError, match=r"simfl\.algorithms\.Triggered"):
        simfl.plan(scenario(algorithms=[Old]), tmp_path)


def test_a_setting_that_is_named_like_a_later_key_stays_the_parts_own(simulate):
    class Own(FedAsync):
        selection: int = 1

        def vacancies(self, server):
            return self.selection - len(server.in_flight)

    assert (simulate(algorithms=[{"name": Own, "selection": 2}], plan=True).updates["start_s"] == 0).sum() == 2
