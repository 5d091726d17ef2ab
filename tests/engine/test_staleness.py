"""The three policies and injected staleness, worked out by hand. Three clients hold 40 samples each."""

import numpy as np
import pytest
from pytest import approx

from tests.support import InterruptAfter, clients, tiny, toy

NAN = np.nan
TRIO = clients(0.01, 0.0175, 0.06)  # Jobs of 0.4 s, 0.7 s and 2.4 s, in four steps.


def assert_rows(updates, columns, rows):
    np.testing.assert_allclose(updates[columns].to_numpy(float), rows, rtol=0, atol=1e-6)


def test_wait_holds_arrivals_with_their_slots_and_releases_them_as_one_version(simulate):
    run = simulate(fleet=TRIO, server={"max_staleness": 2, "on_stale": "wait"}, stop={"uploads": 6})
    rows = [
        [0, 0.0, 0.4, 0.4, 0, 0.0, 0.6],
        [1, 0.0, 0.7, 0.7, 1, 0.0, 0.6 / 2**0.5],  # Version 2 puts client 2 at the bound.
        [0, 0.4, 0.8, 2.4, 1, 1.6, 0.6 / 2**0.5],
        [1, 0.7, 1.4, 2.4, 0, 1.0, 0.6],
        [2, 0.0, 2.4, 2.4, 2, 0.0, 0.6 / 3**0.5],
        [0, 2.4, 2.8, 2.8, 0, 0.0, 0.6],
    ]
    assert_rows(run.arrived, ["client", "start_s", "arrival_s", "applied_s", "staleness", "held_s", "weight"], rows)
    assert run.outcome["versions"] == 4


def test_fedbuff_still_divides_by_k_on_release(simulate):
    server = {"max_staleness": 1, "on_stale": "wait"}
    run = simulate(fleet=TRIO, algorithms=[{"name": "fedbuff", "buffer": 2}], server=server, stop={"versions": 2})
    rows = [[0.4, 0.7, 0.5], [0.7, 0.7, 0.5], [0.8, 2.4, 0.5 / 2**0.5], [1.4, 2.4, 0.5], [2.4, 2.4, 0.5 / 2**0.5]]
    assert_rows(run.arrived, ["arrival_s", "applied_s", "weight"], rows)


def test_interrupt_uploads_exactly_the_steps_that_are_finished(simulate):
    run = simulate(fleet=TRIO, server={"max_staleness": 2, "on_stale": "interrupt"}, stop={"uploads": 3})
    columns = ["client", "trained_s", "arrival_s", "staleness", "samples", "interrupted"]
    assert_rows(run.arrived, columns, [[0, 0.4, 0.4, 0, 40, 0], [1, 0.7, 0.7, 1, 40, 0], [2, 0.7, 0.7, 2, 10, 1]])


def test_an_interrupted_job_with_no_finished_step_fails(simulate):
    run = simulate(fleet=TRIO, server={"max_staleness": 1, "on_stale": "interrupt"}, stop={"time": "0.45 s"})
    ended = run.updates[:3]
    assert list(zip(ended.client, ended.outcome, ended.samples, strict=True)) == [
        (0, "applied", 40),
        (2, "failed", 0),
        (1, "applied", 20),
    ]
    assert list(ended.end_s) == approx([0.4] * 3)


def test_the_interrupted_upload_is_the_model_after_those_steps(simulate):
    # At alpha 1 with no decay, the global model is the last upload: client 1's, after 2 of its 6 steps.
    settings = {"fleet": clients(0.01, 0.025), "stop": {"uploads": 2}}
    rule = {"alpha": 1, "decay": "constant"}
    cut = simulate(
        algorithms=[{"name": "fedasync", **rule}], server={"max_staleness": 1, "on_stale": "interrupt"}, **settings
    )
    short = simulate(
        algorithms=[{"name": toy("short"), "steps": 2, **rule}], fleet=clients(0.02, 0.025), stop={"uploads": 2}
    )
    assert cut.files["model.safetensors"] == short.files["model.safetensors"]


