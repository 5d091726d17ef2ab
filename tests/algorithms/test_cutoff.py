"""Deadlines and over-selection, against timelines worked out by hand."""

import pytest
from pytest import approx

import simfl
from simfl.algorithms import FedAvg, Preset, Routine
from tests.support import clients, jobs_of, tiny

FIVE = {"fleet": jobs_of(2, 3, 5, 7, 20), "server": {"concurrency": 4}, "stop": {"versions": 2}}


@pytest.mark.parametrize("rule", ["fedavg", "feddyn"])
@pytest.mark.parametrize(
    ("deadline", "round_s", "arrivals", "cause"),
    [(None, 7, 4, "round full"), ("6 s", 6, 3, "deadline"), ("7 s", 7, 4, "round full"), ("5 s", 5, 3, "deadline")],
)
def test_a_round_closes_at_its_kth_arrival_or_its_deadline(simulate, rule, deadline, round_s, arrivals, cause):
    run = simulate(algorithms=[{"name": rule, "over_select": 1.3, "deadline": deadline}], **FIVE)
    applied, cancelled = (run.updates.query(f"outcome == '{each}'") for each in ("applied", "cancelled"))
    assert list(applied["applied_s"]) == approx([round_s] * arrivals + [2 * round_s] * arrivals)
    assert list(applied["weight"]) == approx([1 / arrivals] * 2 * arrivals)
    assert list(cancelled["compute_s"]) == approx([round_s] * 2 * (5 - arrivals))
    assert set(cancelled["failure"]) == {cause} and cancelled["train_loss"].isna().all()
    assert (run.outcome["cancelled"], run.outcome["failed"]) == (len(cancelled), 0)


def test_cancelled_jobs_share_the_link_cost_energy_and_are_waste(scenario, tmp_path):
    """Two downloads of 1 MB share 1 MB/s for 2 s. One job trains for 1 s, and the other for 2 s of its 9."""
    fleet = jobs_of(1, 9)
    for group in fleet:
        group["device"] |= {"idle_power": "1 W", "load_power": "5 W"}
    server = {"concurrency": 1, "egress": "1 MB/s", "ingress": "1 MB/s"}
    rule = {"name": "fedavg", "over_select": 2}
    study = scenario(model=tiny("megabyte"), fleet=fleet, server=server, algorithms=[rule], stop={"versions": 1})
    results = simfl.plan(study, tmp_path)
    won, lost = results.updates.itertuples()
    assert (won.downloaded_s, won.arrival_s, lost.end_s) == approx((2, 4, 4))
    assert (lost.outcome, lost.bytes_down, lost.bytes_up, lost.energy_j) == ("cancelled", 10**6, 0, approx(2 + 2 * 5))
    [run] = results.runs.itertuples()
    assert (run.cancelled, run.wasted_update_share, run.wasted_time_share) == approx((1, 0.5, 0.5))
    assert "waiting\n" in (split := (tmp_path / "time_split.csv").read_text()) and "fedavg,0.375,0.0,0.625,0.0" in split


def test_a_round_with_no_arrival_makes_no_version_and_the_next_begins(simulate):
    rule = {"name": "fedavg", "deadline": "2 s"}
    run = simulate(algorithms=[rule], fleet=jobs_of(1, 9), server={"concurrency": 1}, stop={"versions": 6}, plan=True)
    slow_rounds = (run.updates["client"] == 1).sum()
    assert slow_rounds and run.outcome["cancelled"] == slow_rounds
    assert run.outcome["end_s"] == approx(6 * 1 + slow_rounds * 2)


def test_a_deadline_that_no_job_meets_stalls_the_run_and_says_why(simulate):
    run = simulate(algorithms=[{"name": "fedavg", "deadline": "1 s"}], fleet=jobs_of(2, 3), plan=True)
    assert (run.outcome["status"], run.outcome["versions"]) == ("stalled", 0)
    assert run.outcome["cause"].endswith("were cancelled before they could upload, the last with: deadline")


def test_an_endless_deadline_gives_fedavg(simulate):
    fleet = clients(0.01, 0.02, 0.07, jitter=0.2, availability={"mean_on": "9 s", "mean_off": "1 s"})
    plain, endless = (
        simulate(algorithms=[rule], fleet=fleet, server={"concurrency": 2}, model=tiny("noisy")).files
        for rule in ("fedavg", {"name": "fedavg", "deadline": "1000 h", "over_select": 1})
    )
    assert all(plain[name] == endless[name] for name in ("updates.csv", "curve.csv", "model.safetensors"))


def test_equal_boards_win_a_dead_heat_equally_often(simulate):
    rule = {"name": "fedavg", "over_select": 2}
    settings = {"fleet": jobs_of(1, 1, 1, 1), "server": {"concurrency": 2}, "stop": {"versions": 400}}
    applied = simulate(algorithms=[rule], plan=True, **settings).updates.query("outcome == 'applied'")
    assert len(applied) == 800
    assert list(applied["client"].value_counts()) == approx([200] * 4, abs=40)  # Four standard deviations.


@pytest.mark.parametrize(("factor", "wanted", "started"), [(1.15, 20, 23), (1.1, 10, 11), (1.3, 7, 9)])
def test_the_cohort_is_rounded_down(simulate, factor, wanted, started):
    settings = {"fleet": jobs_of(*range(1, 25)), "server": {"concurrency": wanted}, "stop": {"versions": 1}}
    run = simulate(algorithms=[{"name": "fedavg", "over_select": factor}], plan=True, **settings)
    assert (len(run.updates), run.outcome["applied"], run.outcome["warnings"]) == (started, wanted, [])


@pytest.mark.parametrize(("factor", "warning"), [(1.1, "rounds down to 4"), (2, "8 jobs a round, and the fleet has 5")])
def test_over_selection_that_cannot_be_had_is_warned_of(simulate, factor, warning):
    [found] = simulate(algorithms=[{"name": "fedavg", "over_select": factor}], plan=True, **FIVE).outcome["warnings"]
    assert warning in found


def test_a_parts_own_setting_called_deadline_stays_its_own(simulate):
    class Hurried(Routine):
        deadline: int

        def run(self, job):
            yield job.train(self.deadline)

    run = simulate(algorithms=[{"name": Preset(FedAvg, Hurried), "deadline": 1}], plan=True, **FIVE)
    assert set(run.updates["samples"]) == {10} and not run.outcome["cancelled"]


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({"name": "fedbuff", "deadline": "3 s"}, "closes a round, and fedbuff has none"),
        ({"name": "port", "over_select": 1.3}, "closes a round, and port has none"),
        ({"name": "fedavg", "over_select": 0.3}, "greater than or equal to 1"),
        ({"name": "fedavg", "deadline": 30}, "unit"),
        ({"name": "fedavg", "overselect": 1.3}, "Did you mean 'over_select'"),
    ],
)
def test_what_makes_no_sense_is_refused(scenario, tmp_path, entry, reason):
    with pytest.raises(simfl.InputError, match=reason):
        simfl.plan(scenario(algorithms=[entry]), tmp_path)
