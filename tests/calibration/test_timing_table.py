"""Tables of timings, as `simfl fit` reads them."""

import pytest
from pytest import approx
from typer.testing import CliRunner

from simfl.calibration.timings import TimingTable
from simfl.cli import app
from simfl.devices.pricing import Pricing
from simfl.devices.profiles import DataSheet, load_profile
from simfl.errors import InputError
from tests.support import tiny

ROW = {"device": "mine", "model": tiny("linear"), "input": "4", "classes": "2", "batch": "8", "seconds": "0.5"}
FORWARD_FLOPS, WEIGHTS_BYTES = 2 * 8 * 4 * 2, 4 * (4 * 2 + 2)
WORDS = """
from torch import nn

def make(input_shape, num_classes, vocabulary_size):
    return nn.Sequential(nn.EmbeddingBag(vocabulary_size, 4), nn.Linear(4, num_classes))
"""


@pytest.fixture
def write(tmp_path):
    """A function that writes a table whose rows are ROW with some cells replaced."""

    def write(*changes):
        rows = [ROW | each for each in changes]
        columns = list(dict.fromkeys(column for row in rows for column in row))
        lines = [columns, *([row.get(column, "") for column in columns] for row in rows)]
        (tmp_path / "times.csv").write_text("".join(",".join(f'"{cell}"' for cell in line) + "\n" for line in lines))
        return tmp_path / "times.csv"

    return write


def fit(table, *flags):
    out = table.with_name("mine.yaml")
    CliRunner().invoke(app, ["fit", str(table), "-o", str(out), *flags], catch_exceptions=False)
    return load_profile(str(out))


def test_empty_cells_mean_the_usual_setup(write):
    table, image = TimingTable(write({}, {"model": "lenet5", "input": "1x28x28"})).timings("mine")
    assert (table.software, table.loading, table.source, table.grade) == (None, "memory", "", "A")
    assert image.loading == "transforms"


def test_a_row_gives_its_setup_however_it_is_spelt(write):
    plain = {"software": "torch-1", "loading": "decode", "source": "our lab", "grade": "B"}
    typed = {"device": "MINE", "software": "Torch 1", "loading": "Decode", "source": "Our\xa0Lab", "grade": "b"}
    table = TimingTable(write(plain, typed, dict.fromkeys(ROW, "") | {"device": "Total", "seconds": "1"}))
    assert table.devices == ["mine"]
    assert [{key: getattr(timing, key) for key in plain} for timing in table.timings("mine")] == [plain, plain]


def test_the_optimizer_and_its_settings_are_counted(write):
    path = write({}, {"weight_decay": "1e-4"}, {"momentum": "0.9"}, {"optimizer": "Adam"})
    plain, decayed, momentum, adam = (timing.counts for timing in TimingTable(path).timings("mine"))
    assert decayed.amounts["other_bytes", False] - plain.amounts["other_bytes", False] == 3 * WEIGHTS_BYTES
    assert momentum.peak_bytes == plain.peak_bytes + WEIGHTS_BYTES
    assert adam.peak_bytes >= plain.peak_bytes + 2 * WEIGHTS_BYTES


def test_a_vocabulary_sizes_the_model(write, tmp_path):
    (tmp_path / "words.py").write_text(WORDS)
    path = write(*({"model": "words.py:make", "vocabulary": size} for size in ("100", "300")))
    updates = [timing.counts.by_layer()["(optimiser)"] for timing in TimingTable(path).timings("mine")]
    assert [each.amounts["other_bytes", False] for each in updates] == [3 * 4 * 410, 3 * 4 * 1210]


def test_a_row_may_also_time_the_forward_pass_and_the_launches(write):
    timings = TimingTable(write({"forward_seconds": "0.2", "launch_seconds": "0.1"})).timings("mine")
    assert [(each.part, each.seconds) for each in timings] == [("full", 0.5), ("forward", 0.2), ("launches", 0.1)]
    full, forward, launches = (timing.counts for timing in timings)
    assert (full.flops, forward.flops) == (2 * FORWARD_FLOPS, FORWARD_FLOPS)
    assert not any(is_backward for _, is_backward in forward.amounts)
    assert launches.amounts == {key: full.amounts[key] for key in [("operators", False), ("operators", True)]}


