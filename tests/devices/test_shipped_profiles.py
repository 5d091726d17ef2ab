"""The shipped profiles against published measurements."""

from pathlib import Path

import pandas as pd
import pytest

from simfl.calibration.steps import ModelCounts
from simfl.calibration.timings import TimingTable
from simfl.devices.counts import LOADINGS
from simfl.devices.pricing import Pricing
from simfl.devices.profiles import DataSheet, load_profile, shipped_profiles
from simfl.models.zoo import ModelSpec
from simfl.training.steps import Optimiser

CLOCK = Path(__file__).parents[2] / "analysis/clock"
MOMENTUM = Optimiser(momentum=0.9)


@pytest.mark.parametrize("board", shipped_profiles())
def test_every_number_has_a_source(board):
    facts = load_profile(board).model_dump(include=set(DataSheet.model_fields), exclude_none=True)
    assert set(facts["sources"]) == {*facts, "seconds_per"} - {"name", "processor", "sibling", "sources"}


@pytest.mark.parametrize(("model", "bound_s"), [("fedfreeze-lenet", 0.21), ("resnet12", 2.32), ("vgg11", 8.20)])
def test_small_models_on_a_pi_4_stay_under_the_published_bounds(model, bound_s):
    counts = ModelCounts(ModelSpec(model, (3, 32, 32), 10)).step(20, optimiser=MOMENTUM)
    assert counts.flops / 47.9e9 < Pricing(load_profile("raspberry-pi-4"), (3, 32, 32)).seconds(counts) < bound_s


def test_the_published_steps_of_small_models_lie_inside_their_intervals_and_are_priced_as_validated(tmp_path):
    rows = pd.read_csv(CLOCK / "device_timings.csv", dtype=str)
    rows = rows[rows.family.isin(["lenet", "conv5", "width-cnn"]) & (rows.grade == "A")]
    rows.assign(model=f"{CLOCK}/" + rows.model).to_csv(tmp_path / "small.csv", index=False)
    table = TimingTable(tmp_path / "small.csv")
    assert len(table.devices) >= 4
    validated = pd.read_csv(CLOCK / "left_out.csv").set_index(["device", "measured_s"])["shipped_s"].to_dict()
    for board in table.devices:
        profile = load_profile(board)
        for timing in table.timings(board):
            low_s, high_s = timing.pricing(profile).interval_s(timing.counts)
            assert low_s < timing.seconds < high_s < 4 * low_s, (board, timing.model, timing.part)
            if timing.part == "full":  # Else the published errors are of other terms or costs than today's.
                expected_s = validated[board, float(f"{timing.seconds:.4g}")]
                assert timing.predicted_s(profile) == pytest.approx(expected_s, rel=0.02)


def test_heavier_loading_takes_longer_on_every_board():
    counts = ModelCounts(ModelSpec("lenet5", (3, 32, 32), 10)).step(32)
    for profile in map(load_profile, shipped_profiles()):
        for software in ("torch-1", "torch-2"):
            memory, transforms, decode = (Pricing(profile, (), software, each).seconds(counts) for each in LOADINGS)
            assert memory < transforms < decode, (profile.name, software)


def test_a_tx2_refuses_the_batches_that_failed_and_accepts_nearly_all_that_ran():
    profile, refused = load_profile("jetson-tx2"), []
    for row in pd.read_csv(CLOCK / "measured_memory.csv").itertuples():
        model = ModelCounts(ModelSpec(row.model, (3, 224, 224), 1000))

        def fits(batch_size, model=model):
            return profile.needed_bytes(model.step(batch_size, optimiser=MOMENTUM)) <= profile.memory_bytes

        assert not fits(row.smallest_that_failed), row.model
        if not fits(row.largest_that_ran):
            refused.append(row.model)
            assert fits(row.last_but_one_that_ran), row.model
    assert len(refused) <= 1
