from pathlib import Path

import numpy as np
import pytest
import torch
from pytest import approx
from typer.testing import CliRunner

from simfl.calibration import measure
from simfl.calibration.fit import Timing, fit_profile
from simfl.calibration.steps import ModelWork
from simfl.calibration.suite import suite
from simfl.calibration.table import TimingTable
from simfl.cli import app
from simfl.devices.profiles import DataSheet, load_data_sheet, load_profile, shipped_profiles
from simfl.devices.work import FLOP_TERMS, TERMS, Operator, Work
from simfl.errors import InputError
from simfl.models.zoo import ModelSpec

CLOCK = Path(__file__).parents[2] / "analysis/clock"


def made_up_timings(count, seed):
    """A board of 10 GFLOP/s, 1 GB/s and 0.1 ms an operator, whose backward pass is half as fast."""
    random, rates = np.random.default_rng(seed), {"matmul_flops": 1e10, "other_bytes": 1e9, "operators": 1e4}
    for number in range(count):
        shares_s = random.lognormal(size=(2, 3))
        amounts = [
            {term: int(s * rate) for (term, rate), s in zip(rates.items(), row, strict=True)} for row in shares_s
        ]
        work = Work((Operator("", False, amounts[0]), Operator("", True, amounts[1])))
        yield Timing(f"model {number}", f"family {number}", 1, False, work, shares_s[0].sum() + 2 * shares_s[1].sum())


def test_a_fit_finds_the_rates_that_made_the_timings():
    profile = fit_profile(DataSheet(name="board"), list(made_up_timings(40, seed=0)))
    assert profile.evidence == "fitted"
    for timing in made_up_timings(10, seed=1):
        assert profile.seconds(timing.work) == approx(timing.seconds, rel=0.03)


def test_no_rate_is_fitted_above_the_peak():
    profile = fit_profile(DataSheet(name="board", peak_gflop_per_s=2.0), list(made_up_timings(40, seed=0)))
    assert min(profile.seconds_per["matmul_flops"]) >= 1 / 2e9


def test_a_board_without_timings_is_its_sibling_scaled_by_the_data_sheets():
    pi4 = load_profile("raspberry-pi-4")
    profile = fit_profile(DataSheet(name="board", peak_gflop_per_s=4 * 47.9, memory_gb_per_s=2 * 5.1), [], pi4)
    assert profile.evidence == "data sheet only"
    for term in TERMS:
        faster = 4 if term in FLOP_TERMS else 2
        assert profile.seconds_per[term] == approx([cost / faster for cost in pi4.seconds_per[term]], rel=0.01)


@pytest.mark.parametrize("board", ["jetson-nano", "jetson-xavier-nx", "raspberry-pi-3b-plus"])
def test_shipped_profiles_are_what_fit_makes_today(board):
    fitted = TimingTable(CLOCK / "device_timings.csv").profile(load_data_sheet(str(CLOCK / f"boards/{board}.yaml")))
    shipped = load_profile(board)
    assert fitted.evidence == shipped.evidence
    assert all(fitted.seconds_per[term] == approx(shipped.seconds_per[term], rel=0.05) for term in TERMS)


@pytest.mark.parametrize("board", shipped_profiles())
def test_every_number_of_a_shipped_profile_has_a_source(board):
    facts = load_profile(board).model_dump(exclude_none=True)
    assert set(facts["sources"]) == set(facts) - {"name", "processor", "sibling", "evidence", "sources"}


@pytest.mark.parametrize(("model", "bound_s"), [("fedfreeze-lenet", 0.21), ("resnet12", 2.32), ("vgg11", 8.20)])
def test_small_models_on_a_pi_4_stay_under_the_published_bounds(model, bound_s):
    work = ModelWork(ModelSpec(model, (3, 32, 32), 10)).step(20, momentum=0.9)
    assert work.flops / 47.9e9 < load_profile("raspberry-pi-4").seconds(work) < bound_s


def test_fit_writes_a_profile_that_a_scenario_can_name(simulate, tmp_path):
    table, out = tmp_path / "times.csv", tmp_path / "mine.yaml"
    table.write_text("Device;Model;Input;Classes;Batch;Seconds\nmine;lenet5;1x28x28;10;32;0,5\n")
    assert CliRunner().invoke(app, ["fit", str(table), "-o", str(out)]).exit_code == 0
    work = ModelWork(ModelSpec("lenet5", (1, 28, 28), 10)).step(32)
    assert load_profile(str(out)).seconds(work) == approx(0.5, rel=0.05)
    assert set(simulate(plan=True, fleet=[{"device": str(out)}]).updates.device) == {"mine"}
    assert "exists" in str(CliRunner().invoke(app, ["fit", str(table), "-o", str(out)]).exception)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("lenet5,1x28x28,32,-1", "above 0"),
        ("lenet5,28*28,32,1", "not an input shape"),
        ("lenet,1x28x28,32,1", "lenet5"),
    ],
)
def test_a_faulty_row_is_named(tmp_path, row, message):
    (tmp_path / "times.csv").write_text(f"device,model,input,batch,seconds\nmine,{row}\n")
    with pytest.raises(InputError, match=f"times.csv, line 2: .*{message}"):
        TimingTable(tmp_path / "times.csv").timings("mine")


def test_calibration_runs_its_whole_suite_and_fits_what_it_is_told(monkeypatch):
    def half_a_second(action, device):
        action()
        return 0.5

    monkeypatch.setattr(measure, "_burst_s", half_a_second)
    monkeypatch.setattr(measure, "_ROUNDS", 1)
    profile, timings = measure.calibrate("board", torch.device("cpu"), lambda message: None)
    assert [timing.seconds for timing in timings] == [0.5] * len(list(suite()))
    assert (profile.evidence, profile.memory_gb_per_s) == ("fitted", round(2 * 4 * 2**24 / 0.5 / 1e9, 2))


def test_new_rows_refine_a_shipped_board_and_no_rows_are_refused(tmp_path):
    table, out = tmp_path / "times.csv", tmp_path / "mine.yaml"
    work = ModelWork(ModelSpec("lenet5", (1, 28, 28), 10)).step(32)
    shipped = load_profile("raspberry-pi-4")
    table.write_text(
        f"device,model,input,classes,batch,seconds\nraspberry-pi-4,lenet5,1x28x28,10,32,{shipped.seconds(work)}"
    )
    assert "no row" in str(
        CliRunner().invoke(app, ["fit", str(table), "--device", "jetson-nano", "-o", str(out)]).exception
    )
    CliRunner().invoke(app, ["fit", str(table), "-o", str(out)])
    assert all(
        load_profile(str(out)).seconds_per[term] == approx(shipped.seconds_per[term], rel=0.01) for term in TERMS
    )
