import ast
import csv
import os
import subprocess
import sys
from collections import Counter
from copy import deepcopy
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from typer.testing import CliRunner

from simfl.calibration import timing_script as script
from simfl.calibration.timing_script import Case, Optimiser, Training, Watch
from simfl.calibration.timings import work_of
from simfl.cli import app
from simfl.devices.operators import OperatorCounter
from simfl.devices.profiles import load_profile
from simfl.models.layers import all_but_last, find_layers
from simfl.models.zoo import MODELS, ModelSpec

CPU, SOURCE = torch.device("cpu"), Path(script.__file__)
OPTIMISERS = [Optimiser(), Optimiser("sgd", 0.9, 0.01), Optimiser("adam"), Optimiser("adam", 0.0, 0.01)]
NETWORK = """
from torch import nn

def make(input_shape, num_classes):
    return nn.Sequential(nn.Linear(input_shape[0], 5), nn.BatchNorm1d(5), nn.Linear(5, num_classes))

def words(input_shape, num_classes, vocabulary_size):
    return nn.Sequential(nn.EmbeddingBag(vocabulary_size, 4, sparse=True), nn.Linear(4, num_classes))

class Greedy(nn.Linear):
    def forward(self, inputs):
        if len(inputs) > 8:
            raise RuntimeError("CUDA out of memory. Tried to allocate 20.00 MiB")
        return super().forward(inputs)

def greedy(input_shape, num_classes):
    return Greedy(input_shape[0], num_classes)

def wrong(input_shape, num_classes):
    return nn.Linear(input_shape[0], 7)

def broken(input_shape, num_classes):
    return nn.Nonesuch()
"""
OWN = ["--input", "4", "--classes", "3", "--rounds", "1"]


@pytest.fixture
def bursts(monkeypatch):
    """Each burst is one real step, said to take 1 ms longer than the last."""
    numbers = count(1)

    def burst_s(action, device):
        action()
        return next(numbers) / 1000

    monkeypatch.setattr(script, "burst_s", burst_s)


@pytest.fixture
def board(tmp_path, monkeypatch):
    """A function that writes a made-up board's system files and commands, and returns its root."""
    root = tmp_path / "board"
    monkeypatch.setenv("PATH", str(root / "bin"))

    def write(files):
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(f"#!/bin/sh\necho '{text}'\n" if name.startswith("bin/") else f"{text}\n")
            (root / name).chmod(0o755)
        return root

    return write


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, bursts, board):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(script, "Watch", lambda notify: Watch(notify, board({})))
    Path("net.py").write_text(NETWORK)

    def run(*arguments):
        try:
            status = script.main(["--accelerator", "cpu", *arguments])
        except SystemExit as stop:
            status = stop.code
        return status, "".join(capsys.readouterr())

    return run


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    return result.exit_code, f"{result.output}{result.exception}"


def rows(path="my-board.csv", *columns):
    found = list(csv.DictReader(Path(path).read_text().splitlines()))
    return [tuple(row[column] for column in columns) for row in found] if columns else found


def test_it_is_python_3_6_and_imports_only_pytorch():
    tree = ast.parse(SOURCE.read_text(encoding="ascii"), feature_version=(3, 6))
    nodes = list(ast.walk(tree))
    imported = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    old = "argparse contextlib csv functools importlib.util inspect itertools math os pathlib re shlex statistics"
    assert imported <= {*old.split(), "subprocess", "sys", "time", "traceback", "typing", "torch"}
    subscripted = {ast.unparse(node.value) for node in nodes if isinstance(node, ast.Subscript)}
    assert not subscripted & {"list", "dict", "tuple", "set", "type"}
    annotations = [getattr(node, "annotation", None) or getattr(node, "returns", None) for node in nodes]
    assert not any("|" in ast.unparse(each) for each in annotations if each)
    keywords = {node.arg for node in nodes if isinstance(node, ast.keyword)}
    assert not keywords & {"strict", "capture_output", "text", "missing_ok", "set_to_none", "batch_first", "foreach"}


def test_the_written_script_runs_alone_and_overwrites_nothing(tmp_path):
    path = tmp_path / "new/time_board.py"
    assert command("calibrate", "--script", path)[0] == 0
    assert path.read_bytes() == SOURCE.read_bytes()
    assert "--force" in command("calibrate", "--script", path)[1]
    assert "hide" in command("calibrate", "--script", tmp_path / "csv.py")[1]
    (tmp_path / "net.py").write_text(NETWORK)
    arguments = [sys.executable, path, "--model", "net.py:make", *OWN, "--batch", "2", "--threads", "1"]
    printed = subprocess.check_output(arguments, cwd=tmp_path, text=True)
    assert printed.endswith("simfl fit my-board.csv\n")
    assert command("fit", tmp_path / "my-board.csv", "-o", tmp_path / "mine.yaml")[0] == 0


