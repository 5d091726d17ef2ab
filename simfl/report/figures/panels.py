"""Which rows of a table go into which panel and line, and what each is called."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from simfl.report.figures.chart import longest_in, wrapped
from simfl.results.reading import Results
from simfl.results.settings import NOT_SWEPT, are_numbers, in_order, short_names

MOST_LINES = 6
MOST_PANELS = 18
_KEY_NAMES = {"server.max_staleness": "Staleness threshold", "algorithm": ""}


@dataclass(frozen=True, eq=False)
class Panel:
    title: str
    lines: dict[str, pd.DataFrame]
    """The rows of the table that each line shows, by the line's name."""


@dataclass(frozen=True)
class SweepAxis:
    """The values of a swept key, evenly spaced along a horizontal axis that is so long."""

    values: list[str]
    room_in: float

    @property
    def ticks_in(self) -> float:
        return longest_in(self._ticks) + 0.1 if self._is_upright else 0.2

    def label(self, axes: Axes) -> None:
        axes.set_xticks(range(len(self.values)), self._ticks, rotation=90 if self._is_upright else 0)
        axes.set_xlim(-0.55, len(self.values) - 0.45)

    def style(self, style: dict[str, Any]) -> dict[str, Any]:
        """Only values that have an order are joined by a line."""
        return style | ({} if are_numbers(self.values) or self.values[0][:1].isdigit() else {"linestyle": "none"})

    @property
    def _ticks(self) -> list[str]:
        return [wrapped(value_name(value), 1.5, most_lines=1) for value in self.values]

    @property
    def _is_upright(self) -> bool:
        return longest_in(self._ticks) * len(self.values) > self.room_in


def shift_of(number: int, count: int) -> float:
    """Along a `SweepAxis`, so that the markers of several lines do not hide each other."""
    return (number - (count - 1) / 2) * min(0.14, 0.6 / count)


def distinct_settings(results: Results) -> pd.DataFrame:
    """The rows of the summary, without those that came out the same as an earlier one."""
    return results.summary[results.summary["identical_to"] == ""]


def short_title(results: Results, row: Mapping[Any, Any], separator: str = ", ") -> str:
    """Of a setting, by the keys that vary."""
    keys = ["algorithm", *varied_keys(results)]
    return _name({key: row[key] for key in keys}, short_names(keys), separator)


def key_name(key: str) -> str:
    return _KEY_NAMES.get(key, key)


def value_name(cell: str) -> str:
    return {"null": "none", NOT_SWEPT: "not swept"}.get(cell, cell)


def varied_keys(results: Results) -> list[str]:
    """The swept keys that take several values. The first is the one for an axis: numeric, if any is."""
    varied = [key for key in results.swept_keys if results.summary[key].nunique() > 1]
    numeric = [key for key in varied if are_numbers(results.summary[key])]
    return numeric + [key for key in varied if key not in numeric]


def line_keys(results: Results) -> tuple[list[str], list[str]]:
    """The keys that tell lines apart, and those that tell panels apart, where each line is a setting."""
    varied = varied_keys(results)
    algorithm = ["algorithm"] if results.summary["algorithm"].nunique() > 1 or not varied else []
    if len(results.summary) <= MOST_LINES or not varied:
        return [*algorithm, *varied], []
    return varied[:1], ["algorithm", *varied[1:]]


def legend_title(keys: Sequence[str]) -> str:
    return key_name(keys[0]) if len(keys) == 1 else ""


def arrange(
    table: pd.DataFrame, lines_by: list[str], panels_by: list[str], split: bool = True
) -> tuple[list[Panel], str]:
    """The panels that fit, and a note on any others. With `split`, a panel of too many lines becomes several."""
    panels, key_names = [], short_names([*lines_by, *panels_by])
    for point, rows in _groups(table, panels_by):
        lines = [
            (_name(values, key_names if len(lines_by) > 1 else {}), line) for values, line in _groups(rows, lines_by)
        ]
        parts = -(-len(lines) // (MOST_LINES - 2)) if split and len(lines) > MOST_LINES else 1
        size = -(-len(lines) // parts)
        title = _name(point, key_names, separator="\n")
        panels += [Panel(title, dict(lines[first : first + size])) for first in range(0, len(lines), size)]
    note = f"The first {MOST_PANELS} of {len(panels)} panels. " if len(panels) > MOST_PANELS else ""
    return panels[:MOST_PANELS], note


def line_names(panels: Sequence[Panel]) -> list[str]:
    return list(dict.fromkeys(name for panel in panels for name in panel.lines))


def _groups(table: pd.DataFrame, keys: list[str]) -> list[tuple[dict[str, Any], pd.DataFrame]]:
    if not keys:
        return [({}, table)]
    orders = [list(table[key].unique()) if key == "algorithm" else in_order(table[key].unique()) for key in keys]
    groups = [(dict(zip(keys, values, strict=True)), rows) for values, rows in table.groupby(keys, sort=False)]
    return sorted(groups, key=lambda group: list(map(list.index, orders, group[0].values())))


def _name(values: Mapping[str, str], key_names: Mapping[str, str], separator: str = ", ") -> str:
    parts = []
    for key, cell in values.items():
        if key == "algorithm":
            parts.append(cell)
        elif not key_names:
            parts.append(value_name(cell))
        elif cell != NOT_SWEPT:
            parts.append(f"{key_names[key]}: {value_name(cell)}")
    return separator.join(parts)
