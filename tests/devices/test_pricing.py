"""Profiles written by hand, priced by hand."""

import json
import math
import re
from collections import Counter

import pytest
from pytest import approx
from ruamel.yaml import YAML
from torch import nn
from typer.testing import CliRunner

from simfl.cli import app
from simfl.devices.counts import TERMS, Operator, OperatorCounts
from simfl.devices.pricing import Pricing
from simfl.devices.profiles import load_profile, save_profile
from simfl.errors import InputError
from simfl.models.zoo import ModelSpec
from simfl.training.counting import count_step
from simfl.training.steps import StepSpec
from tests.release.support import DATA
from tests.support import tiny

RELEASED = DATA / "profile/board.yaml"
IMAGE, TABLE = (3, 8, 8), (25,)
Z_90 = 1.28155  # The normal distribution's 90th percentile.
FREE = {term: [0, 0] for term in TERMS}
NO_LOADING = {"memory": [0, 0], "transforms": [0, 0], "decode": [0, 0]}
LOADING = {"memory": [1e-4, 1e-6], "transforms": [5e-4, 3e-6], "decode": [1e-3, 1e-5]}
"""For STEP, these add 2, 8 and 20 ms."""
SLOW_LOADING = {"loading_seconds_per": LOADING, "loading": "decode"}
TIMED = {"sources": 1, "steps": 2, "shortest": "50 ms", "longest": "1 s"}
BOARD = {
    "name": "by-hand",
    "software": "torch-2",
    "evidence": "fitted",
    "seconds_per": FREE | {"matmul_flops": [1e-9, 2e-9], "operators": [1e-3, 2e-3], "recurrent_operators": [1e-4, 0]},
    "loading_seconds_per": NO_LOADING,
    "spread": {"all": 0.2},
    "timed": TIMED | {"kinds": ["matrix products", "operator overhead"]},
}
OTHER = {
    "seconds_per": FREE | {"matmul_flops": [3e-9, 6e-9]},
    "loading_seconds_per": NO_LOADING,
    "spread": {"all": 0.5},
}
INPUT = Operator("(input)", False, {"samples": 10, "input_bytes": 1000})
FORWARD = Operator("dense", False, {"matmul_flops": 10_000_000, "operators": 10})
BACKWARD = Operator("dense", True, {"matmul_flops": 15_000_000, "operators": 10})
STEP = OperatorCounts((INPUT, FORWARD, BACKWARD))
"""On BOARD, its kernels take 10 + 30 ms, and its launches 10 + 20 ms."""
RECURRENT = OperatorCounts((*STEP.operators, Operator("cells", False, {"recurrent_operators": 100})))


@pytest.fixture
def written(tmp_path):
    """A function that writes BOARD with some keys replaced, and returns the file's name."""

    def write(**changes):
        YAML().dump({key: value for key, value in (BOARD | changes).items() if value is not None}, tmp_path / "b.yaml")
        return str(tmp_path / "b.yaml")

    return write


@pytest.fixture
def pricing(written):
    return lambda **changes: Pricing(load_profile(written(**changes)), TABLE)


def test_a_cpu_adds_launches_to_kernels(pricing):
    assert pricing().seconds(STEP) == approx(0.070)
    assert pricing().seconds(RECURRENT) == approx(0.080)


def test_a_gpu_joins_them_as_the_root_of_their_squares_and_adds_loading(pricing):
    gpu = pricing(launches_overlap=True, loading_seconds_per=LOADING)
    assert gpu.seconds(STEP) == approx(0.050 + 0.002)
    assert gpu.seconds(RECURRENT) == approx(0.040 * math.sqrt(2) + 0.002)
    parts = [gpu.seconds(OperatorCounts((operator,)), within=STEP) for operator in STEP.operators]
    assert parts == approx([0.002, 0.8 * 0.010 + 0.6 * 0.010, 0.8 * 0.030 + 0.6 * 0.020])