def test_released_networks_keep_their_names_and_sizes():
    """Stored tables name them. The counts are by hand, for 2 input channels or features and 3 classes."""

    def normed(kernel, *widths):
        pairs = zip((2, *widths), widths, strict=False)
        return sum(inputs * outputs * kernel**2 + 2 * outputs for inputs, outputs in pairs) + 3 * widths[-1] + 3

    sizes = {
        "dense_tiny": 48 + 2 * 272 + 51,
        "dense_deep": 72 + 11 * 600 + 75,
        "dense_medium": 768 + 257 * 128 + 387,
        "dense_wide": 3072 + 1025 * 1024 + 3075,
        "narrow_3x3": 19 * 8 + 73 * 16 + 145 * 24 + 75,
        "narrow_5x5": 51 * 8 + 201 * 12 + 147,
        "narrow_7x7": 99 * 4 + 197 * 20 + 243,
        "narrow_deep": normed(3, *[8] * 10),
        "medium_3x3": normed(3, *[24] * 4),
        "medium_5x5": 51 * 32 + 801 * 64 + 771,
        "wide_pooled": 19 * 48 + 433 * 96 + 865 * 192 + 579,
        "wide_strided": normed(3, 48, 96, 192),
        "wide_3x3": normed(3, 256, 384),
        "pointwise_narrow": normed(1, 96, 24, 96),
        "pointwise_wide": normed(1, 512, 128, 512),
        "depthwise_3x3": 3 * 18 + 9,
        "depthwise_5x5": 2 * 50 + 9,
        "depthwise_strided": 3 * 18 + 9,
        "attention": 2 * 16 + 9 * (24 + 8 + 32) + 33 * 8 + 27,
    }
    assert {case.model for case in script.suite()} == {f"suite:{name}" for name in sizes}
    for name, size in sizes.items():
        shape = (2,) if name.startswith("dense") else (2, 8) if name == "attention" else (2, 8, 8)
        assert sum(each.numel() for each in ModelSpec(f"{SOURCE}:{name}", shape, 3).build().parameters()) == size


@pytest.mark.parametrize("optimiser", OPTIMISERS)
@pytest.mark.parametrize(("batch_size", "trained_layers"), [(4, None), (4, 1), (1, None)])
def test_it_times_the_operators_that_the_clock_counts(optimiser, batch_size, trained_layers):
    case = Case("net", "net", script.medium_3x3, (2, 4, 4), 3, batch_size, optimiser, None, trained_layers)
    training = Training(case, CPU)
    with OperatorCounter(training.model) as counter:
        training.step()

    def tally(operators):
        return Counter((each.is_backward, *sorted(each.amounts.items())) for each in operators)

    assert tally(counter.operators) == tally(work_of(case).operators[1:])


@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_its_updates_are_those_of_pytorch(optimiser, monkeypatch):
    monkeypatch.setattr(Training, "RATE", 0.01)
    torch.manual_seed(0)
    training = Training(Case("net", "net", script.dense_tiny, (4,), 3, 5, optimiser), CPU)
    twin, shared = deepcopy(training.model), {"lr": 0.01, "weight_decay": optimiser.weight_decay}
    if optimiser.name == "adam":
        reference = torch.optim.Adam(twin.parameters(), **shared)
    else:
        reference = torch.optim.SGD(twin.parameters(), momentum=optimiser.momentum, **shared)
    for batch in (slice(5), slice(5, 10), slice(5)):
        training.step()
        reference.zero_grad()
        nn.functional.cross_entropy(twin(training._inputs[batch]), training._labels[batch]).backward()
        reference.step()
    torch.testing.assert_close(training.model.state_dict(), twin.state_dict())


class HeadFirst(nn.Module):
    """Its head is declared first, never called as a module, and followed by a norm."""

    def __init__(self, input_shape, classes):
        super().__init__()
        self.head, self.norm = nn.Conv2d(4, classes, 1), nn.LayerNorm(classes)
        self.body = nn.Sequential(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4), nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4))

    def forward(self, inputs):
        return self.norm(nn.functional.conv2d(self.body(inputs), self.head.weight, self.head.bias).mean((2, 3)))


