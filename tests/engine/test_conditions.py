"""Links, speed, availability and energy, worked out by hand. The clients share 120 samples equally."""

import pickle
from itertools import count

import numpy as np
import pytest
from pytest import approx

from tests.support import clients, tiny, toy

NAN = np.nan


def assert_rows(updates, columns, rows):
    np.testing.assert_allclose(updates[columns.split()].to_numpy(float), rows, rtol=0, atol=1e-6)


@pytest.fixture
def trace(tmp_path):
    numbers = count()

    def trace(column, values_by_time, **settings):
        path = tmp_path / f"{next(numbers)}.csv"
        path.write_text(f"time_s,{column}\n" + "".join(f"{t},{value}\n" for t, value in values_by_time.items()))
        return {"trace": str(path), **settings}

    return trace


@pytest.fixture
def plan(simulate):
    """Plans with a model of 1 MB."""
    return lambda fleet, **changes: simulate(plan=True, model=tiny("megabyte"), fleet=fleet, **changes)


@pytest.mark.parametrize("server", [{}, {"ingress": "1 Gbit/s"}])
@pytest.mark.parametrize(("start", "arrival_s"), [("0 s", 4.4), ("3 s", 1.7), ("9 s", 1.7)])
def test_a_rate_changes_in_mid_transfer(plan, trace, server, start, arrival_s):
    # From 1.2 s: 0.2 MB by 2 s, a pause until 4 s, and 0.8 MB at 2 MB/s. With the offset, all at 2 MB/s.
    up = trace("mbit_per_s", {0: 2, 2: 0, 4: 16}, start=start)
    run = plan(clients(0.01, link={"up": up}), server=server, stop={"uploads": 1})
    assert_rows(run.updates, "arrival_s bytes_up", [[arrival_s, 1e6]])


def test_a_cut_transfer_counts_the_bytes_of_each_rate(plan, trace):
    run = plan(clients(0.01, link={"down": trace("mbit_per_s", {5: 1, 6: 2})}), stop={"time": "2.5 s"})
    assert_rows(run.updates, "downloaded_s bytes_down", [[NAN, 125_000 + 250_000 + 62_500]])


def test_uploads_share_the_ingress(plan):
    # Client 0 is alone from 0.6 s to 1.2 s, needs 0.8 s for its last 0.4 MB, and leaves 0.6 MB to client 1.
    run = plan(clients(0.01, 0.02), algorithms=["fedavg"], server={"ingress": "1 MB/s"}, stop={"uploads": 2})
    assert_rows(run.updates, "client trained_s arrival_s", [[0, 0.6, 2.0], [1, 1.2, 2.6]])


def test_what_a_slow_link_cannot_use_goes_to_the_others(plan):
    fleet = clients(0.01, link={"down": "0.25 MB/s"}) + clients(0.01)
    run = plan(fleet, algorithms=["fedavg"], server={"egress": "1 MB/s"}, stop={"uploads": 2})
    assert_rows(run.updates, "client downloaded_s", [[1, 1 / 0.75], [0, 4]])


def test_a_failed_transfer_frees_its_share(plan, trace):
    fleet = clients(0.01, availability=trace("online", {0: 1, 1: 0, 99: 0})) + clients(0.01)
    run = plan(fleet, server={"egress": "1 MB/s"}, stop={"uploads": 1})
    assert_rows(run.updates, "client downloaded_s end_s bytes_down", [[0, NAN, 1, 5e5], [1, 1.5, 2.1, 1e6]])


def test_a_preset_fills_in_what_is_not_given(plan):
    run = plan(clients(0.01, link={"preset": "wifi", "up": "8 Mbit/s", "slow_start": False}), stop={"uploads": 1})
    assert_rows(run.updates, "downloaded_s arrival_s", [[0.005 + 8 / 108, 0.005 + 8 / 108 + 1.2 + 1.005]])


def test_speed_scales_and_pauses_compute(plan, trace):
    # Of 1.2 s of work, 0.5 s is done in the first second and 0.7 s from 2 s on. The next job does 0.3 s by
    # 3 s, 0.5 s by 4 s, and 0.4 s from 5 s on.
    run = plan(clients(0.01, speed=trace("speed", {0: 0.5, 1: 0, 2: 1})), stop={"uploads": 2})
    assert_rows(run.updates, "trained_s", [[2.7], [5.4]])


def test_work_that_ends_as_a_pause_begins_does_not_wait_for_it(plan, trace):
    run = plan(clients(0.1 / 120, speed=trace("speed", {0: 1, 0.3: 0, 50: 0})), stop={"uploads": 3})
    assert_rows(run.updates, "trained_s", [[0.1], [0.2], [0.3]])


def test_a_cut_in_a_pause_between_steps_starts_no_further_step(simulate, trace):
    # Training starts at 1 s, two steps are done at 1.2 s, and the reply comes at 3 s.
    fleet = clients(0.01, link={"latency": "1 s"}, speed=trace("speed", {0: 1, 1.2: 0, 9: 1}))
    run = simulate(plan=True, algorithms=[toy("cut_by_reply")], fleet=fleet, stop={"uploads": 1})
    assert_rows(run.updates, "cut_after trained_s", [[2, 10]])


def test_jitter_has_the_stated_mean_and_deviation(plan):
    compute_s = plan(clients(0.01, jitter=0.2), stop={"uploads": 2000}).updates.compute_s
    assert (compute_s.mean(), compute_s.std()) == approx((1.2, 0.24), abs=0.02)


