"""A forest plot: a row per setting, and a panel per measure, each value with its interval."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, NullLocator

from analysis.claims.drawing import SMALL_PT, line_style, row_of_panels

PAPER = {"color": "#D55E00", "marker": "*", "markersize": 8, "linestyle": ""}


def forest(table: pd.DataFrame, panels: Mapping[str, str], note: str, by: str | None = None) -> Figure:
    """`panels` maps a column to its title. A column `paper_NAME` is drawn beside NAME, and `by` tells series apart."""
    rows = list(table["algorithm"].unique())
    series = {str(name): part for name, part in table.groupby(by, sort=False)} if by else {"simfl": table}
    legend = {name: Line2D([], [], **line_style(number, linestyle="")) for number, name in enumerate(series)}
    if any(f"paper_{column}" in table for column in panels):
        legend["the paper"] = Line2D([], [], **PAPER)  # type: ignore[arg-type]
    height_in = 0.3 + len(rows) * (0.1 + 0.08 * len(series))
    figure, all_axes = row_of_panels(list(panels.values()), legend, note, height_in)
    for axes, column in zip(all_axes, panels, strict=True):
        for number, part in enumerate(series.values()):
            heights = part["algorithm"].map(rows.index) + 0.28 * (number - (len(series) - 1) / 2)
            _draw_series(axes, part, column, heights, number)
        axes.set_yticks(range(len(rows)), rows)
        axes.set_ylim(len(rows) - 0.4, -0.6)
        axes.grid(axis="y", color="0.9")
        if "speedup" in column:
            _as_ratios(axes)
        if "speedup" in column or "points" in column:
            axes.axvline(1 if "speedup" in column else 0, color="0.5", linewidth=0.6, zorder=0)
    return figure


def _draw_series(axes: Axes, part: pd.DataFrame, column: str, heights: "pd.Series[float]", number: int) -> None:
    reach = [part[column] - part[f"{column}_low"], part[f"{column}_high"] - part[column]]
    axes.errorbar(part[column], heights, xerr=reach, elinewidth=0.8, **line_style(number, linestyle=""))
    if f"paper_{column}" in part:
        axes.plot(part[f"paper_{column}"], heights.round(), **PAPER)  # type: ignore[arg-type]
    for index in part.index[part[column].isna()]:
        reached = part.loc[index, "sustained" if "sustained" in column else "reached"]
        words = f"{reached} of {part.loc[index, 'seeds']} reached"
        axes.text(0.02, heights[index], words, transform=axes.get_yaxis_transform(), size=SMALL_PT, va="center")


def _as_ratios(axes: Axes) -> None:
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    ladders = [
        [0.9, 0.95, 1, 1.05, 1.1],
        [0.6, 0.8, 1, 1.2, 1.5],
        [0.25, 0.5, 1, 2, 4],
        [0.01, 0.03, 0.1, 0.3, 1, 3, 10],
    ]
    axes.xaxis.set_major_locator(FixedLocator(ladders[sum(high / low > span for span in (1.3, 2.6, 20))]))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter("{x:g}")