@pytest.mark.parametrize("build", [MODELS["lenet5"], MODELS["resnet8"], HeadFirst])
@pytest.mark.parametrize("kept", [1, 2, 3])
def test_its_last_layers_are_simfls(build, kept):
    model, inputs = build((3, 32, 32), 10).eval(), torch.ones(2, 3, 32, 32)
    frozen = all_but_last(find_layers(model, inputs), kept)
    assert script.last_layers(model, inputs, kept) == dict(model.named_parameters()).keys() - frozen


def test_a_gpu_is_awaited_around_a_burst_and_not_inside_it(monkeypatch):
    """A made-up GPU: a launch takes 1/64 s, and its kernel 1/16 s once those before it are done."""
    gpu = SimpleNamespace(now_s=0.0, free_s=0.0)

    def launch():
        gpu.free_s, gpu.now_s = max(gpu.free_s, gpu.now_s) + 1 / 16, gpu.now_s + 1 / 64

    monkeypatch.setattr(script, "time", SimpleNamespace(perf_counter=lambda: gpu.now_s))
    monkeypatch.setattr(torch.cuda, "synchronize", lambda _: setattr(gpu, "now_s", max(gpu.now_s, gpu.free_s)))
    assert script.burst_s(launch, torch.device("cuda")) == 1 / 16


def test_calibrate_times_the_whole_suite_and_fits_it(monkeypatch, tmp_path, board):
    monkeypatch.setattr(script, "burst_s", lambda action, device: 0.5)
    monkeypatch.setattr(script, "ROUNDS", 1)
    monkeypatch.setattr(script, "Watch", lambda notify: Watch(notify, board({})))
    status, printed = command("calibrate", "-o", tmp_path / "mine.yaml")
    assert (status, f"the {len(script.suite())} timings" in printed) == (0, True)
    assert load_profile(str(tmp_path / "mine.yaml")).memory_gb_per_s == round(2 * 4 * 2**24 / 0.5 / 1e9, 2)


def test_a_row_holds_the_median_round_and_a_path_from_the_table(run):
    Path("out").mkdir()
    options = ["--rounds", "3", "--batch", "6", "--momentum", "0.9", "--name", "pi, left", "-o", "out/a b.csv"]
    status, printed = run("--model", "net.py:make", *OWN, *options)
    assert (status, printed.splitlines()[-1]) == (0, "  simfl fit 'out/a b.csv'")
    [row] = rows("out/a b.csv")
    expected = {"device": "pi, left", "model": "../net.py:make", "input": "4", "classes": "3", "batch": "6"}
    expected |= {"optimizer": "sgd", "momentum": "0.9", "processor": "cpu", "software": "torch-2", "loading": "memory"}
    assert row.items() >= (expected | {"seconds": "0.003", "head_only_seconds": "0.004", "rounds": "3"}).items()


def test_token_inputs_and_sparse_gradients(run):
    assert run("--model", "net.py:words", *OWN, "--vocabulary", "9", "--optimizer", "adam", "--batch", "1")[0] == 0
    assert rows("my-board.csv", "vocabulary", "optimizer") == [("9", "adam")]


def test_a_table_gains_rows_and_loses_them_only_by_force(run, monkeypatch):
    own = ["--model", "net.py:make", *OWN, "--batch"]
    run(*own, "2")
    run(*own, "4")
    assert "--device other" in run(*own, "2", "--name", "other", "-o", "my-board.csv")[1]
    before = rows()
    assert run(*own, "2", "8")[0] == 2
    with monkeypatch.context() as patch:
        patch.setattr(torch, "get_num_threads", lambda: 99)
        assert "with threads 1, not 99. Choose another --name or --out, or replace 2 of" in run(*own, "8")[1]
    assert rows() == before
    run(*own, "2", "--force")
    kept = [("my-board", "4", "0.003"), ("other", "2", "0.005"), ("my-board", "2", "0.007")]
    assert rows("my-board.csv", "device", "batch", "seconds") == kept
    assert run(*own, "2", "--force", "-o", "net.py")[0] == 2
    assert Path("net.py").read_text() == NETWORK


def test_an_interrupt_keeps_what_was_timed(run, monkeypatch):
    def times_s():
        yield from (1.0, 0.5, 3.0)
        raise KeyboardInterrupt

    monkeypatch.setattr(script, "burst_s", lambda *_, times_s=times_s(): next(times_s))  # noqa: B008
    status, printed = run("--model", "net.py:make", *OWN, "--batch", "2", "--rounds", "5")
    assert (status, "simfl fit" in printed) == (130, True)
    assert rows("my-board.csv", "seconds", "head_only_seconds", "rounds") == [("2", "0.5", "2")]


