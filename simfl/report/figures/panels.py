"""Panels that have a swept key on their horizontal axis, and a line for each algorithm."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from simfl.report.figures.chart import line_style, longest_in, wrapped
from simfl.report.names import capitalised, value_name
from simfl.report.view import View
from simfl.results.settings import NOT_SWEPT, are_numbers, in_order
from simfl.scenario.schema import VARIANT

MOST_PANELS = 9


@dataclass(frozen=True, eq=False)
class Panel:
    title: str
    key: str
    values: list[str]
    """Evenly spaced."""
    lines: dict[str, pd.DataFrame]
    """By label, the rows of the summary, each with its place `x`."""
    levels: dict[str, pd.DataFrame]
    """By label, the one row of an algorithm to which the key makes no difference."""

    def ticks(self) -> list[str]:
        return [wrapped(each if self.key == VARIANT else value_name(each), 1.5, most_lines=1) for each in self.values]

    def ticks_in(self, room_in: float) -> float:
        """Those that do not fit side by side lean."""
        return 0.45 * longest_in(self.ticks()) + 0.17 if self._is_crowded(room_in) else 0.2

    def label(self, axes: Axes, room_in: float) -> None:
        leaning: Any = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if self._is_crowded(room_in) else {}
        axes.set_xticks(range(len(self.values)), self.ticks(), **leaning)
        axes.set_xlim(-0.55, len(self.values) - 0.45)

    def style(self, style: dict[str, Any]) -> dict[str, Any]:
        """Only values that have an order are joined by a line."""
        is_ordered = self.key != VARIANT and (are_numbers(self.values) or self.values[0][:1].isdigit())
        return style | ({} if is_ordered else {"linestyle": "none"})

    def shift(self, label: str) -> float:
        """So that the markers of several lines do not hide each other."""
        count = len(self.lines)
        return (list(self.lines).index(label) - (count - 1) / 2) * min(0.14, 0.6 / count)

    def _is_crowded(self, room_in: float) -> bool:
        return longest_in(self.ticks()) * len(self.values) > room_in


def sweep_panels(view: View) -> tuple[list[Panel], str]:
    """Those that fit, and a note on any others. Each algorithm's first numeric key gets an axis."""
    tables = dict(list(pd.DataFrame(view.shown_rows).groupby("algorithm", sort=False)))
    keys = {label: _varied_keys(view, rows) for label, rows in tables.items()}
    places: list[tuple[str, dict[str, str]]] = []
    for label, rows in tables.items():
        for row in rows.to_dict("records") if keys[label] else ():
            if (place := (keys[label][0], {key: row[key] for key in keys[label][1:]})) not in places:
                places.append(place)
    # An algorithm with fewer keys joins the panels of one that has more.
    places = [a for a in places if not any(a[0] == b[0] and a[1].items() < b[1].items() for b in places)]
    panels = [_panel(view, tables, keys, *place) for place in places[:MOST_PANELS]]
    return panels, f"The first {MOST_PANELS} of {len(places)} panels." if len(places) > MOST_PANELS else ""


def styles_of(view: View, panels: Sequence[Panel]) -> dict[str, dict[str, Any]]:
    """By label. One that is only ever a level has no marker."""
    lines, levels = ({label for panel in panels for label in getattr(panel, kind)} for kind in ("lines", "levels"))
    return {
        label: line_style(number, **({} if label in lines else {"marker": ""}))
        for number, label in enumerate(view.methods)
        if label in lines | levels
    }


def _varied_keys(view: View, rows: pd.DataFrame) -> list[str]:
    varied = [key for key in view.results.swept_keys if rows[key].nunique() > 1]
    is_all_one = any(set(map(view.name, rows.to_dict("records"))) <= setting.twins for setting in view.settings)
    if is_all_one and len(view.settings) > len(view.methods):
        return []
    return sorted(varied, key=lambda key: key == VARIANT or not are_numbers(map(str, rows[key])))


def _panel(
    view: View, tables: dict[Any, pd.DataFrame], keys: dict[Any, list[str]], key: str, point: dict[str, str]
) -> Panel:
    lines, levels = {}, {}
    for label, rows in tables.items():
        for other in (other for other in point if other in keys[label]):
            rows = rows[rows[other] == point[other]]
        if not (left := set(keys[label]) - set(point)):
            levels[label] = rows.head(1)
        elif left == {key}:
            lines[label] = rows[rows[key] != NOT_SWEPT]
    values = [cell for rows in lines.values() for cell in rows[key]]
    values = list(dict.fromkeys(values)) if key == VARIANT else in_order(values)
    lines = {label: rows.assign(x=rows[key].map(values.index)).sort_values("x") for label, rows in lines.items()}
    title = ", ".join(view.keys.phrase(other, cell) for other, cell in point.items())
    filled = ({label: rows for label, rows in each.items() if len(rows)} for each in (lines, levels))
    return Panel(title if VARIANT in point else capitalised(title), key, values, *filled)
