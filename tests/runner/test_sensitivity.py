"""`plan --sensitivity`, against cases worked out by hand."""

import json

import pandas as pd
import pytest
from pytest import approx

import simfl
from tests.release.support import output_of
from tests.runner.test_variants import FLEET
from tests.support import clients, files_of


def gains_of(results):
    return results.sensitivity.set_index(["group", "resource"])["gain"].to_dict()


def test_a_round_gains_from_its_slowest_group_alone_and_arrivals_from_all(scenario, tmp_path):
    study = scenario(fleet=FLEET, algorithms=["fedavg", "fedasync"], stop={"time": "100 s"})
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    printed = output_of("plan", tmp_path / "study.yaml", "-o", tmp_path / "plan", "--sensitivity")
    table = pd.read_csv(tmp_path / "plan/sensitivity.csv")
    assert list(table["group"] + " " + table["resource"])[:6] == [
        f"{group} {resource}" for group in ("lab", "field") for resource in ("compute", "up", "down")
    ]
    assert list(table["gain"][:6]) == approx([1, 1, 1, 7 / 5, 7 / 6, 7 / 6.5])
    # In 100 s the lab makes 200 updates, and the field 14. Or 400 and 14; or 200 and 20, 16 or 15.
    assert list(table["gain"][6:]) == approx([414 / 214, 1, 1, 220 / 214, 216 / 214, 215 / 214])
    assert "The bottleneck of FedAvg is the compute of field." in printed
    assert "the work of the first 98 s would take 28 s less, a gain of 1.40." in printed
    assert "The bottleneck of FedAsync is the compute of lab." in printed
    assert "The bottleneck of FedAvg" in output_of("report", tmp_path / "plan")


def test_what_no_single_group_holds_back_is_named_too(scenario, tmp_path):
    fleet = clients(0.05, 0.05, link={"network": "hall", "latency": "0.25 s"}, overhead="0.5 s")
    study = scenario(fleet=fleet, networks={"hall": "80 B/s"}, algorithms=["fedavg"], stop={"versions": 3})
    results = simfl.plan(study, tmp_path, jobs=1, sensitivity=True)
    # A round is 3 s of compute, 1 s each way for the two models, 0.5 s of latency and 0.5 s of overhead.
    shared = {resource: gain for (group, resource), gain in gains_of(results).items() if not group}
    assert shared == approx({"compute": 6 / 4.5, "overhead": 6 / 5.75, "latency": 6 / 5.75, "networks.hall": 6 / 5})
    assert "The bottleneck of FedAvg is the compute of all groups." in (tmp_path / "summary.md").read_text()


def test_a_trace_is_doubled_at_every_moment(scenario, tmp_path):
    for name, factor in [("given", 1), ("doubled", 2)]:
        (tmp_path / f"{name}.csv").write_text(
            f"time_s,mbit_per_s\n0,{1e-4 * factor}\n3,{4e-4 * factor}\n7,{2e-4 * factor}\n"
        )
    given, doubled = (
        scenario(fleet=clients(0.01, link={"up": str(tmp_path / f"{name}.csv")})) for name in ("given", "doubled")
    )
    plan = simfl.plan(given, tmp_path / "a", jobs=1, sensitivity=True)
    assert gains_of(plan)["fleet.0", "up"] == approx(
        plan.runs["end_s"][0] / simfl.plan(doubled, tmp_path / "b").runs["end_s"][0]
    )


def test_it_repeats_on_any_cores_and_goes_only_with_a_plan(scenario, tmp_path):
    study = scenario(fleet=clients(0.01, 0.03, jitter=0.3, link="lte"), seeds=[0, 1])
    for jobs in (1, 2):
        simfl.plan(study, tmp_path / str(jobs), jobs=jobs, sensitivity=True)
    assert files_of(tmp_path / "1") == files_of(tmp_path / "2")
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    with pytest.raises(AssertionError, match="status 2"):
        output_of("run", tmp_path / "study.yaml", "-o", tmp_path / "run", "--sensitivity")