@pytest.mark.parametrize(
    ("changes", "spread"),
    [
        ({}, 0.2),
        ({"spread": {"all": 0.3, "matrix products": 0.7, "convolutions": 9}}, 0.5),  # 4/7 of 0.7 is 0.4.
        ({"spread": {"matrix products": 1}, "launches_overlap": True}, 16 / 25),
        ({"spread": None}, 0.45),
    ],
)
def test_the_interval_follows_the_spread_of_the_kinds_in_the_step(pricing, changes, spread):
    board, factor = pricing(**changes), math.exp(Z_90 * spread)
    step_s = 0.050 if "launches_overlap" in changes else 0.070
    assert board.spread(STEP) == approx(spread)
    assert board.interval_s(STEP) == approx((step_s / factor, step_s * factor), rel=1e-5)


def test_power_lies_between_the_hosts_and_the_full_load_by_the_busy_share(pricing):
    gpu = pricing(launches_overlap=True, host_power="4 W", load_power="14 W")
    assert (gpu.busy_share(STEP), gpu.power_w(STEP)) == approx((0.8, 12))
    starved = pricing(launches_overlap=True, host_power="4 W", load_power="14 W", **SLOW_LOADING)
    assert (starved.busy_share(STEP), starved.power_w(STEP)) == approx((0.5, 9))
    assert pricing(load_power="14 W").power_w(STEP) == 14
    assert pricing(host_power="4 W").power_w(STEP) is None


def test_a_job_is_charged_the_price_and_the_power_of_its_steps(simulate, written):
    """120 samples in steps of 10, each with 80 ms of kernels and 20 ms of loading."""
    device = written(
        seconds_per=FREE | {"input_bytes": [0.080 / (10 * 4 * 4), 0]},
        loading_seconds_per=NO_LOADING | {"transforms": [0.002, 0]},
        host_power="4 W",
        load_power="14 W",
        idle_power="0 W",
    )
    job = simulate(plan=True, fleet=[{"device": device, "loading": "transforms"}]).updates.iloc[0]
    assert (job.compute_s, job.energy_j) == approx((1.2, 1.2 * 12))


@pytest.mark.parametrize(
    ("shape", "of_profile", "chosen", "loading_s"),
    [
        (IMAGE, None, "memory", 0.002),
        (TABLE, None, "transforms", 0.010),
        (TABLE, None, "decode", 0.030),
        (IMAGE, None, None, 0.010),
        (TABLE, None, None, 0.002),
        ((17, 30), None, None, 0.002),
        (IMAGE, "decode", None, 0.030),
        (IMAGE, "decode", "memory", 0.002),
    ],
)
def test_each_way_of_loading_adds_to_the_lighter_ones(written, shape, of_profile, chosen, loading_s):
    profile = load_profile(written(loading_seconds_per=LOADING, loading=of_profile))
    assert Pricing(profile, shape, loading=chosen).seconds(STEP) == approx(0.070 + loading_s)


def test_software_chooses_the_prices_and_their_spread(written):
    profile = load_profile(written(other_software=OTHER))
    for software, expected in [(None, (0.070, 0.2)), ("torch-2", (0.070, 0.2)), ("torch-1", (0.120, 0.5))]:
        board = Pricing(profile, TABLE, software)
        assert (board.seconds(STEP), board.spread(STEP)) == approx(expected)
    with pytest.raises(InputError, match="by-hand has no prices for torch-1"):
        Pricing(load_profile(written()), TABLE, "torch-1")


def test_memory_adds_the_runtime_and_the_workspace_to_the_tensors(written):
    counts, facts = OperatorCounts((), 1000, largest_bytes=100, relu6_bytes=30), {"runtime_memory": "5000 B"}
    assert load_profile(written(**facts)).needed_bytes(counts) == 6000
    assert load_profile(written(**facts, workspace_factor=3, copies_relu6_inputs=False)).needed_bytes(counts) == 6270


@pytest.mark.parametrize("loading_s", [LOADING, None])
def test_a_saved_profile_reads_back(written, tmp_path, loading_s):
    profile = load_profile(written(other_software=OTHER, loading_seconds_per=loading_s, host_power="4 W"))
    save_profile(profile, tmp_path / "again.yaml")
    assert load_profile(str(tmp_path / "again.yaml")) == profile


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"spread": {"convolution": 0.1}}, "spread.convolution: .*convolutions"),
        ({"spread": {"all": -0.1}}, "spread.all"),
        ({"seconds_per": FREE | {"ramp_flop": [0, 0]}}, "seconds_per.ramp_flop: .*ramp_flops"),
        ({"seconds_per": {"operators": [1, 1]}}, "lacks matmul_flops"),
        ({"loading_seconds_per": {"memory": [0, 0]}}, "loading_seconds_per"),
        ({"software": "torch-3"}, "software: .*torch-2"),
        ({"software": None, "other_software": OTHER}, "other_software: say in 'software'"),
    ],
)
def test_a_faulty_profile_is_refused_with_its_line(written, changes, message):
    with pytest.raises(InputError, match=rf"b\.yaml, line \d+: .*{message}"):
        load_profile(written(**changes))