def test_a_client_that_leaves_fails_its_job_and_refills_the_slot_on_its_return(plan, trace):
    run = plan(clients(0.01, availability=trace("online", {0: 0, 1: 1, 2.75: 0, 4: 1, 9: 1})), stop={"uploads": 2})
    assert_rows(run.updates, "start_s end_s samples", [[1, 2.2, 120], [2.2, 2.75, 50], [4, 5.2, 120]])
    assert list(run.updates.failure.fillna("")) == ["", "went offline", ""]


def test_an_arrival_and_its_refill_come_before_a_departure_in_the_same_instant(plan, trace):
    run = plan(clients(0.01, availability=trace("online", {0: 1, 1.2: 0})), stop={"uploads": 2})
    assert_rows(run.updates, "start_s end_s", [[0, 1.2], [1.2, 1.2], [2.4, 3.6]])
    assert list(run.updates.outcome) == ["applied", "failed", "applied"]


def test_a_window_runs_on_through_the_end_of_the_trace(plan, trace):
    availability = trace("online", {0: 1, 1: 0, 2: 1}, start="2 s")
    assert list(plan(clients(0.01, availability=availability), stop={"uploads": 1}).updates.end_s) == [1.2]


def test_a_round_ends_when_its_last_job_fails(plan, trace):
    fleet = clients(0.01) + clients(0.1, availability=trace("online", {0: 1, 2: 0, 99: 0}))
    run = plan(fleet, algorithms=["fedavg"], stop={"versions": 2})
    assert_rows(run.updates, "client end_s applied_s weight", [[0, 0.6, 2, 1], [1, 2, NAN, NAN], [0, 2.6, 2.6, 1]])


def test_windows_too_short_for_any_job_stall_the_run(plan, trace):
    outcome = plan(clients(0.01, availability=trace("online", {0: 1, 1: 0})), stop={"versions": 1}).outcome
    assert (outcome["status"], outcome["failed"]) == ("stalled", 1000)
    assert "went offline" in outcome["cause"]


def test_a_clock_years_on_still_advances(plan, trace):
    fleet = clients(
        0.01,
        availability={"mean_on": "2 s", "mean_off": "900 d"},
        link={"up": trace("mbit_per_s", {0: 80, 0.1: 0})},
    )
    assert plan(fleet, server={"ingress": "9 MB/s"}, stop={"uploads": 30}).outcome["status"] == "done"


def test_fedscale_files_give_speed_bandwidth_and_windows(plan, tmp_path):
    capacity, behaviour = tmp_path / "client_device_capacity", tmp_path / "client_behave_trace"
    capacity.write_bytes(pickle.dumps({1: {"computation": np.float64(10), "communication": 15625.0}}))
    behaviour.write_bytes(pickle.dumps({1: {"active": [1, 5], "inactive": [1, 20], "finish_time": 30}}))
    fleet = [{"device": {"fedscale": str(capacity)}, "availability": {"fedscale": str(behaviour)}}]
    # 15,625 x 1,024 bit/s is 2 MB/s, and 120 samples take 3 x 10 ms each.
    run = plan(fleet, stop={"uploads": 1})
    assert_rows(run.updates, "start_s downloaded_s trained_s arrival_s", [[5, 5.5, 9.1, 9.6]])


def test_a_fleet_that_is_never_online_says_so(plan, tmp_path):
    (tmp_path / "never").write_bytes(pickle.dumps({1: {"active": [3], "inactive": [3], "finish_time": 9}}))
    outcome = plan(clients(0.01, availability={"fedscale": str(tmp_path / "never")})).outcome
    assert (outcome["status"], outcome["cause"]) == ("stalled", "no client will ever be online")


def test_a_random_start_is_drawn_once_for_each_client(plan, trace):
    fleet = clients(0.01, count=4, link={"down": trace("mbit_per_s", {0: 0, 100: 8}, start="random")})
    first, again, other = (
        plan(fleet, algorithms=["fedavg"], seeds=[seed], stop={"versions": 1}).updates.downloaded_s
        for seed in (1, 1, 2)
    )
    assert first.nunique() > 1
    assert list(first) == list(again) != list(other)


def test_a_restless_fleet_plans_as_it_runs_however_often_it_is_evaluated(simulate):
    link = {"up": {"markov": {"states": ["0 B/s", "100 B/s", "400 B/s"], "dwell": "0.2 s"}}}
    speed = {"markov": {"states": [0, 0.5, 1], "dwell": "0.3 s"}}
    availability = {"mean_on": "2 s", "mean_off": "1 s"}
    settings = {
        "fleet": clients(0.01, count=6, link=link, speed=speed, jitter=0.1, availability=availability),
        "server": {"concurrency": 4, "ingress": "300 B/s"},
        "stop": {"uploads": 40},
    }
    run = simulate(evaluate={"every": "0.05 s"}, **settings)
    assert run.outcome["failed"] > 0
    assert run.timeline.equals(simulate(plan=True, **settings).timeline)


@pytest.mark.parametrize(
    ("powers", "energies_j"),
    [
        ({"load_power": "5 W", "idle_power": "2 W"}, [1.2 * 5 + 2, 0.3 * 5 + 2]),
        ({"load_power": "5 W"}, [NAN, NAN]),
        ({}, [NAN, NAN]),
    ],
)
def test_energy_is_load_power_while_computing_and_idle_power_otherwise(plan, powers, energies_j):
    fleet = [{"device": {"seconds_per_sample": 0.01, **powers}, "link": {"down": "1 MB/s"}}]
    assert list(plan(fleet, stop={"time": "3.5 s"}).updates.energy_j) == approx(energies_j, nan_ok=True)
