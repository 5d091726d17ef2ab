"""A figure with its data, and what all figures share: their look, their layout, and saving them."""

import math
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context, rcParams, rcParamsDefault
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from simfl.report.escaping import one_line

SMALL_PT = 8.0

# Okabe and Ito's colours, ordered so that neighbours differ in lightness too.
_COLOURS = ["#000000", "#E69F00", "#0072B2", "#CC79A7", "#009E73", "#D55E00", "#56B4E9", "#808080"]
_MARKERS = "os^DvPX<>p*h"
_DASHES = ["-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2)), (0, (2.2, 2.2))]
_LOOK = {
    # Both ship with matplotlib. The first suits papers set in Times, and embeds three times as fast.
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "font.size": 10,
    "axes.titlesize": 9.5,
    "axes.titlepad": 4,
    "axes.titley": 1.0,  # Otherwise each draw measures every tick to place the title.
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "legend.fontsize": 9.5,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.25,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "text.parse_math": False,  # A label such as $x$ is text.
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
}
_LETTER_IN = 0.068
"""A generous mean width of a letter in a legend or title."""
_LINE_IN = 0.16
_LINE_SPACING = 1.1
_COLUMN_IN, _WIDE_IN = 3.5, 5.25
_GAP_IN = 0.14


@dataclass(frozen=True, eq=False)
class Chart:
    name: str
    """Of its files. Never made from a label."""
    caption: str
    table: pd.DataFrame
    draw: Callable[[], Figure]


def line_style(number: int, **changes: Any) -> dict[str, Any]:
    """Colour, marker and dashes all differ, so that any one of them tells two lines apart."""
    choices: dict[str, Any] = {"color": _COLOURS, "marker": _MARKERS, "linestyle": _DASHES}
    return {name: options[number % len(options)] for name, options in choices.items()} | changes


def line_legend(styles: Mapping[str, dict[str, Any]]) -> dict[str, Line2D]:
    return {name: Line2D([], [], **style) for name, style in styles.items()}


@contextmanager
def drawn(chart: Chart) -> Iterator[Figure]:
    """The figure, the same whatever the user's matplotlibrc. Render it inside the block."""
    look: Any = {key: rcParamsDefault[key] for key in rcParamsDefault if key != "backend"} | _LOOK
    with rc_context(look), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = chart.draw()
        if hasattr(Text, "set_fontfeatures"):  # From matplotlib 3.11, one ligature makes a PDF embed its font twice.
            for text in figure.findobj(Text):
                text.set_fontfeatures(["-liga"])
        yield figure


def rendered(chart: Chart) -> tuple[bytes, bytes]:
    """The PDF and the PNG."""
    pdf, png = BytesIO(), BytesIO()
    with drawn(chart) as figure:
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None, "Creator": None, "Producer": None})
        figure.savefig(png, format="png", dpi=200, metadata={"Software": None})
    return pdf.getvalue(), png.getvalue()


def warm_up() -> None:
    """Matplotlib loads its backends and fonts only as it renders its first figure."""
    rendered(Chart("", "", pd.DataFrame(), lambda: Layout("x").build([""])[0]))


