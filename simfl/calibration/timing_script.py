"""Time training steps on this board, and write the table that `simfl fit` makes a profile from.

It needs Python 3.6 and PyTorch 1.6, or later ones, and nothing else. With no arguments it times
a suite of small networks. With --model it times yours. Keep the board idle meanwhile.
"""

# simfl copies this file as it is and times with it too, so it stays one file, in ASCII and in Python 3.6.

import argparse
import contextlib
import csv
import importlib.util
import inspect
import itertools
import math
import os
import re
import shlex
import statistics
import subprocess
import sys
import time
import traceback
from functools import partial
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Sequence, Set, Tuple

import torch
from torch import Tensor, nn

Shape = Tuple[int, ...]
Builder = Callable[[Shape, int], nn.Module]
Notify = Callable[[str], None]
Row = Dict[str, str]

ROUNDS = 5
BURST_S = {"cpu": 0.06, "cuda": 0.3}  # A Jetson takes a while to raise its GPU's clock.


class UsageError(Exception):
    """A fault that the user can mend."""


class Optimiser(NamedTuple):
    name: str = "sgd"
    momentum: float = 0.0
    weight_decay: float = 0.0


class Case(NamedTuple):
    """One training step to time."""

    model: str
    family: str
    build: Builder
    input_shape: Shape
    classes: int
    batch_size: int
    optimiser: Optimiser = Optimiser()
    vocabulary_size: Optional[int] = None
    trained_layers: Optional[int] = None  # How many of the last layers train; None is all.

    def __str__(self) -> str:
        return f"{self.model} at batch {self.batch_size}" + (" (partly frozen)" if self.trained_layers else "")


Times = Dict[Case, List[float]]  # Seconds for one step, in each round.


# The suite.


def _dense(input_shape: Shape, classes: int, widths: List[int]) -> nn.Module:
    layers = [layer for pair in zip([input_shape[0], *widths], widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers, nn.Linear(widths[-1], classes))


def _pooled(input_shape: Shape, classes: int, widths: List[int], kernel: int) -> nn.Module:
    layers: List[nn.Module] = []
    for inputs, outputs in zip([input_shape[0], *widths], widths):
        layers += [nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2), nn.ReLU(), nn.MaxPool2d(2)]
    height, width = (side // 2 ** len(widths) for side in input_shape[1:])
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(widths[-1] * height * width, classes))


def _normed(input_shape: Shape, classes: int, widths: List[int], kernel: int, stride: int = 1) -> nn.Module:
    layers: List[nn.Module] = []
    for inputs, outputs in zip([input_shape[0], *widths], widths):
        convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]
    return _with_head(layers, widths[-1], classes)


def _depthwise(input_shape: Shape, classes: int, strides: List[int], kernel: int) -> nn.Module:
    width = input_shape[0]
    layers: List[nn.Module] = []
    for stride in strides:
        layers += [nn.Conv2d(width, width, kernel, stride, kernel // 2, groups=width, bias=False), nn.ReLU6()]
    return _with_head(layers, width, classes)


def _with_head(layers: List[nn.Module], width: int, classes: int) -> nn.Module:
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes))


class _Attention(nn.Module):
    """A transformer block, written out because PyTorch's own runs other operators in each release."""

    def __init__(self, input_shape: Shape, classes: int) -> None:
        super().__init__()
        width = input_shape[1]
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.head = nn.Linear(width, classes)

    def forward(self, tokens: Tensor) -> Any:
        heads = self.project(tokens).reshape(*tokens.shape[:2], 3, 4, -1).permute(2, 0, 3, 1, 4)
        queries, keys, values = heads.unbind(0)
        weights = (queries @ keys.transpose(2, 3) / math.sqrt(keys.shape[3])).softmax(3)
        tokens = tokens + self.merge((weights @ values).transpose(1, 2).flatten(2))
        return self.head((tokens + self.mlp(tokens)).mean(1))


