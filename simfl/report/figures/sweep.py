"""Time to the target against a swept key."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from simfl.report.figures.chart import SMALL_PT, Chart, line_legend, line_style
from simfl.report.figures.layout import LETTER_IN, Layout, wrapped
from simfl.report.figures.panels import MOST_PANELS, arrange, cut_note, key_name, line_names, value_name, varied_keys
from simfl.report.notes import divergence_note, early_stop_note
from simfl.report.units import TIME, unit_for
from simfl.results.reading import Results
from simfl.results.settings import are_numbers, in_order

_TIMES = {part: f"time_to_target{part}_s" for part in ("", "_low", "_high", "_median")}
_PLOT_IN = 1.9
_STRIP_ROW_IN = 0.24
_LOG_FROM_RATIO = 12


def time_to_target(results: Results) -> Chart | None:
    keys = varied_keys(results)
    if not keys or results.summary[_TIMES["_median"]].isna().all():
        return None
    table = results.summary[[*results.setting_keys, "target", "seeds", "reached", *_TIMES.values(), "diverged_runs"]]
    caption = (
        f"Simulated time to the target against {keys[0]}: the mean over seeds, with its 95% interval. Where only "
        "some seeds reached it, a hollow marker gives the median, in the grey strip if that is never."
    )
    caveat = f"{divergence_note(results)} {early_stop_note(results)}".strip()
    if lost := int(results.runs["final_accuracy"].isna().sum()):
        caveat += f" Failed or unfinished, and counted as not reached: {lost} of {len(results.runs)} runs."
    return Chart("time_to_target", caption, table, partial(_draw, table, keys[0], keys[1:], caveat.strip()))


def _draw(table: pd.DataFrame, key: str, other_keys: list[str], caveat: str) -> Figure:
    values = in_order(table[key])
    targets = table["target"].dropna().unique()
    table = table[table["target"].notna()]
    centre_s = table[_TIMES[""]].fillna(table[_TIMES["_median"]]).replace(np.inf, np.nan)
    unit = unit_for(centre_s, TIME)
    table = table.assign(
        x=table[key].map(values.index),
        y=centre_s / unit.size,
        low=table[_TIMES["_low"]] / unit.size,
        high=table[_TIMES["_high"]] / unit.size,
    )
    panels = arrange(table, ["algorithm"], other_keys)
    note, panels = f"{cut_note(panels)}{_note(table)} {caveat}", panels[:MOST_PANELS]
    styles = {name: line_style(number) for number, name in enumerate(line_names(panels))}
    stranded = [[name for name, rows in panel.lines.items() if rows["y"].hasnans] for panel in panels]
    strip_in = _STRIP_ROW_IN * max(map(len, stranded))

    ticks = [wrapped(value_name(value), 1.5, most_lines=1) for value in values]
    longest_in = LETTER_IN * max(map(len, ticks))
    is_upright = longest_in * len(ticks) > {1: 2.9, 2: 2.3, 4: 2.3}.get(len(panels), 1.55)
    goal = f"{100 * targets[0]:g}%" if len(targets) == 1 else "target"
    layout = Layout(
        key_name(key),
        f"Time to {goal} ({unit.name})",
        line_legend(styles),
        note=note,
        panel_in=_PLOT_IN + strip_in,
        x_ticks_in=longest_in + 0.1 if is_upright else 0.2,
    )
    figure, all_axes = layout.build([panel.title for panel in panels])
    plot_share = _PLOT_IN / (_PLOT_IN + strip_in)
    for axes, panel, names in zip(all_axes, panels, stranded, strict=True):
        top = _scale(axes, table, plot_share)
        axes.set_xticks(range(len(values)), ticks, rotation=90 if is_upright else 0)
        axes.set_xlim(-0.55, len(values) - 0.45)
        for number, (name, rows) in enumerate(panel.lines.items()):
            shift = (number - (len(panel.lines) - 1) / 2) * min(0.14, 0.6 / len(panel.lines))
            style = styles[name] | ({} if are_numbers(values) or values[0][:1].isdigit() else {"linestyle": "none"})
            _draw_line(axes, rows.sort_values("x"), style, shift, top)
        if strip_in:
            _draw_strip(axes, [(panel.lines[name], styles[name]) for name in names], plot_share, strip_in)
    if strip_in:
        for axes in (each for each in all_axes if each.get_position().x0 == all_axes[0].get_position().x0):
            middle = (1 + plot_share) / 2
            axes.text(-0.02, middle, "never", size=9, ha="right", va="center", transform=axes.transAxes)
    return figure


def _note(table: pd.DataFrame) -> str:
    seeds = table["seeds"].unique()
    note = f"Mean and 95% interval over {f'{seeds[0]} ' if len(seeds) == 1 else ''}seeds."
    note = "One seed." if seeds.max() == 1 else note
    if (table["reached"] < table["seeds"]).any():
        note += " Hollow: the median, and how many reached the target."
    return note


def _scale(axes: Axes, table: pd.DataFrame, plot_share: float) -> float:
    """Fit the data into the lower `plot_share` of the panel, and return the value at which that ends."""
    least, most = table["y"].min(), table["y"].max()
    if not most > 0:
        axes.set(ylim=(0, 1 / plot_share), yticks=[0] if most == 0 else [])
        if np.isnan(most):
            axes.text(0.5, plot_share / 2, "Not reached", color="0.4", ha="center", transform=axes.transAxes)
        return 1.0
    top = 1.08 * float(np.clip(table["high"].fillna(0).max(), 1.05 * most, 1.6 * most))  # One wide interval may be cut.
    if least > 0 and most / least > _LOG_FROM_RATIO:
        bottom = least / 1.6
        axes.set(yscale="log", ylim=(bottom, bottom * (top / bottom) ** (1 / plot_share)))
        ticks = LogLocator(subs=(1, 2, 5) if most / least < 300 else (1,), numticks=99).tick_values(bottom, top)
        axes.yaxis.set_minor_locator(NullLocator())
    else:
        bottom = 0.0
        axes.set_ylim(0, top / plot_share)
        ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, top)
    shown = [tick for tick in ticks if bottom <= tick <= 0.98 * top]
    axes.set_yticks(shown, [f"{tick:g}" for tick in shown])
    axes.grid(axis="y")
    return top


def _draw_line(axes: Axes, rows: pd.DataFrame, style: dict[str, Any], shift: float, top: float) -> None:
    x, colour = rows["x"] + shift, style["color"]
    axes.vlines(x, rows["low"], rows["high"].clip(upper=top), color=colour, linewidth=0.8)
    axes.plot(x, rows["y"], **style)
    for row in rows[rows["y"].notna() & (rows["reached"] < rows["seeds"])].to_dict("records"):
        _mark(axes, row, (row["x"] + shift, row["y"]), style, axes.transData)


def _draw_strip(
    axes: Axes, lines: list[tuple[pd.DataFrame, dict[str, Any]]], plot_share: float, strip_in: float
) -> None:
    """Settings whose median is never, with a row for each line."""
    across = axes.get_xaxis_transform()
    axes.fill_between(axes.get_xlim(), plot_share, 1, color="0.94", linewidth=0, transform=across)
    for number, (rows, style) in enumerate(lines):
        height = 1 - (1 - plot_share) * (number + 0.78) * _STRIP_ROW_IN / strip_in
        for row in rows[rows["y"].isna()].to_dict("records"):
            _mark(axes, row, (row["x"], height), style, across)


def _mark(axes: Axes, row: dict[Any, Any], at: tuple[float, float], style: dict[str, Any], transform: Any) -> None:
    axes.plot(*at, marker=style["marker"], color=style["color"], markerfacecolor="white", ms=4.5, transform=transform)
    text = f"{row['reached']} of {row['seeds']}"
    axes.annotate(text, at, (0, 4), xycoords=transform, textcoords="offset points", ha="center", size=SMALL_PT - 1)
