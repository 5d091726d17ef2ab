"""Tables of measured step times, and the profiles that follow from them."""

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path
from statistics import geometric_mean

from simfl.calibration.fit import WINOGRAD_SAVING, Timing, fit_profile, scale_profile
from simfl.calibration.steps import ModelWork, parse_shape
from simfl.devices.profiles import DataSheet, Profile, load_profile
from simfl.errors import InputError
from simfl.models.zoo import ModelSpec
from simfl.scenario.table import Row, read_table
from simfl.usercode import split_reference

_COLUMNS = ("device", "model", "input", "batch", "seconds")
_NOT_BUILDABLE = "other:"
"""Marks a model that simfl cannot build. Its rows give only a ratio between two boards."""


class TimingTable:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._rows = read_table(path, _COLUMNS, optional=("classes", "head_only_seconds"))
        if not self._rows:
            raise InputError(f"{path} has no rows.")
        self._model: Callable[[ModelSpec], ModelWork] = cache(ModelWork)
        self._step = cache(ModelWork.step)

    @property
    def devices(self) -> list[str]:
        return list(dict.fromkeys(row.text("device") for row in self._rows))

    def timings(self, device: str) -> list[Timing]:
        rows = [row for row in self._rows_of(device) if not row.text("model").startswith(_NOT_BUILDABLE)]
        columns = ("seconds", "head_only_seconds")
        return [
            self._timing(row, column) for row in rows for column in columns if column == "seconds" or row.text(column)
        ]

    def profile(self, sheet: DataSheet) -> Profile:
        sibling = load_profile(sheet.sibling) if sheet.sibling else None
        timings = self.timings(sheet.name)
        for timing in timings:
            if timing.work.flops / timing.seconds > WINOGRAD_SAVING * 1e9 * (sheet.peak_gflop_per_s or math.inf):
                step = f"{timing.model} at batch {timing.batch_size} in {timing.seconds:g} s"
                raise InputError(f"{self._path}: {step} is beyond the board's peak. Is the time in seconds?")
        if sibling and not timings and (ratios := self._ratios(sheet.name, sibling.name)):
            return scale_profile(sheet, sibling, geometric_mean(ratios))
        return fit_profile(sheet, timings, sibling)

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
        momentum = row.number("momentum") if row.text("momentum") else 0.0
        if code := split_reference(name):
            name = f"{self._path.parent / code[0]}:{code[1]}"
        is_head_only = column != "seconds"
        try:
            model = self._model(ModelSpec(name, parse_shape(row.text("input")), classes))
            work = self._step(model, batch_size, is_head_only, momentum)
        except InputError as error:
            raise row.error(str(error)) from None
        return Timing(name, row.text("family") or name, batch_size, is_head_only, work, seconds)


def _positive(row: Row, column: str) -> float:
    if (value := row.number(column)) <= 0:
        raise row.error(f"{column} must be above 0, not {value:g}.")
    return value


def _count(row: Row, column: str) -> int:
    if not (value := _positive(row, column)).is_integer():
        raise row.error(f"{column} must be a whole number, not {value:g}.")
    return int(value)
