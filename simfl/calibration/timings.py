"""Measured step times, from a table or from this machine, and the profiles that follow from them."""

import math
import platform
import re
from collections.abc import Callable, Collection
from functools import cache, lru_cache
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, get_args

import torch

from simfl.calibration import timing_script
from simfl.calibration.fit import Fit
from simfl.calibration.prior import WINOGRAD_SAVING
from simfl.calibration.steps import ModelCounts, Part, Timing, named_optimiser, parse_shape
from simfl.devices.counts import LAUNCH_TERMS, LOADINGS, Operator, OperatorCounts
from simfl.devices.pricing import usual_loading
from simfl.devices.profiles import DataSheet, Profile, load_profile, with_assumptions
from simfl.errors import InputError, unknown_name
from simfl.models.seeding import seeded_globals
from simfl.models.zoo import ModelSpec
from simfl.reading.delimited import Row, require_table
from simfl.reading.text import read_text
from simfl.scenario.fleet import Software
from simfl.scenario.settings import plain_name
from simfl.scenario.units import SIZE
from simfl.training.steps import Optimiser
from simfl.usercode import split_reference

_COLUMNS = ("device", "model", "input", "batch", "seconds")
_OPTIONAL_COLUMNS = (
    *("classes", "vocabulary", "optimizer", "weight_decay", "head_only_seconds", "forward_seconds", "launch_seconds"),
    *("software", "loading", "processor", "memory", "source", "grade"),
)
_PARTS: dict[str, Part] = {
    "seconds": "full",
    "head_only_seconds": "head only",
    "forward_seconds": "forward",
    "launch_seconds": "launches",
}
_NOT_BUILDABLE = "other:"
"""Marks a model that simfl cannot build. Its rows give only a ratio between two boards."""
_SUITE = "suite:"
_HEADROOM = 1.5  # A matrix product stays below the true peak, and the fit takes the peak for a hard limit.


class TimingTable:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._rows = require_table(read_text(path), path, _COLUMNS).rows(_COLUMNS + _OPTIONAL_COLUMNS)
        names: dict[str, str] = {}
        for row in (row for row in self._rows if row.text("model")):
            if not re.match(r"\w", device := row.text("device")):
                raise row.error(f"device is {device!r}. Give a name that starts with a letter or a digit.")
            names.setdefault(device.lower(), device)
        if not names:
            raise InputError(f"{path} has no rows.")
        self.devices = list(names.values())
        """Each as it is first spelt. A line without a model, such as a total, names none."""
        self._model: Callable[[ModelSpec], ModelCounts] = lru_cache(maxsize=4)(ModelCounts)
        self._counts = cache(self._count)

    def timings(self, device: str) -> list[Timing]:
        rows = [row for row in self._rows_of(device) if not row.text("model").startswith(_NOT_BUILDABLE)]
        return [
            self._timing(row, column) for row in rows for column in _PARTS if column == "seconds" or row.text(column)
        ]

    def warnings(self, device: str) -> str:
        """Those that the timing script noted."""
        return "; ".join(dict.fromkeys(filter(None, (row.text("warnings") for row in self._rows_of(device)))))

    def completed(self, sheet: DataSheet) -> DataSheet:
        """The sheet, with what the board's rows say of it."""
        facts: dict[str, Any] = {}
        softwares = [_choice(row, "software", get_args(Software)) for row in self._rows_of(sheet.name)]
        if any(softwares) and not (sheet.software and sheet.software in softwares):
            facts["software"] = next(filter(None, softwares))
        for row in self._rows_of(sheet.name):
            if processor := _choice(row, "processor", ("cpu", "gpu")):
                known = sheet.processor if "processor" in sheet.model_fields_set else processor
                if processor != facts.setdefault("processor", known):
                    raise row.error(f"{sheet.name} trains on its {facts['processor']}. Give this row another device.")
            if row.text("memory") and not sheet.memory_bytes:
                facts["memory_bytes"] = _memory_bytes(row)
        return sheet.model_copy(update=facts)

    def profile(self, sheet: DataSheet) -> Profile:
        sibling = load_profile(sheet.sibling) if sheet.sibling else None
        timings = self.timings(sheet.name)
        for timing in timings:
            if timing.counts.flops / timing.seconds > WINOGRAD_SAVING * 1e9 * (sheet.peak_gflop_per_s or math.inf):
                step = f"{timing.model} at batch {timing.batch_size} in {timing.seconds:g} s"
                raise InputError(f"{self._path}: {step} is beyond the board's peak. Is the time in seconds?")
        ratios = self._ratios(sheet.name, sibling.name) if sibling and not timings else []
        fit = Fit([sheet], {sheet.name: timings}, sibling, geometric_mean(ratios) if ratios else None)
        loadings = {_choice(row, "loading", LOADINGS) for row in self._rows_of(sheet.name)}
        return fit.profile(sheet.name).model_copy(update={"loading": loadings.pop() if len(loadings) == 1 else None})

    def _rows_of(self, device: str) -> list[Row]:
        return [row for row in self._rows if row.text("device").lower() == device.lower()]

    def _ratios(self, device: str, other_device: str) -> list[float]:
        return [
            _positive(row, "seconds") / _positive(other, "seconds")
            for row in self._rows_of(device)
            for other in self._rows_of(other_device)
            if all(row.text(column) == other.text(column) for column in ("model", "input", "batch"))
        ]

    def _timing(self, row: Row, column: str) -> Timing:
        name, seconds, batch_size = row.text("model"), _positive(row, column), _count(row, "batch")
        classes = _count(row, "classes") if row.text("classes") else 1000
        vocabulary_size = _count(row, "vocabulary") if row.text("vocabulary") else None
        settings = [row.amount(each) if row.text(each) else 0.0 for each in ("momentum", "weight_decay")]
        if column in ("forward_seconds", "launch_seconds") and seconds > _positive(row, "seconds"):
            raise row.error(f"{column} is {seconds:g}, which is longer than the whole step. Is it in seconds?")
        optimizer = _choice(row, "optimizer", ("sgd", "adam")) or "sgd"
        try:
            shape = parse_shape(row.text("input"))
            spec = ModelSpec(self._locate(name), shape, classes, vocabulary_size=vocabulary_size)
            counts = self._counts(spec, batch_size, named_optimiser(optimizer, *settings), _PARTS[column])
        except InputError as error:
            raise row.error(str(error)) from None
        return Timing(
            model=name,
            family=row.text("family") or name,
            counts=counts,
            seconds=seconds,
            part=_PARTS[column],
            input_shape=spec.input_shape,
            batch_size=batch_size,
            software=_choice(row, "software", get_args(Software)),
            loading=_choice(row, "loading", LOADINGS) or usual_loading(spec.input_shape),
            source=" ".join(row.text("source").lower().split()),
            grade=(_choice(row, "grade", ("a", "b", "c")) or "a").upper(),
        )

    def _locate(self, name: str) -> str:
        if name.startswith(_SUITE):
            return f"{timing_script.__file__}:{name.removeprefix(_SUITE)}"
        code = split_reference(name)
        return f"{self._path.parent / code[0]}:{code[1]}" if code else name

    def _count(self, spec: ModelSpec, batch_size: int, optimiser: Optimiser, part: Part) -> OperatorCounts:
        if part == "launches":
            amounts = self._counts(spec, batch_size, optimiser, "full").amounts
            return OperatorCounts(
                tuple(Operator("", back, {term: n}) for (term, back), n in amounts.items() if term in LAUNCH_TERMS)
            )
        model = self._model(spec)
        trained_layers = 1 if part == "head only" else None
        return model.forward(batch_size) if part == "forward" else model.step(batch_size, trained_layers, optimiser)


