from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx
from typer.testing import CliRunner

from simfl.calibration import timing_script
from simfl.calibration.fit import Fit
from simfl.calibration.steps import ModelCounts, Timing
from simfl.calibration.timings import calibrate
from simfl.cli import app
from simfl.devices.counts import TERMS, Operator, OperatorCounts
from simfl.devices.pricing import Pricing
from simfl.devices.profiles import DataSheet, load_data_sheet, load_profile, shipped_profiles
from simfl.models.zoo import ModelSpec
from tests.release.support import DATA

CLOCK = Path(__file__).parents[2] / "analysis/clock"
BOARD = DataSheet(name="board")
LENET = ModelSpec("lenet5", (1, 28, 28), 10)


def made_up_timings(count, seed, source="", times_slower=1, overlaps=False):
    """A board of 10 GFLOP/s, 1 GB/s and 0.1 ms an operator, whose backward pass is half as fast."""
    random, rates = np.random.default_rng(seed), {"matmul_flops": 1e10, "other_bytes": 1e9, "operators": 1e4}
    timings = []
    for number in range(count):
        shares_s = random.lognormal(size=(2, 3))
        amounts = [
            {term: int(s * rate) for (term, rate), s in zip(rates.items(), row, strict=True)} for row in shares_s
        ]
        counts = OperatorCounts((Operator("", False, amounts[0]), Operator("", True, amounts[1])))
        *kernels_s, launches_s = shares_s[0] + 2 * shares_s[1]
        seconds = np.hypot(sum(kernels_s), launches_s) if overlaps else sum(kernels_s) + launches_s
        name = f"{seed}-{number}"
        timings.append(Timing(f"model {name}", f"family {name}", counts, times_slower * seconds, source=source))
    return timings


def fitted(timings, sheet=BOARD, **options):
    return Fit([sheet], {sheet.name: timings}, **options).profile(sheet.name)


def ratios(profile, **options):
    """Predicted over true times, of steps that no fit has seen."""
    return [timing.predicted_s(profile) / timing.seconds for timing in made_up_timings(10, seed=99, **options)]


def spread(profile):
    return Pricing(profile, ()).spread(made_up_timings(1, seed=99)[0].counts)


@pytest.mark.parametrize("processor", ["cpu", "gpu"])
def test_a_fit_finds_the_rates_that_made_the_timings(processor):
    overlaps = processor == "gpu"
    profile = fitted(made_up_timings(200, seed=0, overlaps=overlaps), DataSheet(name="board", processor=processor))
    assert profile.evidence == "fitted"
    assert ratios(profile, overlaps=overlaps) == approx([1] * 10, rel=0.03)
    for term, cost in {"matmul_flops": 1e-10, "other_bytes": 1e-9, "operators": 1e-4}.items():
        assert profile.seconds_per[term] == approx([cost, 2 * cost], rel=0.1)


def test_forty_timings_predict_other_steps():
    assert ratios(fitted(made_up_timings(40, seed=0))) == approx([1] * 10, rel=0.03)


def test_no_rate_is_fitted_above_the_peak():
    profile = fitted(made_up_timings(40, seed=0), DataSheet(name="board", peak_gflop_per_s=2.0))
    assert min(profile.seconds_per["matmul_flops"]) >= 1 / 2e9


def test_a_profile_says_what_was_timed():
    counts = OperatorCounts((Operator("", False, {"matmul_flops": 10**10, "operators": 1}),))
    profile = fitted([Timing("a", "a", counts, 0.9, source="here"), Timing("b", "b", counts, 1.1, source="there")])
    assert profile.evidence == "fitted to few models"
    timed = {"sources": 2, "steps": 2, "shortest": "0.9 s", "longest": "1.1 s", "kinds": ["matrix products"]}
    assert profile.timed.model_dump() == timed


def test_a_row_of_a_low_grade_counts_for_less():
    [timing] = made_up_timings(1, seed=0)
    profile = fitted([timing, replace(timing, seconds=2 * timing.seconds, grade="C")])
    weight = 0.25**-2 / (0.04**-2 + 0.25**-2)  # By the inverse of each grade's variance.
    assert timing.predicted_s(profile) == approx(timing.seconds * 2**weight, rel=0.01)


def test_each_software_gets_the_costs_of_its_own_timings():
    old = [replace(timing, software="torch-1") for timing in made_up_timings(40, seed=1, times_slower=2)]
    profile = fitted(made_up_timings(40, seed=0) + old, DataSheet(name="board", software="torch-2"))
    for timing in made_up_timings(10, seed=99):
        assert timing.predicted_s(profile) == approx(timing.seconds, rel=0.1)
        assert replace(timing, software="torch-1").predicted_s(profile) == approx(2 * timing.seconds, rel=0.1)


def test_a_board_without_rows_borrows_from_the_others():
    def untimed(times_slower):
        timings = {name: made_up_timings(20, seed, "", times_slower) for seed, name in enumerate("abc")}
        fit = Fit([BOARD, *(DataSheet(name=name) for name in timings)], timings)
        assert spread(fit.profile("a")) < spread(fit.profile("board")) < spread(fitted([]))
        return fit.profile("board")

    for times_slower in (1, 2):
        profile = untimed(times_slower)
        assert np.median(ratios(profile, times_slower=times_slower)) == approx(1, rel=0.2)
    assert (profile.evidence, profile.timed) == ("data sheet only", None)
    assert np.median(ratios(fitted([]))) < 0.5