@pytest.mark.parametrize("policy", ["drop", "wait", "interrupt"])
@pytest.mark.parametrize("algorithm", ["fedasync", {"name": "fedbuff", "buffer": 2}])
@pytest.mark.parametrize("bound", [0, 2])
def test_no_applied_update_is_past_the_bound_and_the_plan_is_exact(simulate, policy, algorithm, bound):
    link, availability = {"up": "2 kbit/s", "latency": "20 ms"}, {"mean_on": "5 s", "mean_off": "1 s"}
    settings = {
        "fleet": clients(0.01, count=8, slowdown={"uniform": [1, 9]}, link=link, availability=availability),
        "server": {"concurrency": 5, "max_staleness": bound, "on_stale": policy, "ingress": "3 kbit/s"},
        "algorithms": [algorithm],
        "stop": {"uploads": 60},
    }
    run = simulate(**settings)
    assert run.outcome["status"] == "done"
    assert run.updates.query("outcome == 'applied'").staleness.max() == bound
    assert run.timeline.equals(simulate(plan=True, **settings).timeline)


@pytest.mark.parametrize("policy", ["wait", "interrupt"])
def test_held_and_interrupted_jobs_resume_exactly(simulate, workers, tmp_path, policy):
    server = {"max_staleness": 2, "on_stale": policy}
    settings = {"model": tiny("noisy"), "algorithms": [toy("toy")], "server": server, "stop": {"uploads": 30}}
    with pytest.raises(KeyboardInterrupt):
        simulate(folder=tmp_path, progress=InterruptAfter(25), checkpoint_every_s=0, **settings)
    assert simulate(folder=tmp_path, pool=workers, **settings).files == simulate(**settings).files


def test_injected_staleness_is_drawn_uniformly(simulate):
    server = {"concurrency": 1, "injected_staleness": {"uniform": [1, 4]}}
    staleness = simulate(plan=True, server=server, stop={"uploads": 2004}).arrived.staleness
    assert staleness[0] == 0  # There is no older version yet.
    assert staleness[4:].value_counts().to_dict() == approx(dict.fromkeys([1, 2, 3, 4], 500), abs=80)


def test_an_injected_job_really_starts_from_the_old_model(simulate):
    # With no training, each upload is its start, so version v is twice version v - 1 - staleness.
    rule = {"name": toy("Doubling"), "lr": 0}
    settings = {"algorithms": [rule], "fleet": clients(0.01), "stop": {"versions": 6}}
    fresh, stale = (simulate(server={"injected_staleness": lag}, **settings).model["1.weight"] for lag in (0, 2))
    assert (fresh / stale).flatten().tolist() == [2**6 / 2**2] * 8


@pytest.mark.parametrize("policy", ["drop", "wait", "interrupt"])
def test_no_bound_changes_a_synchronous_run(simulate, policy):
    settings = {"algorithms": ["fedavg"], "fleet": clients(0.01, count=6, slowdown={"uniform": [1, 5]}), "plan": True}
    bounded = simulate(server={"concurrency": 3, "max_staleness": 0, "on_stale": policy}, **settings)
    assert bounded.files["updates.csv"] == simulate(server={"concurrency": 3}, **settings).files["updates.csv"]


def test_the_version_that_ends_a_run_interrupts_nobody(simulate):
    run = simulate(fleet=TRIO, server={"max_staleness": 1, "on_stale": "interrupt"}, stop={"versions": 1})
    assert list(run.updates.outcome) == ["applied", "unfinished", "unfinished"]


def test_clients_that_leave_together_fail_as_offline_and_not_as_interrupted(simulate, tmp_path):
    # Client 0 is stuck uploading version 0. Its failure releases the version that brings client 2 to the bound.
    (tmp_path / "early.csv").write_text("time_s,online\n0,1\n5,0\n100,0\n")
    (tmp_path / "late.csv").write_text("time_s,online\n0,0\n0.5,1\n5,0\n100,0\n")
    early, late = ({"trace": str(tmp_path / name)} for name in ("early.csv", "late.csv"))
    fleet = (
        clients(0.0025, link={"up": "8 bit/s"}, availability=early) + clients(0.01) + clients(1.0, availability=late)
    )
    run = simulate(plan=True, fleet=fleet, server={"max_staleness": 2, "on_stale": "interrupt"}, stop={"time": "6 s"})
    assert list(run.updates.query("end_s == 5").failure) == ["went offline"] * 2
