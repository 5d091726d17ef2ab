"""Against a swept key: the time to the target, and the final scores."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from simfl.report.figures.chart import SMALL_PT, Chart, Layout, line_legend
from simfl.report.figures.panels import Panel, styles_of, sweep_panels
from simfl.report.notes import divergence_note, early_stop_note, final_note
from simfl.report.scores import goal_of, main_metrics, stop_note
from simfl.report.units import TIME, Unit, unit_for
from simfl.report.view import View
from simfl.scenario.metrics import Metric

_TIMES = {part: f"time_to_target{part}_s" for part in ("", "_low", "_high", "_median")}
_ENDS = ("", "_low", "_high")
_PLOT_IN = 1.9
_STRIP_ROW_IN = 0.24
_LOG_FROM_RATIO = 12
_SCORE_COLUMNS = {2: 2, 3: 3, 4: 2, 6: 3}
"""By the number of panels."""


def time_to_target(view: View) -> Chart | None:
    results, (panels, cut_note) = view.results, sweep_panels(view)
    if not panels or all(np.isnan(row[_TIMES["_median"]]) for row in view.shown_rows):
        return None
    table = results.summary[[*results.setting_keys, "target", "seeds", "reached", *_TIMES.values(), "diverged_runs"]]
    notes = [_seeds_note(view, panels)]
    if any(row["reached"] < row["seeds"] for row in view.shown_rows):
        notes.append("Hollow: the median, and how many seeds reached the target.")
    notes += [cut_note, divergence_note(results), early_stop_note(results)]
    if lost := sum(record.curve is None for record in results.records.values()):
        notes.append(f"Failed or unfinished, and counted as not reached: {lost} of {len(results.runs)} runs.")
    note = " ".join(filter(None, notes))
    goals = {goal_of(results, row) for row in view.rows if not np.isnan(row["target"])}
    goal = min(goals).replace("% accuracy", "%") if len(goals) == 1 else "target"
    caption = "Simulated time to the target, across the variants and the sweep."
    return Chart("time_to_target", caption, table, partial(_draw_times, view, panels, goal, note))


def final_scores(view: View) -> Chart | None:
    results, metric, (panels, cut_note) = view.results, view.results.metric, sweep_panels(view)
    if not panels or metric.name not in results.metrics:
        return None
    metrics = main_metrics(results)
    columns = [f"final_{each.name}{end}" for each in metrics for end in _ENDS]
    table = results.summary[[*results.setting_keys, "seeds", *columns]]
    if table[columns].isna().all(axis=None):
        return None
    notes = [_seeds_note(view, panels), cut_note, *final_note(results), *stop_note(results), divergence_note(results)]
    note = " ".join(filter(None, notes))
    caption = f"The final {' and '.join(each.title for each in metrics)}, across the variants and the sweep."
    return Chart("final_scores", caption, table, partial(_draw_scores, view, panels, metrics, note))


def _seeds_note(view: View, panels: Sequence[Panel]) -> str:
    seeds = sorted({row["seeds"] for row in view.shown_rows})
    note = "One seed." if seeds == [1] else f"Means of {' or '.join(map(str, seeds))} seeds, with 95% intervals."
    return note + " A level line does not depend on this key." * any(panel.levels for panel in panels)


def _build(
    view: View, panels: Sequence[Panel], titles: Sequence[str], y_label: Sequence[str], note: str, **sizes: Any
) -> tuple[Figure, list[Axes]]:
    legend = line_legend({view.methods[label]: style for label, style in styles_of(view, panels).items()})
    room_in = Layout("", **sizes).panel_width_in(len(panels))
    ticks_in = max(panel.ticks_in(room_in) for panel in panels)
    x_labels = [view.keys.axis(panel.key) for panel in panels]
    is_shared = len({(panel.key, *panel.values) for panel in panels}) == 1
    layout = Layout(x_labels[0] * is_shared, y_label, legend, note=note, x_ticks_in=ticks_in, **sizes)
    figure, all_axes = layout.build(titles, () if is_shared else x_labels)
    for axes, panel in zip(all_axes, panels, strict=True):
        panel.label(axes, room_in)
    return figure, all_axes


def _draw_panel(axes: Axes, panel: Panel, styles: dict[str, dict[str, Any]], heights: Any, top: float = np.inf) -> None:
    """`heights` gives the middle and the two ends of each of some rows."""
    for label, rows in panel.levels.items():
        middle, low, high = (each.iloc[0] for each in heights(rows))
        if np.isfinite(middle):
            axes.axhline(middle, color=styles[label]["color"], linestyle=styles[label]["linestyle"], zorder=1.5)
        if np.isfinite(low):
            axes.axhspan(low, min(high, top), color=styles[label]["color"], alpha=0.1, linewidth=0)
    for label, rows in panel.lines.items():
        x, (middle, low, high) = rows["x"] + panel.shift(label), heights(rows)
        axes.vlines(x, low, high.clip(upper=top), color=styles[label]["color"], linewidth=0.8)
        axes.plot(x, middle, **panel.style(styles[label]))


def _draw_scores(view: View, panels: list[Panel], metrics: list[Metric], note: str) -> Figure:
    """Where the panels fill one or two rows, each such row is drawn once for each metric."""
    scale, styles = 100 if metrics[0].is_share else 1, styles_of(view, panels)
    has_rows = len(panels) in _SCORE_COLUMNS
    columns = _SCORE_COLUMNS.get(len(panels), len(panels))
    blocks = [panels[first : first + columns] for first in range(0, len(panels), columns)]
    shown = [(panel, metric) for block in blocks for metric in metrics for panel in block]
    if has_rows:
        titles = [panel.title * (metric is metrics[0]) for panel, metric in shown]
    else:
        titles = [": ".join(filter(None, [panel.title, each.heading * (len(metrics) > 1)])) for panel, each in shown]
    y_labels = [f"Final {each.title}{' (%)' * (scale > 1)}".replace("Final worst", "Worst") for each in metrics]
    if len(metrics) > 1:
        y_labels = y_labels * len(blocks) if has_rows else ["Final score (%)"]
    sizes = {"most_columns": columns, "panel_in": 1.45 if len(blocks) == 1 else 1.25} if has_rows else {}
    figure, all_axes = _build(view, [panel for panel, _ in shown], titles, y_labels, note, **sizes)
    summary = pd.DataFrame(view.shown_rows)
    for axes, (panel, metric) in zip(all_axes, shown, strict=True):
        heights = partial(_final_heights, metric, scale)
        _draw_panel(axes, panel, styles, heights)
        on_this_axis = [metric] if has_rows else metrics
        every = pd.concat(each for own in on_this_axis for each in _final_heights(own, scale, summary))
        margin = 0.05 * (every.max() - every.min()) or 1
        axes.set_ylim(*np.nan_to_num([every.min() - margin, every.max() + margin]))
        axes.grid(axis="y")
    return figure


def _final_heights(metric: Metric, scale: float, rows: pd.DataFrame) -> list["pd.Series[float]"]:
    return [scale * rows[f"final_{metric.name}{end}"].replace([np.inf, -np.inf], np.nan) for end in _ENDS]


def _time_heights(unit: Unit, rows: pd.DataFrame) -> list["pd.Series[float]"]:
    middle_s = rows[_TIMES[""]].fillna(rows[_TIMES["_median"]]).replace(np.inf, np.nan)
    return [each / unit.size for each in (middle_s, rows[_TIMES["_low"]], rows[_TIMES["_high"]])]


def _draw_times(view: View, panels: list[Panel], goal: str, note: str) -> Figure:
    summary, styles = pd.DataFrame(view.shown_rows), styles_of(view, panels)
    unit = unit_for(_time_heights(TIME[1], summary)[0], TIME)
    heights = partial(_time_heights, unit)
    short = [_short_of_target(panel, heights) for panel in panels]
    strip_rows = [list(dict.fromkeys(row["algorithm"] for row in rows if np.isnan(row["y"]))) for rows in short]
    strip_in = _STRIP_ROW_IN * max(map(len, strip_rows))
    plot_share, y_label = _PLOT_IN / (_PLOT_IN + strip_in), f"Time to {goal} ({unit.name})"
    figure, all_axes = _build(
        view, panels, [each.title for each in panels], y_label, note, panel_in=_PLOT_IN + strip_in
    )
    every = pd.DataFrame(dict(zip(["y", "low", "high"], heights(summary), strict=True)))
    for axes, panel, rows, labels in zip(all_axes, panels, short, strip_rows, strict=True):
        _draw_panel(axes, panel, styles, heights, top=_scale(axes, every, plot_share))
        across = axes.get_xaxis_transform()
        if strip_in:  # For the settings whose median is never, with a row for each algorithm.
            axes.fill_between(axes.get_xlim(), plot_share, 1, color="0.94", linewidth=0, transform=across)
            if axes.get_position().x0 == all_axes[0].get_position().x0:
                axes.text(
                    -0.02, (1 + plot_share) / 2, "never", size=9, ha="right", va="center", transform=axes.transAxes
                )
        for row in rows:
            style = styles[row["algorithm"]] | ({} if styles[row["algorithm"]]["marker"] else {"marker": "_"})
            if np.isnan(row["y"]):
                depth = (labels.index(row["algorithm"]) + 0.78) * _STRIP_ROW_IN / strip_in
                _mark(axes, row, (row["x"], 1 - (1 - plot_share) * depth), style, across)
            else:
                _mark(axes, row, (row["x"], row["y"]), style, axes.transData, below=_is_under_another(row, rows))
    return figure


def _short_of_target(panel: Panel, heights: Any) -> list[dict[Any, Any]]:
    """The rows of which some seed missed the target, each with its place."""
    placed = [rows.assign(x=rows["x"] + panel.shift(label)) for label, rows in panel.lines.items()]
    table = pd.concat([*placed, *(rows.assign(x=(len(panel.values) - 1) / 2) for rows in panel.levels.values())])
    table = table.assign(y=heights(table)[0].to_numpy())
    return table[(table["reached"] < table["seeds"]) & table["target"].notna()].to_dict("records")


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


def _is_under_another(row: dict[Any, Any], rows: list[dict[Any, Any]]) -> bool:
    """At the same swept value, where their two counts could be written over each other."""
    return any(abs(other["x"] - row["x"]) < 0.5 and (other["y"], other["x"]) > (row["y"], row["x"]) for other in rows)


def _mark(
    axes: Axes, row: dict[Any, Any], at: tuple[float, float], style: dict[str, Any], transform: Any, below: bool = False
) -> None:
    axes.plot(*at, marker=style["marker"], color=style["color"], markerfacecolor="white", ms=4.5, transform=transform)
    text, offset_pt = f"{row['reached']}/{row['seeds']}", (0, -10 if below else 4)
    axes.annotate(text, at, offset_pt, xycoords=transform, textcoords="offset points", ha="center", size=SMALL_PT - 1)