def test_a_slow_source_gets_a_factor_and_widens_the_spread():
    def fit(times_slower):
        timings = [timing for seed in range(4) for timing in made_up_timings(10, seed, f"lab {seed}")]
        return Fit([BOARD], {"board": timings + made_up_timings(40, 4, "slow lab", times_slower)})

    agreeing, straying = fit(1), fit(2)
    # It has half of the rows, so a fit without factors would be 41% slow.
    assert ratios(straying.profile("board")) == approx([1] * 10, rel=0.1)
    assert spread(straying.profile("board")) > spread(agreeing.profile("board"))
    for source, times_slower in [("lab 0", 1), ("slow lab", 2)]:
        for timing in made_up_timings(5, 99, source, times_slower):
            assert straying.seconds_at_its_source("board", timing) == approx(timing.seconds, rel=0.1)


def test_a_board_without_timings_is_its_sibling_scaled_by_the_data_sheets():
    pi4 = load_profile("raspberry-pi-4")
    sheet = DataSheet(name="board", peak_gflop_per_s=4 * 47.9, memory_gb_per_s=2 * 5.1)
    profile = fitted([], sheet, sibling=pi4)
    assert profile.evidence == "data sheet only"
    for term in TERMS:
        faster = 4 if term.endswith("_flops") else 2
        assert profile.seconds_per[term] == approx([cost / faster for cost in pi4.seconds_per[term]], rel=0.01)


@pytest.mark.parametrize("sibling", ["raspberry-pi-4", str(DATA / "profile/board.yaml")], ids=["today", "release"])
def test_a_known_ratio_scales_the_sibling(sibling):
    sibling, counts = load_profile(sibling), ModelCounts(LENET).step(32)
    profile = fitted([], sibling=sibling, times_slower=3)
    assert profile.evidence == "scaled from a sibling"
    own_s, siblings_s = (Pricing(each, LENET.input_shape).seconds(counts) for each in (profile, sibling))
    assert own_s == approx(3 * siblings_s, rel=0.01)


@pytest.mark.parametrize("board", shipped_profiles())
def test_shipped_profiles_have_the_facts_of_their_data_sheets(board):
    sheet, shipped = load_data_sheet(str(CLOCK / f"boards/{board}.yaml")), load_data_sheet(board)
    shipped.sources.pop("seconds_per")
    assert shipped.model_dump() == sheet.model_dump()


@pytest.mark.parametrize("board", shipped_profiles())
def test_shipped_profiles_were_fitted_to_todays_table(board):
    """The fit itself takes minutes, because it counts the step of every row of every board."""
    rows = pd.read_csv(CLOCK / "device_timings.csv").query("device == @board")
    for software in ("torch-1", "torch-2"):
        own, timed = rows[rows.software == software], load_profile(board).prices(software).timed
        times_s = own.filter(like="seconds").melt().value.dropna()
        found = timed and (timed.sources, timed.steps, timed.shortest_s, timed.longest_s)
        assert found == (
            approx((own.source.nunique(), len(times_s), min(times_s), max(times_s)), rel=0.005) if len(own) else None
        )


def test_fit_writes_a_profile_that_a_scenario_can_name(simulate, tmp_path):
    table, out = tmp_path / "times.csv", tmp_path / "mine.yaml"
    table.write_text("Device;Model;Input;Classes;Batch;Seconds\nmine;lenet5;1x28x28;10;32;0,5\n")
    assert CliRunner().invoke(app, ["fit", str(table), "-o", str(out)]).exit_code == 0
    assert Pricing(load_profile(str(out)), LENET.input_shape).seconds(ModelCounts(LENET).step(32)) == approx(
        0.5, rel=0.05
    )
    assert set(simulate(plan=True, fleet=[{"device": str(out)}]).updates.device) == {"mine"}
    assert "exists" in str(CliRunner().invoke(app, ["fit", str(table), "-o", str(out)]).exception)


def test_calibration_fits_what_it_is_told(monkeypatch):
    cases = timing_script.suite()[:3]
    monkeypatch.setattr(timing_script, "suite", lambda is_gpu: cases)
    monkeypatch.setattr(timing_script, "burst_s", lambda action, device: 0.5)
    monkeypatch.setattr(timing_script, "ROUNDS", 1)
    profile, timings = calibrate("board", torch.device("cpu"), lambda message: None)
    assert [timing.seconds for timing in timings] == [0.5] * 3
    assert (profile.software, profile.loading, profile.timed.steps) == ("torch-2", "memory", 3)
    assert profile.memory_gb_per_s == round(2 * 4 * 2**24 / 0.5 / 1e9, 2)


def test_new_rows_refine_a_shipped_board_and_no_rows_are_refused(tmp_path):
    table, out = tmp_path / "times.csv", tmp_path / "mine.yaml"
    shipped = load_profile("raspberry-pi-4")
    step_s = Pricing(shipped, LENET.input_shape).seconds(ModelCounts(LENET).step(32))
    table.write_text(f"device,model,input,classes,batch,seconds\nraspberry-pi-4,lenet5,1x28x28,10,32,{step_s}")
    assert "no row" in str(
        CliRunner().invoke(app, ["fit", str(table), "--device", "jetson-nano", "-o", str(out)]).exception
    )
    CliRunner().invoke(app, ["fit", str(table), "-o", str(out)])
    for software in ("torch-1", "torch-2"):
        costs = load_profile(str(out)).prices(software).costs
        assert costs == approx(shipped.prices(software).costs, rel=0.01, abs=0)
