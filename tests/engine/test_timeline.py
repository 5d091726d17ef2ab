"""Timelines worked out by hand. The data has 120 samples, so two clients hold 60 each and three 40."""

import numpy as np
import pytest
from pytest import approx

from tests.support import clients, tiny, toy

NAN = np.nan


def assert_rows(updates, columns, rows):
    np.testing.assert_allclose(updates[columns].to_numpy(float), rows, rtol=0, atol=1e-6)


def test_a_job_is_download_train_upload(simulate):
    # 1 MB down at 16 Mbit/s is 0.5 s and up at 8 Mbit/s 1 s, each after 20 ms; 2 x 120 samples x 10 ms x 1.5.
    link = {"up": "8 Mbit/s", "down": "2 MB/s", "latency": "20 ms"}
    run = simulate(
        model=tiny("megabyte"),
        fleet=clients(0.01, link=link, slowdown=1.5),
        train={"epochs": 2},
        stop={"uploads": 2},
    )
    columns = [
        "start_s",
        "downloaded_s",
        "trained_s",
        "arrival_s",
        "applied_s",
        "samples",
        "bytes_down",
        "bytes_up",
    ]
    rows = [[0, 0.52, 4.12, 5.14, 5.14, 240, 1e6, 1e6], [5.14, 5.66, 9.26, 10.28, 10.28, 240, 1e6, 1e6]]
    assert_rows(run.updates, columns, rows)


def test_asynchronous_staleness_and_weights(simulate):
    # Jobs take 0.6 s and 1.5 s.
    run = simulate(fleet=clients(0.01, 0.025), stop={"time": "2.5 s"})
    rows = [
        [0, 0.0, 0.6, 0, 0, 0.6, 60],
        [0, 0.6, 1.2, 1, 0, 0.6, 60],
        [1, 0.0, 1.5, 0, 2, 0.6 / 3**0.5, 60],
        [0, 1.2, 1.8, 2, 1, 0.6 / 2**0.5, 60],
        [0, 1.8, 2.4, 4, 0, 0.6, 60],
        [0, 2.4, NAN, 5, NAN, NAN, 10],
        [1, 1.5, NAN, 3, NAN, NAN, 40],
    ]
    columns = ["client", "start_s", "arrival_s", "start_version", "staleness", "weight", "samples"]
    assert_rows(run.updates, columns, rows)
    assert list(run.updates.outcome) == ["applied"] * 5 + ["unfinished"] * 2


def test_a_round_waits_for_its_slowest_job(simulate):
    run = simulate(algorithms=["fedavg"], fleet=clients(0.01, 0.025), stop={"time": "3.7 s"})
    rows = [
        [0, 0.0, 0.6, 1.5, 0.5],
        [1, 0.0, 1.5, 1.5, 0.5],
        [0, 1.5, 2.1, 3.0, 0.5],
        [1, 1.5, 3.0, 3.0, 0.5],
        [0, 3.0, 3.6, NAN, NAN],
        [1, 3.0, NAN, NAN, NAN],
    ]
    assert_rows(run.updates, ["client", "start_s", "arrival_s", "applied_s", "weight"], rows)
    assert run.outcome["versions"] == 2


def test_clients_do_not_wait_for_a_buffer_to_fill(simulate):
    run = simulate(algorithms=[{"name": "fedbuff", "buffer": 2}], fleet=clients(0.01, 0.025), stop={"uploads": 5})
    rows = [
        [0, 0.0, 1.2, 0, 0.5],
        [0, 0.6, 1.2, 0, 0.5],
        [1, 0.0, 1.8, 1, 0.5 / 2**0.5],
        [0, 1.2, 1.8, 0, 0.5],
        [0, 1.8, NAN, 0, NAN],
    ]
    assert_rows(run.arrived, ["client", "start_s", "applied_s", "staleness", "weight"], rows)
    assert set(run.arrived.outcome) == {"applied"}


