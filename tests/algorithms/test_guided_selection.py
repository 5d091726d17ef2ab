"""Oort and Pisces, against hand calculations."""

import math
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx

from simfl import InputError
from simfl.algorithms import FedAvg, Objective, Oort, Pisces, PiscesSelector
from simfl.algorithms.selection.guided import best_first
from simfl.algorithms.selection.oort import paced, scores_of
from tests.algorithms.bench import Bench
from tests.support import clients, jobs_of, tiny


def test_oorts_check_value():
    given = np.array([[10.0, 20, 30], [9, 5, 9], [10, 20, 5]])
    slow_middle = scores_of(*given, this_round=10, preferred_s=10, penalty=2)
    bonus = math.sqrt(0.1 * math.log(10) / 9)
    assert list(slow_middle) == approx([0.01 / 20.01 + bonus, 0.178712, 1 + bonus], abs=5e-7)


def test_oort_caps_rewards_at_their_98th_percentile():
    rewards, ones = np.array([*range(1, 100), 1e6]), np.ones(100)
    scores = scores_of(rewards, ones, ones, this_round=1, preferred_s=1, penalty=2)
    assert list(scores[[49, 98, 99]]) == approx([(50 - 0.999) / (99 - 0.999), 1, 1])


@pytest.mark.parametrize(
    ("percentile", "now", "then"),
    [(10, 91, 15), (10, 110, 15), (10, 89, 10), (10, 499, 10), (10, 500, 5), (10, 20, 5), (5, 500, 5), (98, 100, 100)],
)
def test_oorts_pacer(percentile, now, then):
    assert paced(percentile, 5, before=100, now=now) == then


@pytest.mark.parametrize("count", [0, 1, 20, 5000])
def test_the_partial_sort_gives_the_order_of_a_whole_one(count):
    scores, server = np.random.default_rng(0).integers(300, size=count), SimpleNamespace(is_free=lambda n: n % 3)
    expected = sorted(filter(server.is_free, range(count)), key=lambda client: -scores[client])
    assert [client for client, _ in best_first(server, np.arange(count), scores)] == expected


def rounds_of(run):
    return [set(jobs["client"]) for _, jobs in run.updates.groupby("start_s")]


def test_oort_explores_less_round_by_round_until_all_are_tried(simulate):
    """floor(10 (1 - 0.9 x 0.95^R)) places go to tried clients: 1, 2, 2, 3, 3, 3, 4 in rounds 2 to 8."""
    fleet = [{"count": 60, "device": {"seconds_per_sample": 0.01}}]
    run = simulate(algorithms=[{"name": "fedavg", "selection": "oort"}], fleet=fleet, stop={"versions": 9}, plan=True)
    rounds = rounds_of(run)
    new = [len(cohort - set().union(*rounds[:number])) for number, cohort in enumerate(rounds)]
    assert new == [10, 9, 8, 8, 7, 7, 7, 4, 0] and {len(cohort) for cohort in rounds} == {10}
    assert run.outcome["approximate"]


@pytest.mark.parametrize("rule", [{"name": "fedavg"}, {"name": "fedavg", "over_select": 1.25}, {"name": "fedasync"}])
def test_oort_learns_to_leave_slow_clients_out(simulate, rule):
    selection = {"name": "oort", "least_exploration": 0, "exploration_decay": 0.5, "pacer_step": 0}
    settings = {"fleet": jobs_of(*[1] * 12, *[20] * 12), "server": {"concurrency": 4}, "stop": {"uploads": 400}}
    jobs = simulate(algorithms=[rule | {"selection": selection}], plan=True, **settings).updates
    assert (jobs["client"][-120:] >= 12).sum() == 0 and set(jobs["client"]) > set(range(12))


class Everyone(FedAvg):
    """Its first round tries every client."""

    def on_start(self, server):
        server.call_at(0, lambda server: [server.start(client) for client in server.free_clients()])