# Tables name these networks as suite:NAME and simfl builds them again to count their operators,
# so a released one must keep its name and its layers. Add another instead.
dense_tiny = partial(_dense, widths=[16, 16, 16])
dense_deep = partial(_dense, widths=[24] * 12)
dense_medium = partial(_dense, widths=[256, 128])
dense_wide = partial(_dense, widths=[1024, 1024])
narrow_3x3 = partial(_pooled, widths=[8, 16, 24], kernel=3)
narrow_5x5 = partial(_pooled, widths=[8, 12], kernel=5)
narrow_7x7 = partial(_pooled, widths=[4, 20], kernel=7)
narrow_deep = partial(_normed, widths=[8] * 10, kernel=3)
medium_3x3 = partial(_normed, widths=[24] * 4, kernel=3)
medium_5x5 = partial(_pooled, widths=[32, 64], kernel=5)
wide_pooled = partial(_pooled, widths=[48, 96, 192], kernel=3)
wide_strided = partial(_normed, widths=[48, 96, 192], kernel=3, stride=2)
wide_3x3 = partial(_normed, widths=[256, 384], kernel=3)
pointwise_narrow = partial(_normed, widths=[96, 24, 96], kernel=1)
pointwise_wide = partial(_normed, widths=[512, 128, 512], kernel=1)
depthwise_3x3 = partial(_depthwise, strides=[1, 1, 1], kernel=3)
depthwise_5x5 = partial(_depthwise, strides=[1, 1], kernel=5)
depthwise_strided = partial(_depthwise, strides=[2, 1, 2], kernel=3)
attention = _Attention