@pytest.mark.parametrize(
    ("changes", "counts", "expected"),
    [
        ({}, STEP, []),
        ({"timed": BOARD["timed"] | {"shortest": "200 ms"}}, STEP, []),
        ({"timed": BOARD["timed"] | {"shortest": "220 ms"}}, STEP, ["Extrapolated: the steps timed on this board"]),
        ({"timed": BOARD["timed"] | {"shortest": "1 ms", "longest": "24 ms"}}, STEP, []),
        ({"timed": BOARD["timed"] | {"shortest": "1 ms", "longest": "23 ms"}}, STEP, ["took 0.001 to 0.023 s"]),
        ({"timed": TIMED | {"kinds": ["operator overhead"]}}, STEP, ["Extrapolated: 57% of the step is matrix"]),
        ({"loading_seconds_per": LOADING, "loading": "transforms"}, STEP, []),
        (SLOW_LOADING, STEP, ["Extrapolated: 30% of the step is loading by decode"]),
        ({"timed": None}, STEP, ["No step was timed on this board with torch-2, so its costs are borrowed"]),
        ({"spread": None}, STEP, ["the interval is assumed"]),
        ({"loading_seconds_per": None, "loading": "memory"}, STEP, ["The cost of loading is assumed"]),
        ({"launches_overlap": True}, STEP, ["The GPU waits for its host"]),  # It is busy for 40 of 50 ms.
        ({}, RECURRENT, ["recurrent layers is assumed"]),
        ({"timed": TIMED | {"kinds": [*BOARD["timed"]["kinds"], "recurrent layers"]}}, RECURRENT, []),
    ],
)
def test_caveats_say_what_is_extrapolated_borrowed_or_assumed(pricing, changes, counts, expected):
    caveats = list(pricing(**changes).caveats(counts))
    assert len(caveats) == len(expected)
    assert all(part in caveat for part, caveat in zip(expected, caveats, strict=True))


def test_a_profile_of_the_release_prices_a_recurrent_layers_calls_like_any_others():
    """tests/release holds what the release itself printed for other models."""

    class Last(nn.LSTM):
        def forward(self, inputs):
            return super().forward(inputs)[0][:, -1]

    counts = count_step(nn.Sequential(Last(3, 4, batch_first=True)), StepSpec(ModelSpec("", (5, 3), 4)), 8)
    amounts = Counter()
    for (term, is_backward), amount in counts.amounts.items():
        amounts[term.removeprefix("recurrent_"), is_backward] += amount
    costs = YAML().load(RELEASED)["seconds_per"]
    expected_s = sum(pair[second] * amounts[term, second] for term, pair in costs.items() for second in (False, True))
    assert counts.amounts["recurrent_operators", True] > 0
    assert Pricing(load_profile(str(RELEASED)), (5, 3)).seconds(counts) == approx(expected_s, rel=1e-12)


def test_a_profile_of_the_release_has_no_overlap_and_no_price_for_later_terms(written):
    costs = YAML().load(RELEASED)["seconds_per"].keys()
    old = dict.fromkeys(["software", "loading_seconds_per", "spread", "timed"])
    profile = load_profile(
        written(**old, processor="gpu", seconds_per={term: BOARD["seconds_per"][term] for term in costs})
    )
    later = Operator("", False, dict.fromkeys({*TERMS} - {*costs, "recurrent_operators"}, 10**9))
    board = Pricing(profile, IMAGE)
    assert (board.loading, board.seconds(OperatorCounts((*STEP.operators, later)))) == (None, approx(0.070))
    with pytest.raises(InputError, match=r"no prices for torch-2\. Leave 'software' out"):
        Pricing(profile, IMAGE, "torch-2")


