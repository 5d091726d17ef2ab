"""Who is drawn, and that a run which crawls shows it."""

from collections import Counter

import pytest
from scipy.stats import chisquare

import simfl
from simfl.algorithms.fedasmu.rule import FedAsmu
from simfl.runner.progress import Progress
from tests.support import clients

SPEEDS = [0.01 + 0.003 * number for number in range(12)]


@pytest.mark.parametrize("concurrency", [4, 11])
def test_fleets_of_other_speeds_get_the_same_cohorts(simulate, concurrency):
    def cohorts(speeds):
        changes = {"algorithms": ["fedavg"], "server": {"concurrency": concurrency}, "stop": {"versions": 10}}
        updates = simulate(plan=True, fleet=clients(*speeds), **changes).arrived
        return updates.groupby("start_version")["client"].agg(frozenset).tolist()

    assert cohorts(SPEEDS) == cohorts(SPEEDS[::-1])
    assert len(set(cohorts(SPEEDS))) > 3


def test_asynchronous_jobs_go_to_the_same_clients_unless_one_is_busy(simulate):
    def starts(order):
        fleet = clients(*[0.01, 0.07][::order], count=60)
        updates = simulate(plan=True, fleet=fleet, server={"concurrency": 3}, stop={"uploads": 40}).updates
        return Counter(updates["client"])

    assert (starts(1) & starts(-1)).total() >= 38  # Of 42 jobs, each of which finds its client busy 2 times in 120.


def test_draws_are_uniform(simulate):
    changes = {"algorithms": ["fedavg"], "server": {"concurrency": 3}, "stop": {"versions": 400}}
    counts = simulate(plan=True, fleet=clients(*SPEEDS), **changes).arrived["client"].value_counts()
    assert len(counts) == 12 and chisquare(counts).pvalue > 0.01


class Times(Progress):
    def __init__(self):
        self.times_s = []

    def advance(self, standing):
        self.times_s.append(standing.time_s)


def test_progress_is_shown_while_no_job_ends(simulate):
    link = {"up": {"markov": {"states": ["1 bit/s", "2 bit/s"], "dwell": "50 ms"}}}
    changes = {"fleet": clients(0.01, link=link), "server": {"ingress": "1 MB/s"}, "stop": {"uploads": 1}}
    run = simulate(plan=True, progress=(progress := Times()), **changes)
    assert sum(0 < time_s < run.outcome["end_s"] for time_s in progress.times_s) >= 2


def test_a_link_of_a_few_bits_a_second_gets_a_hint(scenario, tmp_path):
    with pytest.warns(UserWarning, match=r"fleet.0.link.up carries 1 bit/s, so one transfer .* 0.0889 h"):
        simfl.plan(scenario(fleet=clients(0.01, link={"up": "1 bit/s"})), tmp_path)


def test_a_trigger_does_not_tick_while_every_idle_client_is_offline(simulate, tmp_path):
    asked_at_s = []

    class Periodic(FedAsmu):
        def vacancies(self, server):
            asked_at_s.append(server.now_s)
            return super().vacancies(server)

    (tmp_path / "online.csv").write_text("time_s,online\n0,0\n2,1\n100,1\n")
    fleet = clients(0.01, availability=str(tmp_path / "online.csv"))
    run = simulate(
        plan=True, fleet=fleet, algorithms=[{"name": Periodic, "trigger_every": "1 ms"}], stop={"uploads": 1}
    )
    assert run.updates["start_s"][0] == pytest.approx(2)
    assert asked_at_s and not [time_s for time_s in asked_at_s if 0 < time_s < 1.999]