@pytest.mark.parametrize(("bound", "outcome", "versions"), [(1, "dropped", 2), (2, "applied", 3)])
def test_an_update_is_dropped_only_past_the_bound(simulate, bound, outcome, versions):
    run = simulate(fleet=clients(0.01, 0.025), server={"max_staleness": bound}, stop={"uploads": 3})
    assert (run.arrived.outcome.iloc[2], run.outcome["versions"]) == (outcome, versions)


def test_one_client_alone_is_never_stale(simulate):
    assert set(simulate(fleet=clients(0.01)).arrived.staleness) == {0}


def test_staleness_of_equal_clients_settles_at_one_less_than_their_number(simulate):
    run = simulate(fleet=clients(0.01, count=4))
    assert list(run.arrived.staleness) == [0, 1, 2] + [3] * 9
    assert list(run.arrived.client) == [0, 1, 2, 3] * 3


def test_rounding_does_not_decide_the_order_within_an_instant(simulate):
    # Thirty jobs of 0.1 s end a few units in the last place away from one job of 3 s.
    for fleet in (clients(0.1 / 60, 3 / 60), clients(3 / 60, 0.1 / 60)):
        arrived = simulate(plan=True, fleet=fleet, stop={"time": "3 s"}).arrived
        assert len(arrived) == 31
        assert list(arrived.client[-2:]) == [0, 1]


def test_an_arrival_is_applied_as_if_alone_when_its_twin_is_dropped(simulate):
    both = simulate(fleet=clients(0.01, 0.01), server={"max_staleness": 0}, stop={"uploads": 2})
    alone = simulate(fleet=clients(0.01, 0.5), stop={"uploads": 1})
    assert list(both.arrived.outcome) == ["applied", "dropped"]
    assert both.files["model.safetensors"] == alone.files["model.safetensors"]


def test_an_unfinished_transfer_counts_the_bytes_that_moved(simulate):
    fleet = clients(0.01, link={"up": "8 Mbit/s", "latency": "50 ms"})
    run = simulate(model=tiny("megabyte"), fleet=fleet, stop={"time": "1.55 s"})
    assert_rows(run.updates, ["trained_s", "arrival_s", "bytes_down", "bytes_up"], [[1.25, NAN, 1e6, 250_000]])


def test_idle_clients_are_drawn_uniformly(simulate):
    run = simulate(plan=True, fleet=clients(0.01, count=6), server={"concurrency": 1}, stop={"uploads": 3000})
    counts = run.arrived.client.value_counts()
    assert counts.to_numpy() == approx([500] * 6, abs=4 * (3000 / 6 * 5 / 6) ** 0.5)
    assert (run.arrived.client.diff() == 0).mean() == approx(1 / 6, abs=0.03)


def test_a_reply_holds_the_version_of_the_instant_at_which_the_request_arrives(simulate):
    # Client 0 publishes at 0.6 s, 1.2 s and so on. Client 1 starts to train at 0.7 s, its request arrives
    # at 1.4 s, and the reply at 2.1 s, in its sixth step of 0.25 s.
    fleet = clients(0.005) + clients(0.0125, link={"latency": "0.7 s"}, slowdown=2)
    run = simulate(algorithms=[toy("cut_by_reply")], fleet=fleet, train={"batch_size": 10, "epochs": 2})
    slow = run.arrived.query("client == 1").iloc[0]
    assert (slow.reply_version, slow.cut_after, slow.bytes_down) == (2, 6, 80)
    assert slow.trained_s == approx(0.7 + 12 * 0.25)


def test_evaluation_is_at_zero_on_the_grid_and_at_the_end_but_never_of_one_version_twice(simulate):
    run = simulate(fleet=clients(0.01), evaluate={"every": "0.5 s"}, stop={"time": "3.7 s"})
    assert_rows(run.curve, ["time_s", "version"], [[0, 0], [1.5, 1], [2.5, 2], [3.7, 3]])