def test_oorts_pacer_admits_slow_clients_once_the_reward_is_level(simulate):
    """A plan's rewards are level, so the percentile goes from 10 to 35 and then to 60, past the fast half."""
    selection = {"name": "oort", "exploration": 0, "least_exploration": 0, "pacer_rounds": 2, "pacer_step": 25}
    picked = []

    class Watched(Oort):
        def select(self, server, count):
            picked.append(super().select(server, count))
            return picked[-1]

    settings = {"fleet": jobs_of(*[1] * 6, *[20] * 6), "server": {"concurrency": 4}, "stop": {"versions": 14}}
    simulate(algorithms=[{"name": Everyone, "selection": selection | {"name": Watched}}], plan=True, **settings)
    has_slow = [max(cohort) >= 6 for cohort in picked]
    # Round 1 exploits nobody, so the first comparison finds no level reward, and the steps come after rounds 6 and 8.
    assert not any(has_slow[1:8]) and any(has_slow[8:11])


class Graded(Objective):
    """Client i always has a loss of i + 1."""

    def batch_extras(self, job):
        return {"loss": job.client + 1.0}

    def loss(self, step):
        return 0 * step.model(step.inputs).sum() + step.extras["loss"]


def test_oort_draws_among_the_high_losses_and_those_near_the_cut(simulate):
    """Rewards scale to 0, 1/11 ... 1, and the bonus of a client that ran lately is small. The cut of two falls at
    client 9, and 7/11 is more than 0.7 of 9/11. Client 0 has no more than its bonus, which stays below that."""
    selection = {"name": "oort", "exploration": 0, "least_exploration": 0}
    settings = {"fleet": jobs_of(*[1] * 12), "server": {"concurrency": 2}, "stop": {"versions": 200}}
    entry = {"name": Everyone, "selection": selection, "objective": Graded}
    counts = Counter(simulate(algorithms=[entry], **settings).updates["client"][-240:])
    assert set(range(7, 12)) <= set(counts) and not set(counts) & {0} and counts[11] + counts[10] > 2 * counts[7]


def test_pisces_score(simulate):
    """The slow client's 100 samples have a loss of 2, and three versions are made during its job."""
    seen = []

    class Watched(PiscesSelector):
        def on_version(self, server):
            seen.append(dict(zip(*self.scores(server), strict=True)))

    data = {
        name: np.zeros(shape, kind) for name, shape, kind in [("x_train", (200, 4), "f4"), ("x_test", (2, 4), "f4")]
    }
    data |= {"y_train": np.arange(200) % 2, "y_test": np.arange(2)}
    entry = {"name": "fedasync", "selection": Watched, "objective": Graded}
    simulate(algorithms=[entry], data=data, fleet=clients(0.01, 0.035), stop={"versions": 4})
    assert seen[-1] == approx({0: 100, 1: 100})


def test_pisces_takes_the_top_score_unless_it_explores(simulate):
    def picks(exploration, uploads):
        selection = {"name": "pisces", "exploration": exploration, "exploration_decay": 1, "least_exploration": 0}
        entry = {"name": "fedasync", "selection": selection, "objective": Graded}
        fleet = [{"count": 120, "device": {"seconds_per_sample": 0.01}}]
        run = simulate(algorithms=[entry], fleet=fleet, server={"concurrency": 1}, stop={"uploads": uploads})
        return list(run.arrived["client"])

    found = picks(0.3, 300)
    is_new = [client not in found[:number] for number, client in enumerate(found)]
    assert sum(is_new) == approx(90, abs=32)  # Four standard deviations.
    assert all(client == max(found[:number]) for number, client in enumerate(found) if not is_new[number])


def test_pisces_aggregate():
    bench = Bench(Pisces(), [1.0], shard_sizes=(100, 300))
    assert bench.aggregate(bench.update(0, [5.0]), bench.update(1, [9.0], staleness=3)) == approx([1 + 4])


def test_pisces_makes_a_version_every_slowest_duration_over_b(simulate):
    settings = {"fleet": jobs_of(0.7, 60), "stop": {"time": "100 s"}}
    jobs = simulate(algorithms=[{"name": "pisces", "bound": 20}], plan=True, **settings).updates
    versions_s = jobs["applied_s"].dropna().unique()
    assert list(np.diff(versions_s[versions_s > 60])) == approx([3] * 12)
    assert list(versions_s[:3]) == approx([0.7, 1.4, 2.1])  # Until it is timed, the slow client counts as 0.7 s.


