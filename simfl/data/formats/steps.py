"""The order in time of a long table's rows, and the places at which a series breaks off."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from simfl.data.dataset import numbered
from simfl.data.formats.cells import Cells
from simfl.data.formats.spelling import names_of
from simfl.data.formats.times import read_times
from simfl.errors import InputError
from simfl.scenario.data import Data

_GAP = 1.5  # In usual steps: halfway between no row missing and one.


@dataclass(frozen=True, eq=False)
class Steps:
    """One file's usable rows, series after series. A series is a client's rows, or those of one of its recordings."""

    rows: NDArray[np.int64]
    """Their numbers among the file's usable rows."""
    is_first: NDArray[np.bool_]
    """Whether each begins an unbroken stretch."""
    clock: NDArray[Any]
    """Tells which of a client's steps is the later one, also across its recordings."""
    warnings: list[str]

    @classmethod
    def of(cls, whole: Cells, usable: NDArray[np.int64], signs: dict[str, set[str]], data: Data) -> Self:
        """`usable` has the places of the rows that stay. The others are put in order too, since each leaves a break."""
        is_lost = np.zeros(len(whole.lines), bool)  # Whether nothing says where the row belongs.
        for column in whole.roles.of_place:
            is_lost |= np.isin(whole.words[column], list(signs[column]))
        cells, places = whole[~is_lost], np.flatnonzero(~is_lost)
        if cells.roles.time:
            times, are_dates = read_times(cells, cells.roles.time, data.time_format)
        elif data.max_gap or data.time_format:
            raise InputError("'max_gap' and 'time_format' go with a column of times. Name that as data.time.")
        else:
            times, are_dates = places.astype(np.float64), False
        series = _series(cells, times, data)
        order = np.lexsort((times, series))
        places, times, goes_on = places[order], times[order], np.diff(series[order]) == 0
        # Whether a lost row may belong between each row and the next.
        may_lack_a_row = np.diff(np.cumsum(is_lost)[places]) != 0
        warnings: list[str] = []
        if cells.roles.time:
            _refuse_repeats(cells, cells.roles.time, order, goes_on & (np.diff(times) == 0))
            steps = np.diff(times)
            usual = _usual_steps(steps, goes_on)
            is_long = steps > _GAP * usual
            # The margin keeps the rounding of decimal times from making a gap.
            is_gap = goes_on & (steps > data.max_gap + 2 * np.spacing(abs(times).max()) if data.max_gap else is_long)
            warnings = _doubts(cells, order, is_gap, usual[goes_on], " s" if are_dates else "", data)
            goes_on &= ~is_gap
            may_lack_a_row &= is_long
        is_usable = np.isin(places, usable)
        is_first = np.concatenate([[True], ~goes_on | may_lack_a_row | ~is_usable[:-1]])
        return cls(
            rows=np.searchsorted(usable, places[is_usable]),
            is_first=is_first[is_usable],
            clock=(times if are_dates else np.arange(len(places)))[is_usable],
            warnings=warnings,
        )


def _series(cells: Cells, times: NDArray[np.float64], data: Data) -> NDArray[np.int64]:
    """Each row's series. They are numbered by client, and then by when they begin, and then by name."""
    series = clients = np.zeros(len(times), np.int64)
    for column in cells.roles.of_series:
        names, numbers = numbered(names_of([cells], column, data.spelling)[0])
        series = np.unique(series * len(names) + numbers, return_inverse=True)[1]
        clients = numbers if column == cells.roles.client else clients
    by_time = np.argsort(times, kind="stable")
    first_rows = by_time[np.unique(series[by_time], return_index=True)[1]]
    return np.argsort(np.lexsort((times[first_rows], clients[first_rows])))[series]


def _usual_steps(steps: NDArray[np.float64], goes_on: NDArray[np.bool_]) -> NDArray[np.float64]:
    """For each step, the median of its series, since devices may sample at different rates."""
    usual = np.full(len(steps), np.inf)
    for before, stop in pairwise([-1, *np.flatnonzero(~goes_on), len(steps)]):
        if len(own := np.sort(steps[before + 1 : stop])):
            usual[before + 1 : stop] = own[(len(own) - 1) // 2]
    return usual


def _refuse_repeats(cells: Cells, column: str, order: NDArray[np.int64], is_repeat: NDArray[np.bool_]) -> None:
    if is_repeat.any():
        one, other = order[is_repeat.argmax() :][:2]
        raise cells.error(
            other,
            f"{column} is {cells.words[column][other]!r}, as in line {cells.lines[one]} of the same series. "
            "If a column tells their series apart, name it as data.client or data.recording. Otherwise remove one row. "
            f"Or, to take the rows in the file's order, list {column} under data.ignore and leave data.time out.",
        )


def _doubts(
    cells: Cells, order: NDArray[np.int64], is_gap: NDArray[np.bool_], usual: NDArray[np.float64], unit: str, data: Data
) -> list[str]:
    warnings = []
    if count := np.count_nonzero(is_gap):
        rule = "data.max_gap" if data.max_gap else f"{_GAP} times the usual one"
        warnings.append(
            f"{cells.path.name}: no window spans a gap in time, which is a step of more than {rule}. Gaps: {count:,}, "
            f"as before line {cells.lines[order[is_gap.argmax() + 1]]}. To allow longer steps, set data.max_gap."
            + ("" if unit else " If the times stand for dates, as 202401 may, set data.time_format.")
        )
    if len(usual) and usual.max() > _GAP * usual.min():
        warnings.append(
            f"{cells.path.name}: the usual step is {usual.min():.4g}{unit} in one series and {usual.max():.4g}{unit} "
            "in another, so their windows cover different lengths of time. If that is not meant, resample them."
        )
    return warnings