def test_evaluation_sees_the_arrivals_of_its_instant(simulate):
    run = simulate(fleet=clients(0.01), evaluate={"every": "1.2 s"}, stop={"time": "3.6 s"})
    assert_rows(run.curve, ["time_s", "version"], [[0, 0], [1.2, 1], [2.4, 2], [3.6, 3]])


def test_evaluation_by_versions(simulate):
    assert list(simulate(evaluate={"versions": 5}).curve.version) == [0, 5, 10, 12]


def test_evaluating_more_often_changes_nothing_else(simulate):
    rare, often = (simulate(model=tiny("noisy"), evaluate={"every": every}).files for every in ("9 s", "0.13 s"))
    assert rare["curve.csv"] != often["curve.csv"]
    assert all(rare[name] == often[name] for name in ("updates.csv", "model.safetensors"))


def test_at_target_stops_at_the_third_evaluation_in_a_row(simulate):
    settings = {"target": 0.9, "evaluate": {"versions": 1}}
    whole = simulate(stop={"uploads": 200}, **settings).curve
    third = (whole.accuracy >= 0.9).rolling(3).sum().eq(3).idxmax()
    stopped = simulate(stop={"uploads": 200, "at_target": True}, **settings)
    assert 3 < third < 190
    assert stopped.curve.equals(whole[: third + 1])


def test_a_non_finite_upload_fails_and_the_model_stays_finite(simulate):
    run = simulate(model=tiny("diverging"), stop={"uploads": 30})
    outcomes = run.arrived.outcome.value_counts()
    assert outcomes["failed"] > 3
    assert outcomes["applied"] == run.outcome["versions"] > 3
    assert all(tensor.isfinite().all() for tensor in run.model.values())


def test_a_run_that_only_fails_is_stalled(simulate):
    run = simulate(
        model=tiny("noisy"), algorithms=["fedavg"], train={"batch_size": 10, "lr": 1e38}, stop={"versions": 5}
    )
    assert run.outcome["status"] == "stalled"
    assert "non-finite" in run.outcome["cause"]
    assert (run.outcome["versions"], run.outcome["failed"]) == (0, 1000)


@pytest.mark.parametrize("algorithm", ["fedavg", "fedasync", {"name": "fedbuff", "buffer": 2}])
def test_a_plan_is_the_timeline_of_the_run(simulate, algorithm):
    settings = {"algorithms": [algorithm], "server": {"max_staleness": 2, "concurrency": 2}}
    plan = simulate(plan=True, **settings)
    assert plan.timeline.equals(simulate(**settings).timeline)
    assert not plan.outcome["approximate"]


def test_a_plan_that_needs_trained_values_is_approximate(simulate):
    plan = simulate(plan=True, algorithms=[toy("toy")])
    assert plan.outcome["approximate"]
    assert set(plan.arrived.more_steps) == {1}


def test_a_far_limit_does_not_coarsen_the_default_grid(simulate):
    assert simulate(stop={"time": "5 s", "uploads": 100_000}).curve.equals(simulate(stop={"time": "5 s"}).curve)


def test_a_server_link_with_room_to_spare_does_not_slow_a_packet_trace(simulate, tmp_path):
    (tmp_path / "packets").write_text("\n".join(map(str, range(10, 1001, 10))))  # 150 kB/s, in bursts of 12 Mbit/s.
    fleet = clients(0.01, link={"up": {"trace": str(tmp_path / "packets")}})
    run = simulate(plan=True, model=tiny("megabyte"), fleet=fleet, server={"ingress": "2 Mbit/s"}, stop={"uploads": 1})
    assert run.arrived.arrival_s[0] == approx(1.2 + 1e6 / 150e3)


def test_a_crawling_markov_link_is_not_played_past_the_stop(simulate):
    fleet = clients(0.01, link={"up": {"markov": {"states": ["0 bit/s", "1 bit/s"], "dwell": "10 ms"}}})
    run = simulate(plan=True, model=tiny("megabyte"), fleet=fleet, stop={"time": "5 s"})
    assert (run.outcome["cause"], run.outcome["unfinished"]) == ("time", 1)