def test_pisces_may_be_given_another_selector(simulate):
    entry = {"name": "pisces", "selection": "uniform"}
    settings = {"fleet": jobs_of(1, 2, 3, 4), "server": {"concurrency": 2}, "plan": True}
    assert not simulate(algorithms=[entry], **settings).outcome["approximate"]
    for own in ("pisces", entry | {"selection": None}):
        assert simulate(algorithms=[own], **settings).outcome["approximate"]


@pytest.mark.parametrize(
    ("entry", "advice"),
    [
        ("oort", "like {name: fedavg, selection: oort}"),
        ({"name": "fedavg", "selection": "oort", "penalty": 1}, "Write selection: {name: ..., penalty: ...}"),
        ({"name": "pisces", "selection": "pisces", "exploration": 1}, "Write selection: {name: ..., exploration: ...}"),
        ({"name": "fedavg", "upload": "topk", "share": 0.1}, "Write upload: {name: ..., share: ...}"),
        ({"name": "fedavg", "concurrency": 2}, "Write server: {concurrency: ...}"),
    ],
)
def test_a_key_in_the_wrong_place_is_shown_the_right_one(simulate, entry, advice):
    with pytest.raises(InputError) as error:
        simulate(algorithms=[entry], plan=True)
    assert advice in str(error.value)


@pytest.mark.parametrize("selection", ["oort", "pisces"])
@pytest.mark.parametrize(
    ("rule", "server", "trouble"),
    [
        ("fedavg", {}, {"availability": {"mean_on": "10 s", "mean_off": "1 s"}}),
        ("fedavg", {}, {"availability": {"mean_on": "0.2 s", "mean_off": "0.02 s"}}),
        ("fedasync", {"max_staleness": 12, "on_stale": "interrupt"}, {"link": {"down": "1 B/s"}}),
    ],
)
def test_clients_that_always_fail_get_less_than_their_share(simulate, selection, rule, server, trouble):
    """They are a tenth of the fleet, and their jobs would take 100 s or more."""
    fleet = [{"count": 18, "device": {"seconds_per_sample": 0.2}}, *clients(20, count=2, **trouble)]
    settings = {"fleet": fleet, "server": {"concurrency": 5} | server, "stop": {"uploads": 600}}
    jobs = simulate(algorithms=[{"name": rule, "selection": selection}], plan=True, **settings).updates
    troubled = jobs[jobs["client"] >= 18]
    assert set(troubled["outcome"]) - {"unfinished"} == {"failed"} and len(troubled) < 0.06 * len(jobs)


@pytest.mark.parametrize("selection", ["oort", "pisces"])
def test_a_selector_knows_nothing_of_a_client_that_it_has_not_timed(simulate, selection):
    def first_jobs(fleet):
        entry = {"name": "fedavg", "selection": selection}
        return rounds_of(simulate(algorithms=[entry], fleet=fleet, server={"concurrency": 3}, plan=True))[0]

    assert first_jobs(jobs_of(*range(1, 13))) == first_jobs(jobs_of(*range(12, 0, -1)))


@pytest.mark.parametrize("selection", ["oort", "pisces"])
@pytest.mark.parametrize("rule", ["fedavg", "fedasync"])
def test_clients_that_come_and_go_or_diverge_keep_the_slots_full(simulate, selection, rule):
    fleet = jobs_of(*range(1, 13), availability={"mean_on": "30 s", "mean_off": "10 s"})
    entry = {"name": rule, "selection": selection}
    run = simulate(
        algorithms=[entry], model=tiny("diverging"), fleet=fleet, server={"concurrency": 2}, stop={"uploads": 80}
    )
    assert set(run.updates["failure"].dropna()) == {"went offline", "non-finite upload"}
    assert run.outcome["cause"] == "uploads" and run.updates["client"].nunique() >= 10
    starts = run.updates.groupby("start_s").size()
    assert set(starts) == {2} if rule == "fedavg" else set(starts.index[1:]) <= set(run.updates["end_s"])


def test_selection_among_clients_that_are_all_busy_is_warned_of(simulate):
    [warning] = simulate(algorithms=[{"name": "fedavg", "selection": "oort"}], plan=True).outcome["warnings"]
    assert "selection has no effect" in warning