@pytest.mark.parametrize("loading", LOADING)
def test_a_profile_of_the_release_borrows_its_loading_from_the_pi_4(loading):
    profile, pi4, inputs = load_profile(str(RELEASED)), load_profile("raspberry-pi-4"), OperatorCounts((INPUT,))
    board, times_slower = Pricing(profile, IMAGE, loading=loading), 4.59e-05 / pi4.seconds_per["operators"][0]
    assert board.seconds(inputs) == approx(times_slower * Pricing(pi4, IMAGE, loading=loading).seconds(inputs))
    assert board.seconds(OperatorCounts((FORWARD,))) == approx(1e7 * 1.01e-11 + 10 * 4.59e-05)
    assert "The cost of loading is assumed, from that of raspberry-pi-4." in board.caveats(STEP)


def cost(device, *flags):
    """Of a step of 8 samples of 4 values, through one dense layer to 2 classes."""
    step = [tiny("linear"), "--input", "4", "--classes", "2", "--batch", "8"]
    return CliRunner().invoke(app, ["cost", *step, "--device", device, *flags])


def cost_json(device, *flags):
    return json.loads(cost(device, "--json", *flags).stdout)


def test_cost_takes_the_software_and_the_loading_and_gives_an_interval(written):
    device = written(seconds_per=FREE, loading_seconds_per=LOADING, other_software=OTHER, load_power="5 W")
    for flags, software, loading, step_s, spread in [
        ([], "torch-2", "memory", 8 * 1e-4 + 128 * 1e-6, 0.2),
        (["--loading", "decode"], "torch-2", "decode", 8 * 16e-4 + 128 * 14e-6, 0.2),
        (["--software", "torch-1"], "torch-1", "memory", 2 * 8 * 4 * 2 * (3e-9 + 6e-9), 0.5),
    ]:
        found, factor = cost_json(device, *flags), math.exp(Z_90 * spread)
        assert (found["software"], found["loading"]) == (software, loading)
        figures = [found[key] for key in ("step_low_s", "step_s", "step_high_s", "energy_j")]
        assert figures == approx([step_s / factor, step_s, step_s * factor, 5 * step_s], rel=1e-5)
    assert "borrowed" in found["caveats"][0]


def test_cost_prints_the_interval_and_the_caveats(written):
    loading = NO_LOADING | {"memory": [0.025, 0]}
    device = written(seconds_per=FREE, loading_seconds_per=loading, spread={"all": math.log(2) / Z_90}, timed=None)
    assert "Step: 200 ms, with an 80% interval of 100 ms to 400 ms\nNo step was timed" in cost(device).stdout


def test_cost_counts_the_optimizer_and_its_weight_decay(written):
    device, weights_bytes = written(seconds_per=FREE | {"other_bytes": [1, 0]}), 4 * (4 * 2 + 2)
    plain, decayed, adam = (
        cost_json(device, *flags) for flags in ([], ["--weight-decay", "0.01"], ["--optimizer", "adam"])
    )
    assert decayed["step_s"] - plain["step_s"] == 3 * weights_bytes  # It reads g and w, and writes their sum.
    assert adam["step_s"] > decayed["step_s"]
    assert adam["tensor_bytes"] >= plain["tensor_bytes"] + 2 * weights_bytes


def test_the_layers_of_a_step_on_a_gpu_add_up_to_it(written):
    found = cost_json(written(launches_overlap=True, seconds_per=BOARD["seconds_per"] | {"matmul_flops": [1e-4, 1e-4]}))
    assert sum(layer["forward_s"] + layer["backward_s"] for layer in found["layers"].values()) == approx(
        found["step_s"]
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--software", "torch-3"], "'torch-1'"),
        (["--software", "torch-1"], "no prices for torch-1"),
        (["--loading", "disk"], "'transforms'"),
        (["--optimizer", "rmsprop"], "'adam'"),
        (["--optimizer", "adam", "--momentum", "0.9"], "momentum is SGD's"),
        (["--weight-decay", "-1"], "--weight-decay"),
    ],
)
def test_cost_refuses_bad_options(written, flags, message):
    result = cost(written(), *flags)
    assert result.exit_code == 2 or isinstance(result.exception, InputError)
    assert message in re.sub(r"\x1b\[[\d;]*m", "", f"{result.output}{result.exception}")
