"""A table as people read it, and the text of its cells. The terminal, Markdown, LaTeX and HTML all show these."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from simfl.report.escaping import one_line
from simfl.results.reading import Results
from simfl.results.settings import short_names

Row = Mapping[Any, Any]
Columns = dict[str, Callable[[Row], str]]
MISSING = "-"


@dataclass(frozen=True)
class Sheet:
    title: str
    headers: list[str]
    rows: list[list[str]]
    notes: list[str]
    key_count: int = 1
    """How many of its first columns tell the rows apart."""
    is_worth_printing: bool = True
    """Whether the terminal shows it too."""
    warnings: list[str] = field(default_factory=list)

    def with_row_key(self, is_worth_printing: bool) -> Self:
        """For a sheet that has several rows for each setting, which its next column tells apart."""
        return replace(self, key_count=self.key_count + 1, is_worth_printing=is_worth_printing)


def sheet_of(results: Results, title: str, columns: Columns, notes: list[str], rows: Sequence[Row] = ()) -> Sheet:
    """By default, with a row for each setting. Columns with nothing to say are left out."""
    rows = rows or results.summary.to_dict("records")
    filled = [(header, [show(row) for row in rows]) for header, show in columns.items()]
    names = short_names(results.setting_keys)
    shown = [(names[key], [row[key] for row in rows]) for key in results.setting_keys]
    shown += [(header, cells) for header, cells in filled if set(cells) != {MISSING}]
    lines = [[one_line(cells[line]) for _, cells in shown] for line in range(len(rows))]
    return Sheet(
        title, [one_line(header) for header, _ in shown], lines, [one_line(note) for note in notes], len(names)
    )


def number(value: float) -> str:
    if math.isnan(value):
        return MISSING
    return f"{value:.0f}" if value >= 100 or value == 0 else f"{value:.1f}" if value >= 10 else f"{value:#.3g}"


def count(value: float) -> str:
    return MISSING if math.isnan(value) else f"{value:.1f}".removesuffix(".0")


def ratio(row: Row, column: str) -> str:
    """With its interval, if it has one."""
    value, low, high = (row[column + end] for end in ("", "_low", "_high"))
    if math.isnan(value):
        return MISSING
    return f"{value:.2f}" + ("" if math.isnan(low) else f" [{low:.2f}, {high:.2f}]")


def percent(fraction: float | None) -> str:
    return MISSING if fraction is None or math.isnan(fraction) else f"{fraction:.1%}"