def test_the_profile_takes_the_boards_facts_from_its_rows(write):
    path = write({"processor": "GPU", "memory": "4096 MiB", "software": "torch-1", "loading": "decode"})
    profile = fit(path)
    assert (profile.processor, profile.launches_overlap, profile.memory_bytes) == ("gpu", True, 2**32)
    assert (profile.software, profile.loading) == ("torch-1", "decode")
    assert Pricing(profile, (4,)).seconds(TimingTable(path).timings("mine")[0].counts) == approx(0.5, rel=0.05)


@pytest.mark.parametrize(
    ("facts", "runtime_bytes", "workspace_factor"),
    [
        ({}, 400e6, None),
        ({"processor": "gpu", "memory": "8 GiB"}, 2620 * 2**20, 3),
        ({"processor": "gpu", "memory": "3 GiB"}, 2 * 2**30, 3),
    ],
)
def test_a_new_profile_assumes_the_overhead_and_the_allowance_of_shipped_ones(
    write, facts, runtime_bytes, workspace_factor
):
    profile = fit(write(facts))
    assert (profile.overhead_s, profile.runtime_bytes) == approx((0.3, runtime_bytes))
    assert profile.workspace_factor == workspace_factor
    assert "assumed" in profile.sources["overhead"]


def test_a_refined_board_keeps_what_was_timed_on_it(write):
    shipped, refined = load_profile("raspberry-pi-4"), fit(write({"device": "raspberry-pi-4"}))
    assert (refined.evidence, refined.timed.steps) == ("fitted", shipped.timed.steps + 1)
    assert refined.other_software.timed == shipped.other_software.timed


def test_a_row_without_software_has_the_first_that_is_named(write):
    profile = fit(write({}, {"software": "torch-1"}, {"software": "torch-2", "seconds": "0.4"}))
    assert (profile.software, profile.timed.steps, profile.other_software.timed.steps) == ("torch-1", 2, 1)


def test_a_data_sheets_memory_stands(write):
    table = TimingTable(write({"memory": "4 GB"}))
    assert table.completed(DataSheet.model_validate({"name": "mine", "memory": "1 GB"})).memory_bytes == 1e9


def test_a_table_of_several_devices_lists_them(write):
    path = write({}, {"device": "yours", "seconds": "2"})
    with pytest.raises(InputError, match=r"2 devices \(mine, yours\)"):
        fit(path)
    assert fit(path, "--device", "yours").timed.longest_s == 2


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"seconds": "-1"}, "above 0"),
        ({"input": "28*28"}, "not an input shape"),
        ({"model": "lenet"}, "lenet5"),
        ({"device": ""}, "device is ''"),
        ({"device": "=1+1"}, "starts with a letter"),
        ({"optimizer": "rmsprop"}, "unknown optimizer 'rmsprop'"),
        ({"optimizer": "adam", "momentum": "0.9"}, "momentum is SGD's"),
        ({"momentum": "-0.9"}, "momentum is -0.9, but cannot be negative"),
        ({"weight_decay": "-1e-4"}, "weight_decay is -1e-4, but cannot be negative"),
        ({"weight_decay": "some"}, "weight_decay is 'some'"),
        ({"software": "torch 2.1"}, "unknown software 'torch 2.1'"),
        ({"loading": "disk"}, "unknown loading 'disk'"),
        ({"processor": "cuda"}, "unknown processor 'cuda'"),
        ({"processor": "gpu"}, "mine trains on its cpu"),
        ({"memory": "4096"}, "memory: a size needs a unit"),
        ({"memory": "0 GB"}, "memory must be above 0"),
        ({"vocabulary": "2.5"}, "vocabulary must be a whole number"),
        ({"vocabulary": "30,000"}, "Write 30000 or"),
        ({"grade": "D"}, "unknown grade 'D'"),
        ({"forward_seconds": "0"}, "forward_seconds must be above 0"),
        ({"forward_seconds": "200"}, "longer than the whole step"),
        ({"launch_seconds": "100"}, "longer than the whole step"),
        ({"launch_seconds": "n/a"}, "launch_seconds is 'n/a'"),
    ],
)
def test_a_faulty_row_is_named(write, cells, message):
    with pytest.raises(InputError, match=f"times.csv, line 3: .*{message}"):
        fit(write({"processor": "cpu"}, cells))


def test_a_column_that_appears_twice_is_refused(write):
    with pytest.raises(InputError, match="line 1: the column loading appears twice"):
        fit(write({"loading": "memory", "Loading": "decode"}))
