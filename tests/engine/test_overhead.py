"""The fixed time of each job, and the names of groups. A lone client trains 120 samples in 1.2 s."""

import pytest
from pytest import approx

import simfl
from simfl.algorithms import Preset, Routine
from simfl.algorithms.fedavg import FedAvg
from simfl.errors import InputError
from tests.support import clients


@pytest.mark.parametrize(("written", "overhead_s"), [("500 ms", 0.5), ("Heavy", 11), ("light", 0.3), (0, 0), (None, 0)])
def test_an_overhead_comes_between_download_and_training_and_no_slowdown_stretches_it(simulate, written, overhead_s):
    fleet = clients(0.01, overhead=written, slowdown=2, link={"latency": "1 s"})
    job = simulate(plan=True, fleet=fleet, stop={"uploads": 1}).updates.iloc[0]
    assert (job.downloaded_s, job.overhead_s, job.compute_s) == approx((1, overhead_s, 2.4))
    assert job.trained_s == approx(1 + overhead_s + 2.4)


def test_a_job_that_is_interrupted_in_its_overhead_has_no_step_to_upload(simulate):
    fleet = [*clients(0.01), *clients(0.01, overhead="5 s")]
    run = simulate(plan=True, fleet=fleet, server={"max_staleness": 1, "on_stale": "interrupt"}, stop={"time": "1 s"})
    job = run.updates.query("client == 1").iloc[0]
    assert (job.failure, job.overhead_s, job.compute_s) == ("interrupted", approx(0.6), 0)


def test_results_and_dotted_keys_use_a_groups_name(scenario, tmp_path):
    fleet = [*clients(0.01), *clients(0.01, name="Field Pis")]
    given = scenario(fleet=fleet, algorithms=["fedavg"], stop={"uploads": 2})
    jobs = simfl.plan(given, tmp_path, overrides={"fleet.field_pis.overhead": "2 s"}).updates
    assert dict(zip(jobs["group"], jobs["overhead_s"], strict=True)) == {"fleet.0": 0, "Field Pis": 2}
    with pytest.raises(InputError, match="unknown group 'feld'"):
        simfl.plan(given, tmp_path, overrides={"fleet.feld.overhead": "2 s"})


@pytest.mark.parametrize(
    ("fleet", "message"),
    [
        (clients(0.01, 0.02, name="bench"), "two groups are named 'bench'"),
        (clients(0.01, name="=1+1"), "begins with a letter"),
        (clients(0.01, overhead=2), "needs a unit.*'light' or 'heavy'"),
        (clients(0.01, overhead="-1 s"), "negative"),
        (clients(0.01, loading="decode"), "includes loading"),
        ([{"device": {"seconds_per_sample": 1, "software": "torch-1"}}], "named board"),
    ],
)
def test_a_faulty_group_is_refused(simulate, fleet, message):
    with pytest.raises(InputError, match=message):
        simulate(plan=True, fleet=fleet)


class LogsGroup(Routine):
    columns = ("group",)

    def run(self, job):
        job.log(group=7)
        yield job.train()


def test_a_parts_own_column_takes_the_place_of_one_that_came_later(simulate):
    updates = simulate(plan=True, algorithms=[Preset(FedAvg, LogsGroup)], stop={"uploads": 3}).updates
    assert updates.filter(like="group").to_dict("list") == {"group": [7, 7, 7]}