def _choice(row: Row, column: str, choices: Collection[str]) -> Any:
    """None if the cell is empty."""
    if (written := plain_name(row.text(column))) and written not in choices:
        raise row.error(unknown_name(column, row.text(column), choices))
    return written or None


def _positive(row: Row, column: str) -> float:
    if (value := row.number(column)) <= 0:
        raise row.error(f"{column} must be above 0, not {value:g}.")
    return value


def _memory_bytes(row: Row) -> float:
    try:
        size_bytes = SIZE.parse(row.text("memory"))
    except InputError as error:
        raise row.error(f"memory: {error}") from None
    if size_bytes <= 0:
        raise row.error(f"memory must be above 0, not {row.text('memory')}.")
    return size_bytes


def _count(row: Row, column: str) -> int:
    if not (value := _positive(row, column)).is_integer():
        raise row.error(f"{column} must be a whole number, not {value:g}.")
    return int(value)


def calibrate(name: str, device: torch.device, notify: timing_script.Notify) -> tuple[Profile, list[Timing]]:
    """A profile of this machine, from the timing script's suite. Nothing that a run reports ever comes from here."""
    with seeded_globals(0):
        cases, watch = timing_script.suite(device.type == "cuda"), timing_script.Watch(notify)
        *_, times = timing_script.time_cases(cases, device, timing_script.ROUNDS, watch, notify)
        timings = [
            Timing(case.model, case.family, work_of(case), median(own), "head only" if case.trained_layers else "full")
            for case, own in times.items()
        ]
        sheet = _measure_data_sheet(name, device, timings)
    return Fit([sheet], {name: timings}).profile(name).model_copy(update={"loading": "memory"}), timings


def work_of(case: timing_script.Case) -> OperatorCounts:
    """What the clock counts for the step that the script times."""
    spec = ModelSpec(case.model, case.input_shape, case.classes, vocabulary_size=case.vocabulary_size)
    model = ModelCounts(spec, timing_script.build_model(case))
    return model.step(case.batch_size, case.trained_layers, named_optimiser(*case.optimiser))


def _measure_data_sheet(name: str, device: torch.device, timings: list[Timing]) -> DataSheet:
    def best_s(action: Callable[[], object]) -> float:
        return min(timing_script.burst_s(action, device) for _ in range(timing_script.ROUNDS))

    matrix = torch.randn(1024, 1024, device=device)
    source, target = torch.ones(2, 2**24, device=device)
    is_gpu = device.type == "cuda"
    threads = torch.get_num_threads()
    facts = {
        "name": name,
        "processor": "gpu" if is_gpu else "cpu",
        "software": "torch-2",
        "peak_gflop_per_s": round(_HEADROOM * 2 * 1024**3 / best_s(lambda: matrix @ matrix) / 1e9, 1),
        "memory_gb_per_s": round(2 * source.nbytes / best_s(lambda: target.copy_(source)) / 1e9, 2),
        "operator_overhead": f"{min(each.seconds / len(each.counts.operators) for each in timings):.3g} s",
        "memory": f"{timing_script.memory_bytes(device)} B",
        "sources": {
            "seconds_per": f"simfl calibrate on {platform.machine()}, torch {torch.__version__}, {threads} threads",
            "peak_gflop_per_s": f"{_HEADROOM} times the rate measured for a matrix product",
            "memory_gb_per_s": "measured, bytes read and written",
            "operator_overhead": "measured",
            "memory": "reported by the system",
        },
    }
    return with_assumptions(DataSheet.model_validate(facts))
