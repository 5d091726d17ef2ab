"""FedCompass, against timelines worked out by hand. A step has one sample, so a client's figure is its step's time."""

import pytest
from pytest import approx

import simfl
from tests.support import clients

TRAIN = {"batch_size": 1, "lr": 0.01}


@pytest.fixture(scope="module")
def plan(simulate):
    def plan(fleet, until, **changes):
        run = simulate(algorithms=["fedcompass"], train=TRAIN, fleet=fleet, stop={"time": until}, plan=True, **changes)
        return run.updates.sort_values(["start_s", "client"])

    return plan


def test_the_check_values(plan):
    jobs = plan(clients(1, 1.5, 1.9), "400 s")
    assert list(jobs["samples"][:6]) == [100, 100, 100, 100, 33, 84]
    assert list(jobs["start_s"][3:6]) == approx([100, 150, 190])
    assert list(jobs["arrival_group_s"][3:6]) == approx([200, 200, 349.6])
    assert list(jobs["applied_s"][:5]) == approx([100, 150, 190, 200, 200])
    # A and B started at versions 1 and 2, and arrive at version 3.
    assert list(jobs["weight"][:5]) == approx([0.9 * (u + 1) ** -0.5 / 3 for u in (0, 1, 2, 2, 1)])
    assert list(jobs["held_s"][3:5]) == approx([0, 0.5])


def test_members_are_reassigned_fastest_first(plan):
    """At 200 s, 149 steps would take A to C's group, which is too many, so it opens one of 100 steps.
    B could do 66 steps in that one, and joins C's with 99."""
    jobs = plan(clients(1.5, 1, 1.9), "400 s").query("199 < start_s < 201")
    assert list(zip(jobs["client"], jobs["samples"], strict=True)) == [(0, 99), (1, 100)]
    assert list(jobs["arrival_group_s"]) == approx([349.6, 300])


def test_a_latecomer_goes_on_at_once_and_its_update_waits(plan, tmp_path):
    """B's 33 steps from 150 s take three times as long, so its group merges without it at 250 s."""
    (trace := tmp_path / "speed.csv").write_text("time_s,speed\n0,1\n150,0.33\n300,1\n9999,1\n")
    fleet = clients(1, 1.5)
    fleet[1]["speed"] = {"trace": str(trace)}
    jobs = plan(fleet, "500 s")
    punctual, late = jobs.iloc[2], jobs.iloc[3]
    assert (punctual["arrival_s"], punctual["applied_s"], punctual["held_s"]) == approx((200, 250, 50))
    assert (late["arrival_s"], late["held_s"]) == approx((300, 0))
    # A's group is expected at 350 s, which gives B 11 steps of 0.1 x 1.5 + 0.9 x 150 / 33 s: too few to join it.
    assert late["applied_s"] == approx(350)
    step_s = 0.1 * 1.5 + 0.9 * 150 / 33
    own = jobs.query("client == 1").iloc[2]
    steps = int((400 + 100 - 300) / step_s)
    assert (own["start_s"], own["samples"], own["arrival_group_s"]) == approx((300, steps, 300 + steps * step_s))


def test_all_clients_are_busy_whatever_the_concurrency_and_the_run_says_so(simulate):
    run = simulate(algorithms=["fedcompass"], server={"concurrency": 1}, plan=True)
    assert (run.updates["start_s"] == 0).sum() == 3 and "all 3 clients busy" in run.outcome["warnings"][0]


@pytest.mark.parametrize("policy", ["drop", "wait", "interrupt"])
def test_no_client_is_lost_to_failures_or_the_staleness_bound(plan, policy):
    fleet = clients(0.01, 0.013, 0.02, 0.03, 0.05, jitter=0.4, availability={"mean_on": "20 s", "mean_off": "2 s"})
    jobs = plan(fleet, "300 s", server={"max_staleness": 2, "on_stale": policy})
    assert set(jobs.query("start_s > 270")["client"]) == set(range(5))
    assert jobs.query("outcome == 'applied' and end_s < 270")["applied_s"].notna().all()


def test_the_step_limits_must_be_in_order(scenario, tmp_path):
    with pytest.raises(simfl.InputError, match="min_steps is 20, which is more than max_steps"):
        simfl.plan(scenario(algorithms=[{"name": "fedcompass", "max_steps": 10}]), tmp_path)