def suite(is_gpu: bool = False) -> List[Case]:
    """Each family leans on other terms of the cost model. Training only the head tells the two passes apart."""
    sgd, adam = Optimiser(), Optimiser("adam")
    momentum, decay = Optimiser(momentum=0.9), Optimiser(momentum=0.9, weight_decay=5e-4)
    # The last entry is the optimiser at the small batch, where its share of the step is largest.
    networks: List[Tuple[str, str, Shape, int, Optimiser]] = [
        ("dense", "dense_tiny", (32,), 8, sgd),
        ("dense", "dense_deep", (24,), 16, adam),
        ("dense", "dense_medium", (600,), 64, momentum),
        ("dense", "dense_wide", (1024,), 128, adam),
        ("narrow", "narrow_3x3", (2, 48, 48), 32, sgd),
        ("narrow", "narrow_5x5", (1, 24, 24), 48, momentum),
        ("narrow", "narrow_7x7", (3, 32, 32), 24, sgd),
        ("narrow", "narrow_deep", (8, 6, 6), 8, decay),
        ("wide", "medium_3x3", (3, 28, 28), 24, sgd),
        ("wide", "medium_5x5", (3, 24, 24), 24, adam),
        ("wide", "wide_pooled", (3, 24, 24), 16, sgd),
        ("wide", "wide_strided", (3, 64, 64), 16, sgd),
        # The same filters on ever smaller maps: their traffic stays while the arithmetic shrinks.
        ("tiny-maps", "wide_3x3", (128, 4, 4), 24, decay),
        ("tiny-maps", "wide_3x3", (128, 2, 2), 24, sgd),
        ("tiny-maps", "wide_3x3", (128, 1, 1), 24, sgd),
        ("tiny-maps", "pointwise_wide", (128, 2, 2), 32, sgd),
        ("pointwise", "pointwise_narrow", (16, 28, 28), 16, sgd),
        ("pointwise", "pointwise_wide", (128, 6, 6), 16, momentum),
        # From few groups with much to do each, to many with next to nothing.
        ("depthwise", "depthwise_3x3", (32, 32, 32), 16, sgd),
        ("depthwise", "depthwise_strided", (96, 16, 16), 16, sgd),
        ("depthwise", "depthwise_5x5", (192, 6, 6), 16, sgd),
        ("depthwise", "depthwise_3x3", (384, 2, 2), 16, sgd),
        ("attention", "attention", (48, 128), 16, adam),
    ]
    cases = []
    for family, name, shape, batch_size, optimiser in networks:
        case = Case("suite:" + name, family, globals()[name], shape, 10, batch_size)
        cases += [case, case._replace(trained_layers=1), case._replace(batch_size=batch_size // 4, optimiser=optimiser)]
        if is_gpu:  # Or launches would hide every kernel of a fast one.
            cases.append(case._replace(batch_size=8 * batch_size))
    return cases


# The step, and its timing.


class Training:
    """Runs the operators that simfl counts. Those of torch.optim differ between releases, so it is not used."""

    RATE = 1e-6  # The weights hardly move, so they neither overflow nor shrink to slow denormal numbers.

    def __init__(self, case: Case, device: torch.device) -> None:
        self._optimiser, self._device = case.optimiser, device
        self.model = build_model(case)
        if case.trained_layers:
            trained = last_layers(self.model, _random_inputs(case, 2), case.trained_layers)
            for name, parameter in self.model.named_parameters():
                parameter.requires_grad_(name in trained)
        self.model.to(device).train()
        for layer in self.model.modules():
            if case.batch_size == 1 and isinstance(layer, nn.modules.batchnorm._BatchNorm):
                layer.eval()  # As in simfl: one sample has no batch statistics.
        self._parameters = [each for each in self.model.parameters() if each.requires_grad]
        self._states = [self._zero_state(each) for each in self._parameters]
        self._inputs = _random_inputs(case, 2 * case.batch_size)
        self._labels = torch.randint(case.classes, (2 * case.batch_size,))
        self._batches = itertools.cycle([slice(case.batch_size), slice(case.batch_size, None)])

    def step(self) -> None:
        batch = next(self._batches)
        inputs, labels = self._inputs[batch].to(self._device), self._labels[batch].to(self._device)
        scores = self.model(inputs)
        nn.functional.cross_entropy(scores if scores.dim() > 1 else scores[None], labels).backward()
        with torch.no_grad():
            for parameter, state in zip(self._parameters, self._states):
                if parameter.grad is not None:
                    self._update(parameter, parameter.grad, state)
        for parameter in self._parameters:
            parameter.grad = None

    def _zero_state(self, parameter: Tensor) -> List[Tensor]:
        if self._optimiser.name == "adam":
            return [torch.zeros_like(parameter), torch.zeros_like(parameter), torch.zeros(())]
        return [torch.zeros_like(parameter)] if self._optimiser.momentum else []

    def _update(self, parameter: Tensor, gradient: Tensor, state: List[Tensor]) -> None:
        name, momentum, weight_decay = self._optimiser
        if gradient.is_sparse and (state or weight_decay):
            gradient = gradient.to_dense()
        if weight_decay:
            gradient = gradient.add(parameter, alpha=weight_decay)
        if name == "adam":
            mean, square, steps = state
            count = steps.add_(1).item()
            mean.lerp_(gradient, 0.1)
            square.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
            scale = (square.sqrt() / math.sqrt(1 - 0.999**count)).add_(1e-8)
            parameter.addcdiv_(mean, scale, value=-self.RATE / (1 - 0.9**count))
        else:
            parameter.add_(state[0].mul_(momentum).add_(gradient) if momentum else gradient, alpha=-self.RATE)


def _random_inputs(case: Case, count: int) -> Tensor:
    shape = (count, *case.input_shape)
    if case.vocabulary_size:  # A model may take the first two for padding.
        return torch.randint(min(2, case.vocabulary_size - 1), case.vocabulary_size, shape)
    return torch.randn(shape)


def build_model(case: Case) -> nn.Module:
    takes_vocabulary = case.vocabulary_size and "vocabulary_size" in inspect.signature(case.build).parameters
    options = {"vocabulary_size": case.vocabulary_size} if takes_vocabulary else {}
    model = case.build(case.input_shape, case.classes, **options)
    if not isinstance(model, nn.Module):
        raise UsageError(f"{case.model} returned {type(model).__name__}, not an nn.Module.")
    model.cpu().eval()
    with torch.no_grad():
        scores = model(_random_inputs(case, 2))
    found = tuple(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
    if found != (2, case.classes):
        raise UsageError(f"{case.model} must map 2 samples to (2, {case.classes}) scores, not {found}.")
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise UsageError(f"{case.model} has no parameter to train. Make its layers inside the function.")
    return model


def last_layers(model: nn.Module, inputs: Tensor, count: int) -> Set[str]:
    """The names of their parameters. A layer is a conv or dense weight, with the biases and norms that follow it."""
    parameters = {name: each for name, each in model.named_parameters() if each.requires_grad}
    arrivals: List[str] = []  # Gradients arrive in the reverse of the order of use.
    hooks = [each.register_hook(lambda _, name=name: arrivals.append(name)) for name, each in parameters.items()]
    model(inputs).sum().backward()  # Under autograd.grad, PyTorch 1.6 would not call the hooks.
    for hook, parameter in zip(hooks, parameters.values()):
        hook.remove()
        parameter.grad = None
    owner = partial(re.sub, r"(parametrizations\.)?(weight|bias)(_g|_v|_orig|\.original\d*)?$", "")
    weights = [name for name in arrivals if parameters[name].dim() > 1 and re.search(r"weight\w*(\.orig\w+)?$", name)]
    layers = list(dict.fromkeys(map(owner, weights)))
    if len(layers) <= count:
        return set(parameters)
    stop = max(place for place, name in enumerate(arrivals) if owner(name) == layers[count - 1])
    return set(arrivals[: stop + 1])


def burst_s(action: Callable[[], object], device: torch.device) -> float:
    """The mean time of an action. A GPU is awaited only around the burst, so that launches overlap its kernels."""

    def now_s() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter()

    def mean_s(least_s: float) -> float:
        started_s, count = now_s(), 0
        while not count or time.perf_counter() - started_s < least_s:
            action()
            count += 1
        return (now_s() - started_s) / count

    if mean_s(0) < 1:  # The first call sets up kernels, and the next ones still grow the heap, which slow ones dwarf.
        mean_s(BURST_S[device.type] / 3)
    return mean_s(BURST_S[device.type])


def time_cases(
    cases: Sequence[Case], device: torch.device, rounds: int, watch: "Watch", notify: Notify
) -> Iterator[Times]:
    """Yield all times so far after each burst. A case has one in each round, so a passing disturbance spoils few."""
    times: Times = {}
    remaining, round_s = list(cases), 0.0
    for number in range(rounds):
        left = f", about {math.ceil(round_s * (rounds - number) / 60)} min to go" if number else ""
        notify(f"Timing {len(remaining)} steps, round {number + 1} of {rounds}{left}")
        started_s = time.perf_counter()
        for case in list(remaining):
            seconds = _time_case(case, device)
            if device.type == "cuda":
                torch.cuda.empty_cache()  # A Jetson's GPU shares the board's memory.
            if seconds is None:
                notify(f"Skipping {case}: it does not fit in memory.")
                remaining.remove(case)
                continue
            watch.after_burst()
            times.setdefault(case, []).append(seconds)
            yield times
        round_s = time.perf_counter() - started_s
        watch.after_round(times)


def _time_case(case: Case, device: torch.device) -> Optional[float]:
    """None if memory runs out. The model is built anew each time, so that only one is ever in memory."""
    try:
        torch.manual_seed(0)
        return burst_s(Training(case, device).step, device)
    except UsageError:
        raise
    except Exception as error:
        if isinstance(error, MemoryError) or re.search("out of memory|allocate memory|ALLOC_FAILED", str(error)):
            return None
        raise UsageError(f"{case} fails on inputs of shape {case.input_shape}: {_describe(error)}") from error


def _describe(error: BaseException) -> str:
    """With the last line of the user's own code that it passed."""
    frames = traceback.extract_tb(error.__traceback__)
    foreign = (__file__, str(Path(torch.__file__).parent), str(Path(os.__file__).parent), "<")
    places = [f" ({each.filename}, line {each.lineno})" for each in frames if not each.filename.startswith(foreign)]
    return f"{type(error).__name__}: {error}" + "".join(places[-1:])


# The board's state.


class Watch:
    """Warns, once of each kind, when the board is busy or throttled. What a system does not report is passed over."""

    _PI_FLAGS = ("under-voltage", "a capped clock", "throttling", "its soft temperature limit")
    _HOT_C = 80  # Where a Pi starts to throttle.

    def __init__(self, notify: Notify, root: Path = Path("/")) -> None:
        self.warnings: Dict[str, str] = {}
        self._notify, self._root = notify, root
        self._clock_shares: List[float] = []
        self._counters = self._read_counters()
        self._check_pi_flags()
        mode = re.search(r"Power Mode: *(\S+)", _output_of("nvpmodel", "-q"))
        if mode and not mode.group(1).startswith("MAXN"):
            self._warn("power mode", f"the Jetson's power mode is {mode.group(1)}. The times hold for that mode alone.")

    def after_burst(self) -> None:
        """Heat and clocks fall as soon as the work stops."""
        for zone in self._root.glob("sys/class/thermal/thermal_zone*"):
            degrees_c = _number_in(zone / "temp") / 1000
            if degrees_c >= self._HOT_C and "PMIC" not in _text_of(zone / "type"):  # A Jetson's always reads 100.
                self._warn("hot", f"the board is at {degrees_c:.0f} C, and may be throttling. Cool it.")
        clocks = [
            (_number_in(each / "scaling_cur_freq"), _number_in(each / "cpuinfo_max_freq"))
            for each in self._root.glob("sys/devices/system/cpu/cpufreq/policy*")
        ]
        shares = [now_khz / most_khz for now_khz, most_khz in clocks if now_khz and most_khz]
        if shares:
            self._clock_shares.append(max(shares))  # Cores with nothing to do may rest.

    def after_round(self, times: Times) -> None:
        self._check_pi_flags()
        self._check_other_work()
        share = statistics.median(self._clock_shares or [1])
        self._clock_shares = []
        if share < 0.9:
            self._warn("slow clock", f"the CPU ran at {share:.0%} of its top clock. Check its governor and its limits.")
        spreads = [statistics.stdev(each) / statistics.mean(each) for each in times.values() if len(each) >= 3]
        scatter = statistics.median(spreads or [0])
        if scatter > 0.1:
            self._warn("scatter", f"times scatter by {scatter:.0%} between rounds. The board may be busy, or heating.")

    def _check_other_work(self) -> None:
        before, self._counters = self._counters, self._read_counters()
        wall_s, others_s, swapped_pages = (now - then for now, then in zip(self._counters, before))
        if others_s > 0.25 * max(wall_s, 1):  # A shorter time has too few ticks to judge by.
            self._warn("busy", f"other programs kept {others_s / wall_s:.1f} cores busy. Stop them.")
        load = _number_in(self._root / "proc/loadavg")
        if load > torch.get_num_threads() + 1:
            self._warn("load", f"the load average is {load:.1f}, more than this timing explains. Stop other programs.")
        if swapped_pages > 1000:
            self._warn("swapping", "the board is swapping. Free some memory, or time a smaller batch.")

    def _read_counters(self) -> Tuple[float, float, float]:
        """The time, the CPU time of all other processes, and the pages read back from swap."""
        ticks = [int(each) for each in _text_of(self._root / "proc/stat").split()[1:9]]
        # The fourth and the fifth are idle time.
        others_s = (sum(ticks[:3]) + sum(ticks[5:])) / os.sysconf("SC_CLK_TCK") - time.process_time() if ticks else 0
        swapped = re.search(r"pswpin (\d+)", _text_of(self._root / "proc/vmstat"))
        return time.monotonic(), others_s, int(swapped.group(1)) if swapped else 0

    def _check_pi_flags(self) -> None:
        """The firmware's lowest bits tell of now, and those from 16 up of any time since the boot."""
        files = self._root.glob("sys/devices/platform/soc*/*firmware/get_throttled")
        written = "".join(map(_text_of, files)) or _output_of("vcgencmd", "get_throttled")
        found = re.fullmatch(r"(?:throttled=)?(?:0x)?([0-9a-f]+)", written)
        flags = int(found.group(1), 16) if found else 0
        earlier = flags >> 16 & ~flags
        for kind, bits, when in [("throttled", flags, "now"), ("throttled earlier", earlier, "since boot")]:
            causes = " and ".join(cause for bit, cause in enumerate(self._PI_FLAGS) if bits >> bit & 1)
            if causes:
                self._warn(kind, f"the Pi reports {causes} {when}. Check its power supply and its cooling.")

    def _warn(self, kind: str, message: str) -> None:
        if kind not in self.warnings:
            self.warnings[kind] = message
            self._notify("Warning: " + message)


def _text_of(path: Path) -> str:
    try:
        return path.read_bytes().decode(errors="replace").strip()
    except (OSError, AttributeError):  # A sensor that is asleep has nothing to read.
        return ""


def _number_in(path: Path) -> float:
    found = re.match(r"\d+(\.\d+)?", _text_of(path))
    return float(found.group()) if found else 0.0


def _output_of(*command: str) -> str:
    try:
        output = subprocess.check_output(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return ""
    return output.decode(errors="replace").strip()


def memory_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


# The table.


class Table:
    """A CSV file that gains rows, and loses none unless forced."""

    _SETUP = ("processor", "software", "loading", "threads", "torch")
    _STEP = ("model", "family", "input", "classes", "vocabulary", "batch", "optimizer", "momentum", "weight_decay")
    COLUMNS = ("device", *_STEP, "seconds", "head_only_seconds", *_SETUP, "memory", "rounds", "warnings")

    def __init__(self, path: Path, name: str, device: torch.device) -> None:
        self.path = path
        self._board = {
            "device": name,
            "processor": "gpu" if device.type == "cuda" else "cpu",
            "software": "torch-1" if torch.__version__.startswith("1.") else "torch-2",
            "loading": "memory",
            "threads": str(torch.get_num_threads()),
            "torch": str(torch.__version__),
            "memory": f"{memory_bytes(device) // 2**20} MiB",
        }
        self._earlier = self._read() if path.exists() else []
        self.has_other_boards = any(row["device"] != name for row in self._earlier)

    def check_room_for(self, cases: Sequence[Case]) -> None:
        clashes = self._clashes(cases)
        if not clashes:
            return
        row = clashes[0]
        changes = [f"{key} {row[key]}, not {self._board[key]}" for key in self._SETUP if row[key] != self._board[key]]
        found = "with " + changes[0] if changes else f"on {row['model']} at batch {row['batch']}"
        remedy = f"Choose another --name or --out, or replace {len(clashes)} of its rows with --force."
        raise UsageError(f"{self.path} already times {row['device']} {found}. {remedy}")

    def write(self, times: Times, warnings: Sequence[str]) -> None:
        cases = [case for case in times if not case.trained_layers]
        if not cases:
            return
        replaced = self._clashes(cases)
        rows = [row for row in self._earlier if row not in replaced]
        for case in cases:
            row = dict(self._board, rounds=str(len(times[case])), warnings="; ".join(warnings), **self._cells(case))
            for column, each in [("seconds", case), ("head_only_seconds", case._replace(trained_layers=1))]:
                row[column] = f"{statistics.median(times[each]):.5g}" if each in times else ""
            rows.append(row)
        scratch = self.path.with_name(f".{self.path.name}.part")  # So that a kill never leaves half a table.
        with scratch.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file:
            writer = csv.DictWriter(file, self.COLUMNS, lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(self.path)

    def _read(self) -> List[Row]:
        with self.path.open(newline="", encoding="utf-8-sig", errors="surrogateescape") as file:
            lines = csv.reader(file)
            rows = []
            with contextlib.suppress(csv.Error):
                if tuple(next(lines, self.COLUMNS)) == self.COLUMNS:
                    for cells in filter(None, lines):
                        if len(cells) != len(self.COLUMNS):
                            raise UsageError(f"{self.path}, line {lines.line_num}: expected one cell for each column.")
                        rows.append(dict(zip(self.COLUMNS, cells)))
                    return rows
        raise UsageError(f"{self.path} exists, and does not have this script's columns. Choose another with --out.")

    def _clashes(self, cases: Sequence[Case]) -> List[Row]:
        """This board's earlier rows of the same steps, or of another setup, which one profile must not mix in."""
        steps = [self._cells(case) for case in cases]
        own = [row for row in self._earlier if row["device"].lower() == self._board["device"].lower()]
        return [
            row
            for row in own
            if any(row[column] != self._board[column] for column in self._SETUP)
            or {column: row[column] for column in self._STEP} in steps
        ]

    def _cells(self, case: Case) -> Row:
        shape = "x".join(map(str, case.input_shape))
        cells = (case.model, case.family, shape, case.classes, case.vocabulary_size or "", case.batch_size)
        return dict(zip(self._STEP, map(str, cells + case.optimiser)))


# The command.


def main(arguments: Optional[Sequence[str]] = None) -> int:
    try:
        return _run(_parse(arguments))
    except (UsageError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2


def _run(options: argparse.Namespace) -> int:
    notify = partial(print, flush=True)
    device = _choose_device(options.accelerator, notify)
    if options.threads:
        torch.set_num_threads(options.threads)
    path = Path(options.out or re.sub(r"[^\w.-]+", "-", options.name) + ".csv").expanduser()
    if not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
        raise UsageError(f"cannot write into the folder {path.parent}. Choose another with --out.")
    table = Table(path, options.name, device)
    cases = _user_cases(options, path) if options.model else suite(device.type == "cuda")
    if not options.force:
        table.check_room_for(cases)
    notify(f"{options.name}: {device.type}, torch {torch.__version__}, {torch.get_num_threads()} threads")
    watch, is_stopped = Watch(notify), False
    times: Times = {}
    try:
        for times in time_cases(cases, device, options.rounds, watch, notify):
            table.write(times, list(watch.warnings))  # Linux may kill a process that outgrows the memory.
    except KeyboardInterrupt:
        is_stopped = True
        notify(f"\nStopped early, with {len(times)} of {len(cases)} steps timed at least once.")
        watch.after_round(times)
    if all(case.trained_layers for case in times):
        raise UsageError("no whole step was timed, so there is nothing to write.")
    table.write(times, list(watch.warnings))
    notify(f"Wrote {path}." + (f" Mind the warnings above: {', '.join(watch.warnings)}." if watch.warnings else ""))
    if options.model:
        notify(f"The table names {cases[0].model} by its path from the table, so copy that file along with it.")
    choice = f" --device {shlex.quote(options.name)}" if table.has_other_boards else ""
    notify(f"Next, where simfl is installed:\n  simfl fit {shlex.quote(str(path))}{choice}")
    return 130 if is_stopped else 0


def _choose_device(accelerator: Optional[str], notify: Notify) -> torch.device:
    if accelerator == "cuda" and not torch.cuda.is_available():
        raise UsageError("PyTorch finds no CUDA device here. Use --accelerator cpu.")
    if accelerator is None and torch.cuda.is_available():
        notify("Timing the GPU. For the CPU, add --accelerator cpu.")
        accelerator = "cuda"
    return torch.device(accelerator or "cpu")


def _user_cases(options: argparse.Namespace, table: Path) -> List[Case]:
    written, _, function = options.model.rpartition(":")
    if not written.endswith(".py"):
        raise UsageError(f"--model is {options.model!r}. Write it like network.py:make.")
    file = Path(written).expanduser().absolute()
    name = f"{os.path.relpath(file.parent.resolve() / file.name, table.parent.resolve())}:{function}"
    optimiser = Optimiser(options.optimizer or "sgd", options.momentum or 0.0, options.weight_decay or 0.0)
    case = Case(name, name, _load(file, function), options.input, options.classes, 0, optimiser, options.vocabulary)
    batch_sizes = sorted(set(options.batch or [8, 32]))  # The largest is the likeliest to end the process.
    return [case._replace(batch_size=size, trained_layers=layers) for size in batch_sizes for layers in (None, 1)]


def _load(file: Path, function: str) -> Any:
    if not file.is_file():
        raise UsageError(f"there is no file {file}.")
    sys.path.insert(0, str(file.parent))  # It may import the modules beside it.
    spec: Any = importlib.util.spec_from_file_location("timed_model", str(file))
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise UsageError(f"{file} failed to load: {_describe(error)}") from error
    if not callable(getattr(module, function, None)):
        raise UsageError(f"{file} has no function {function!r}.")
    return getattr(module, function)


def _parse(arguments: Optional[Sequence[str]]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--name", default="my-board", help="what to call this board (my-board)")
    add("--out", "-o", metavar="FILE.csv", help="the table, which is added to if it exists (NAME.csv)")
    add("--force", action="store_true", help="replace this board's rows that clash with the new ones")
    add("--accelerator", choices=["cpu", "cuda"], help="where PyTorch computes (cuda if there is a GPU)")
    add("--threads", type=_count, help="PyTorch's threads (all)")
    add("--rounds", type=_count, default=ROUNDS, help=f"how often each step is timed ({ROUNDS})")
    add = parser.add_argument_group("your own model, in place of the suite").add_argument
    add("--model", metavar="FILE.py:FUNCTION", help="FUNCTION(input_shape, classes) returns an nn.Module")
    details = [
        add("--input", type=_shape, metavar="SHAPE", help="of one sample, like 3x32x32"),
        add("--classes", type=_count),
        add("--batch", type=_count, nargs="+", metavar="SIZE", help="one or more batch sizes (8 32)"),
        add("--optimizer", choices=["sgd", "adam"], help="(sgd)"),
        add("--momentum", type=_share, help="of sgd (0)"),
        add("--weight-decay", type=_share, help="(0)"),
        add("--vocabulary", type=_count, metavar="SIZE", help="the inputs are token numbers below this"),
    ]
    options = parser.parse_args(arguments)
    given = [each.option_strings[0] for each in details if getattr(options, each.dest) is not None]
    if given and not options.model:
        parser.error(f"{given[0]} needs --model. The suite has its own settings.")
    if options.model and not (options.input and options.classes):
        parser.error("--model needs --input and --classes.")
    if options.optimizer == "adam" and options.momentum:
        parser.error("--momentum is for sgd. Adam has its own.")
    if not re.fullmatch(r"\w(.*\S)?", options.name):
        parser.error("--name must start with a letter or a digit, and not end with a space.")
    return options


def _count(written: str) -> int:
    if not re.fullmatch(r"[1-9]\d*", written):
        raise argparse.ArgumentTypeError(f"{written!r} is not a whole number above 0.")
    return int(written)


def _share(written: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(written) < 1:
            return float(written)
    raise argparse.ArgumentTypeError(f"{written!r} is not a number from 0 to below 1.")


def _shape(written: str) -> Shape:
    if not re.fullmatch(r"[1-9]\d*(x[1-9]\d*)*", written.lower()):
        raise argparse.ArgumentTypeError(f"{written!r} is not a shape. Write it like 3x224x224, or 20 for a table.")
    return tuple(map(int, written.lower().split("x")))


if __name__ == "__main__":
    sys.exit(main())
