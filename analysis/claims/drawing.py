"""What the studies' figures share."""

from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

SMALL_PT = 8
_COLOURS = ["#000000", "#E69F00", "#0072B2", "#CC79A7", "#009E73", "#D55E00", "#56B4E9"]  # Okabe and Ito's.
_MARKERS = "os^DvPX"


def line_style(number: int, **changes: Any) -> dict[str, Any]:
    number %= len(_COLOURS)
    return {"color": _COLOURS[number], "marker": _MARKERS[number], "markersize": 4} | changes


def row_of_panels(
    titles: Sequence[str], legend: Mapping[str, Line2D], note: str, height_in: float = 2.6
) -> tuple[Figure, list[Axes]]:
    """Panels that share their vertical axis, under a legend and above a note."""
    figure = Figure(figsize=(7, height_in + 1.2), layout="constrained")
    panels = list(figure.subplots(1, len(titles), sharey=True, squeeze=False)[0])
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title, size=10)
        axes.spines[["top", "right"]].set_visible(False)
    if len(legend) > 1:
        figure.legend(list(legend.values()), list(legend), loc="outside upper center", ncols=4, frameon=False)
    figure.supxlabel(fill(note, 110), size=SMALL_PT)
    return figure, panels