@dataclass(frozen=True)
class Layout:
    """Panels under a shared legend, placed by arithmetic: a layout engine would draw each figure several times."""

    x_label: str
    y_label: str | Sequence[str] = ""
    """One for all panels, or one for each row of them."""
    legend: Mapping[str, Artist] | None = None
    legend_title: str = ""
    note: str = ""
    """Small print, for what a reader must know even without the caption."""
    most_columns: int = 3
    panel_in: float | None = None
    """The height of a panel."""
    left_in: float = 0.55
    right_in: float = 0.12
    x_ticks_in: float = 0.2

    def panel_width_in(self, count: int) -> float:
        columns, width_in = self._columns_and_width(count)
        return (width_in - self.left_in - self.right_in - (columns - 1) * _GAP_IN) / columns

    def build(self, titles: Sequence[str], x_labels: Sequence[str] = ()) -> tuple[Figure, list[Axes]]:
        """A panel per title. Only the outer ones label their ticks, unless each has an x label of its own."""
        (columns, width_in), across_in = self._columns_and_width(len(titles)), self.panel_width_in(len(titles))
        rows = math.ceil(len(titles) / columns)
        x_labels = [wrapped(label, across_in + 0.1, most_lines=2) for label in x_labels]
        own_in = self.x_ticks_in + _LINE_IN * max(map(_line_count, x_labels)) if x_labels else 0
        panel_in = self.panel_in or (2.0 if rows == 1 else 1.25)
        titles = [wrapped(title, across_in + 0.1) for title in titles]
        title_in = 0.1 + _LINE_IN * max(map(_line_count, titles))
        names = [wrapped(name, width_in - 0.7) for name in self.legend or {}]
        legend_columns, legend_in = self._legend_size(names, width_in)
        note = wrapped(self.note, (width_in - 0.1) * 1.35, most_lines=6)
        x_label = wrapped(self.x_label, width_in - self.left_in - self.right_in + 0.3)
        note_in = 0.135 * _line_count(note) + 0.05
        bottom_in = note_in + _LINE_IN * _line_count(x_label) + 0.05 + (own_in or self.x_ticks_in)
        panels_in = rows * (panel_in + title_in + own_in) - own_in
        height_in = bottom_in + panels_in + legend_in

        figure = Figure(figsize=(width_in, height_in))
        write = partial(figure.text, transform=figure.dpi_scale_trans, linespacing=_LINE_SPACING)
        panels = []
        for number, title in enumerate(titles):
            row, column = divmod(number, columns)
            x_in = self.left_in + column * (across_in + _GAP_IN)
            y_in = bottom_in + (rows - 1 - row) * (panel_in + title_in + own_in)
            axes = figure.add_axes((x_in / width_in, y_in / height_in, across_in / width_in, panel_in / height_in))
            axes.set_title(title, linespacing=_LINE_SPACING)
            axes.tick_params(length=2.5, width=0.6, pad=2, labelleft=column == 0)
            axes.tick_params(labelbottom=bool(x_labels) or number + columns >= len(titles))
            for label in x_labels[number : number + 1]:
                write(x_in + across_in / 2, y_in - self.x_ticks_in, label, ha="center", va="top")
            for axis in (axes.xaxis, axes.yaxis):
                intervals = 6 if columns == 1 or axis is axes.yaxis else 4
                axis.set_major_locator(MaxNLocator(intervals, steps=[1, 2, 5, 10], min_n_ticks=3))
                axis.set_label_coords(0, 0)  # Or each draw measures the ticks, to place a label that is not there.
            panels.append(axes)

        middle_x_in = (self.left_in + width_in - self.right_in) / 2
        write(middle_x_in, note_in, x_label, ha="center", va="bottom")
        y_labels = [self.y_label] if isinstance(self.y_label, str) else self.y_label
        for number, y_label in enumerate(reversed(y_labels)):
            middle_in = (number + 0.5) * (panels_in + own_in) / len(y_labels) - (title_in + own_in) / 2
            write(0.03, bottom_in + middle_in, y_label, rotation=90, ha="left", va="center")
        write(0.05, 0.03, note, size=SMALL_PT, color="0.25", va="bottom")
        if self.legend:
            handles, title = list(self.legend.values()), wrapped(self.legend_title, width_in, most_lines=1)
            legend = figure.legend(
                handles, ["-"] * len(names), loc="upper center", ncols=legend_columns, title=title, borderaxespad=0
            )
            for text, name in zip(legend.get_texts(), names, strict=True):
                # Only now, because a legend may skip names that begin with an underscore.
                text.set(text=name, linespacing=_LINE_SPACING)
        return figure, panels

    def _columns_and_width(self, count: int) -> tuple[int, float]:
        columns = min(count, 2 if count == 4 else 3, self.most_columns)
        return columns, _COLUMN_IN if columns == 1 else _WIDE_IN

    def _legend_size(self, names: list[str], width_in: float) -> tuple[int, float]:
        """The fewest rows that fit, as a number of columns and a height."""
        if not names:
            return 0, 0.0
        for rows in range(1, len(names) + 1):
            stacks = [names[first : first + rows] for first in range(0, len(names), rows)]
            longest = [max(len(line) for name in stack for line in name.split("\n")) for stack in stacks]
            if sum(0.5 + 0.92 * _LETTER_IN * letters for letters in longest) <= width_in:
                break
        lines = max(sum(map(_line_count, stack)) for stack in stacks) + bool(self.legend_title)
        return len(stacks), 0.165 * lines + 0.05


def wrapped(text: str, width_in: float, most_lines: int = 3) -> str:
    """On as many lines as it needs. A text that is still too long loses its middle, as both ends tell names apart."""
    letters = max(int(width_in / _LETTER_IN), 6)
    lines = [line for part in text.split("\n") for line in textwrap.wrap(one_line(part), letters)]
    if len(lines) > most_lines:
        rest = " ".join(lines[most_lines - 1 :])
        lines[most_lines - 1 :] = [f"{rest[: letters // 2]}…{rest[-(letters // 2 - 1) :]}"]
    return "\n".join(lines)


class Rows:
    """Names down the side of one panel. A line that has no item is a heading."""

    def __init__(self, lines: Sequence[tuple[str, object]], least_row_in: float = 0.0) -> None:
        self._ticks = [wrapped(text, 2.1) for text, _ in lines]
        self._is_heading = [item is None for _, item in lines]
        self.places: NDArray[Any] = np.flatnonzero(np.logical_not(self._is_heading))
        row_in = max(0.13 * max(map(_line_count, self._ticks), default=1) + 0.04, least_row_in)
        self.sizes: dict[str, Any] = {
            "panel_in": max(row_in * len(lines), 0.5),
            "left_in": 0.13 + max(map(_tick_width_in, self._ticks, self._is_heading)),
        }
        """For the `Layout`."""

    def label(self, axes: Axes) -> None:
        axes.set_yticks(range(len(self._ticks)), self._ticks, linespacing=1.0)
        for tick, is_heading in zip(axes.yaxis.get_major_ticks(), self._is_heading, strict=True):
            tick.label1.set_fontweight("bold" if is_heading else "normal")
        axes.tick_params(axis="y", length=0, pad=4)
        axes.set_ylim(len(self._ticks) - 0.4, -0.6)


def _tick_width_in(text: str, is_bold: bool) -> float:
    font = FontProperties(size=rcParams["ytick.labelsize"], weight="bold" if is_bold else "normal")
    return (
        max(text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] for line in text.split("\n")) / 72
    )


def longest_in(texts: Iterable[str]) -> float:
    """The room that the longest line of these texts needs."""
    return _LETTER_IN * max(len(line) for text in texts for line in text.split("\n"))


def thinned(values: NDArray[Any], most: int) -> NDArray[Any]:
    """At most so many, evenly spread from the first to the last."""
    return np.asarray(values[np.linspace(0, len(values) - 1, min(len(values), most)).round().astype(int)])


def _line_count(text: str) -> int:
    return len(text.splitlines())