def test_a_batch_that_does_not_fit_is_skipped(run):
    assert "nothing to write" in run("--model", "net.py:greedy", *OWN, "--batch", "16")[1]
    assert not Path("my-board.csv").exists()
    status, printed = run("--model", "net.py:greedy", *OWN, "--batch", "16", "4")
    assert (status, "Skipping net.py:greedy at batch 16: it does not fit" in printed) == (0, True)
    assert rows("my-board.csv", "batch") == [("4",)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "net.py:wrong", *OWN], "must map 2 samples to (2, 3) scores, not (2, 7)"),
        (["--model", "net.py:broken", *OWN], "net.py, line 23"),
        (["--model", "net.py:absent", *OWN], "no function 'absent'"),
        (["--model", "absent.py:make", *OWN], "there is no file"),
        (["--model", "lenet5", *OWN], "like network.py:make"),
        (["--model", "net.py:make"], "needs --input"),
        (["--model", "net.py:make", *OWN, "--optimizer", "adam", "--momentum", "0.9"], "is for sgd"),
        (["--model", "net.py:make", *OWN, "--momentum", "nan"], "from 0 to below 1"),
        (["--batch", "4"], "--batch needs --model"),
        (["--input", "3*32"], "not a shape"),
        (["--name", "=1+1"], "start with a letter"),
        (["-o", "absent/table.csv"], "cannot write into"),
    ],
)
def test_bad_input_is_explained(run, arguments, message):
    status, printed = run(*arguments)
    assert (status, message in printed) == (2, True)


ZONE, CLOCK = "sys/class/thermal/thermal_zone0/", "sys/devices/system/cpu/cpufreq/policy0/"
HEALTHY = {
    "bin/vcgencmd": "throttled=0x0",
    "bin/nvpmodel": "NV Power Mode: MAXN\n0",
    "proc/loadavg": "0.90 0.50 0.10 1/200 999",
    "proc/stat": "cpu  100 0 100 5000 10 0 0 0 0 0",
    "proc/vmstat": "pswpin 5",
    ZONE + "temp": 55000,
    ZONE + "type": "cpu-thermal",
    CLOCK + "scaling_cur_freq": 1500000,
    CLOCK + "cpuinfo_max_freq": 1500000,
}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, None),
        ({"bin/vcgencmd": "VCHI initialization failed", ZONE + "temp": "", CLOCK + "cpuinfo_max_freq": "?"}, None),
        ({"bin/vcgencmd": "throttled=0x50005"}, "under-voltage and throttling now"),
        ({"sys/devices/platform/soc/soc:firmware/get_throttled": "80000"}, "temperature limit since boot"),
        ({ZONE + "temp": 83200}, "at 83 C"),
        ({ZONE + "temp": 100000, ZONE + "type": "PMIC-Die"}, None),
        ({CLOCK + "scaling_cur_freq": 600000}, "40% of its top clock"),
        ({"proc/loadavg": "999.0 1 1"}, "load average is 999.0"),
        ({"proc/vmstat": "pswpin 90000"}, "swapping"),
    ],
)
def test_a_troubled_board_is_warned_of_once(board, files, message):
    warnings = []
    watch = Watch(warnings.append, board(HEALTHY))
    board(files)
    for _ in range(2):
        watch.after_burst()
        watch.after_round({})
    assert [message in warning for warning in warnings] == ([True] if message else [])


def test_a_jetsons_power_mode_is_named(board):
    root = board({"bin/nvpmodel": "NVPM WARN: fan mode is not set!\nNV Power Mode: 5W\n1"})
    assert "power mode is 5W" in Watch(print, root).warnings["power mode"]


@pytest.mark.parametrize(("busy_s", "expected"), [(41, []), (55, ["other programs kept 1.5 cores busy. Stop them."])])
def test_its_own_cpu_time_is_not_taken_for_another_programs(board, monkeypatch, busy_s, expected):
    monkeypatch.setattr(script, "time", SimpleNamespace(monotonic=[10, 0].pop, process_time=[40, 0].pop))
    watch = Watch(print, board({"proc/stat": "cpu  0 0 0 0 0 0 0 0 0 0"}))
    board({"proc/stat": f"cpu  {busy_s * os.sysconf('SC_CLK_TCK')} 0 0 9000 9000 0 0 0 0 0"})
    watch.after_round({})
    assert list(watch.warnings.values()) == expected


def test_scattered_times_are_warned_of_and_noted_in_the_table(run):
    printed = run("--model", "net.py:make", *OWN, "--batch", "2", "--rounds", "3")[1]
    assert f"scatter by {(2 / 3 + 2 / 4) / 2:.0%}" in printed  # Of 1, 3 and 5 ms, and of 2, 4 and 6.
    assert rows("my-board.csv", "warnings") == [("scatter",)]
