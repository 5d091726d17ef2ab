"""What a score costs: its curves against time, bytes or energy, and the time to the target against a swept key."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from numpy.typing import NDArray

from simfl.report.figures.chart import SMALL_PT, Chart, Layout, line_legend, line_style, thinned
from simfl.report.figures.panels import (
    SweepAxis,
    arrange,
    key_name,
    legend_title,
    line_keys,
    line_names,
    shift_of,
    varied_keys,
)
from simfl.report.notes import divergence_note, early_stop_note
from simfl.report.scores import goal_of
from simfl.report.units import ENERGY, SIZE, TIME, Unit, unit_for
from simfl.results.reading import Results
from simfl.results.settings import in_order
from simfl.scenario.metrics import VALIDATION, Metric

_MOST_POINTS = 400
_ALL_SEEDS = "all"
_Curve = tuple[NDArray[np.float64], NDArray[np.float64]]
"""What was spent by each evaluation, and the score there."""
_TIMES = {part: f"time_to_target{part}_s" for part in ("", "_low", "_high", "_median")}
_PLOT_IN = 1.9
_STRIP_ROW_IN = 0.24
_LOG_FROM_RATIO = 12


@dataclass(frozen=True)
class _Cost:
    column: str
    label: str
    units: list[Unit]


COSTS = {
    "time_to_accuracy": _Cost("time_s", "Simulated time", TIME),
    "accuracy_by_bytes": _Cost("bytes", "Data moved, down and up", SIZE),
    "accuracy_by_energy": _Cost("energy_j", "Clients' energy", ENERGY),
}


def accuracy_chart(results: Results, name: str) -> Chart | None:
    cost, keys, parts, shown = COSTS[name], results.setting_keys, [], 0
    for setting, runs in results.runs.groupby(keys, sort=False):
        curves = {
            seed: curve
            for seed, path in zip(runs["seed"], runs["path"], strict=True)
            if (curve := _curve(results, path, cost.column))
        }
        shown += len(curves)
        target = runs["target"].iloc[0] if results.metric.name in set(runs["metric"]) else np.nan
        labels = dict(zip(keys, setting, strict=True)) | {"target": target}
        diverged = {"diverged_runs": runs["diverged"].sum()}
        parts += [pd.DataFrame(labels | part | diverged) for part in _over_seeds(curves, cost.column)]
    if not parts:
        return None
    table = pd.concat(parts, ignore_index=True)
    caption = f"{axis_title(results.metric)} against {cost.label.lower()}."
    if table["seeds"].max() > 1:
        caption += " The mean and range of the seeds until the first one stops; the others go on as thin lines."
    missing = len(results.runs) - shown
    note = f"Missing: {missing} of {len(results.runs)} runs, which have no such curve." if missing else ""
    caption, note = f"{caption} {divergence_note(results)}".strip(), f"{divergence_note(results)} {note}".strip()
    named = table.rename(columns={"score": results.metric.name})
    return Chart(name, caption, named, partial(_draw_curves, results, table, cost, note))


def _curve(results: Results, path: str, column: str) -> _Curve | None:
    record = results.records[path]
    if record.curve is None or record.curve[column].hasnans or results.metric.name not in record.curve:
        return None
    spent, score = record.curve[column].to_numpy(float), record.curve[results.metric.name].to_numpy()
    score = np.where(np.isfinite(score), score, np.nan)
    if column == "time_s" and record.outcome["end_s"] > spent[-1]:  # An unchanged model is not evaluated again.
        return np.append(spent, record.outcome["end_s"]), np.append(score, score[-1])
    return spent, score


def axis_title(metric: Metric) -> str:
    is_on_test_set = metric.name != "train_loss" and not metric.name.startswith(VALIDATION)
    return f"Test {metric.title}" if is_on_test_set else metric.heading


def _over_seeds(curves: Mapping[int, _Curve], column: str) -> Iterator[dict[str, Any]]:
    """Past the first stop, a mean would be of the slow seeds alone, or of values that nobody measured."""
    if not curves:
        return
    first_stop = min(spent[-1] for spent, _ in curves.values())
    until_then = np.concatenate([spent[spent <= first_stop] for spent, _ in curves.values()])
    grid = thinned(np.unique(until_then), _MOST_POINTS)
    seeds = np.array([_held(curve, grid) for curve in curves.values()])
    spread = {"score": seeds.mean(axis=0), "lowest": seeds.min(axis=0), "highest": seeds.max(axis=0)}
    yield {"seed": _ALL_SEEDS, "seeds": len(curves), column: grid} | spread
    for seed, curve in curves.items():
        if curve[0][-1] > first_stop:
            grid = thinned(np.unique([first_stop, *curve[0][curve[0] > first_stop]]), _MOST_POINTS)
            yield {"seed": str(seed), "seeds": 1, column: grid, "score": _held(curve, grid)}


def _held(curve: _Curve, grid: NDArray[np.float64]) -> NDArray[np.float64]:
    spent, score = curve
    return score[np.maximum(np.searchsorted(spent, grid, side="right") - 1, 0)]


def _draw_curves(results: Results, table: pd.DataFrame, cost: _Cost, note: str) -> Figure:
    lines_by, panels_by = line_keys(results)
    unit = unit_for([table[cost.column].max()], cost.units)
    metric, heights = results.metric, ["score", "lowest", "highest", "target"]
    table = table.assign(x=table[cost.column] / unit.size, **(100 if metric.is_share else 1) * table[heights])
    panels, cut_note = arrange(table, lines_by, panels_by)
    styles = {name: line_style(number) for number, name in enumerate(line_names(panels))}
    x_label = f"{cost.label} ({unit.name})"
    y_label = axis_title(metric) + (" (%)" if metric.is_share else "")
    layout = Layout(x_label, y_label, line_legend(styles), legend_title(lines_by), cut_note + note)
    figure, all_axes = layout.build([panel.title for panel in panels])
    y_limits = _y_limits(table, metric)
    for axes, panel in zip(all_axes, panels, strict=True):
        for number, (name, rows) in enumerate(panel.lines.items()):
            _draw_setting(axes, rows, styles[name], (number + 0.5) / len(panel.lines))
        for target in {rows["target"].iloc[0] for rows in panel.lines.values() if not rows["target"].hasnans}:
            axes.axhline(target, color="0.45", linewidth=0.6, zorder=1)
        axes.set(xlim=(0, 1.03 * table["x"].max() or 1), ylim=y_limits)
    return figure


def _y_limits(table: pd.DataFrame, metric: Metric) -> tuple[float, float]:
    """A metric without bounds is cut a little beyond its first scores, or one diverged run would flatten the rest."""
    heights = table[["score", "lowest", "highest", "target"]]
    least, most = heights.min().min(), heights.max().max()
    if metric.is_share:
        return max(least - 3, 0), most + 3
    if not least < most or table["score"].isna().all():
        return (0, 1) if np.isnan(least) else (least - 1, most + 1)
    start = table.loc[table["x"] == table.dropna(subset="score")["x"].min(), "score"]
    anchors = pd.concat([start, table["target"]])
    if metric.better == "lower":
        most = min(most, anchors.max() + 0.5 * ((anchors.max() - least) or abs(least) or 1))
    else:
        least = max(least, anchors.min() - 0.5 * ((most - anchors.min()) or abs(most) or 1))
    margin = 0.04 * (most - least)
    return max(least - margin, metric.bounds[0]), most + margin


def _draw_setting(axes: Axes, rows: pd.DataFrame, style: dict[str, Any], marker_offset: float) -> None:
    seed, x = rows["seed"].to_numpy(), rows["x"].to_numpy()
    score, lowest, highest = rows[["score", "lowest", "highest"]].to_numpy().T
    colour, mean = style["color"], seed == _ALL_SEEDS
    if rows["seeds"].iloc[0] > 1:
        axes.fill_between(x[mean], lowest[mean], highest[mean], step="post", color=colour, alpha=0.16, linewidth=0)
    if not mean.all():
        gaps = np.flatnonzero(seed[~mean][1:] != seed[~mean][:-1]) + 1  # One artist, lifted between seeds.
        tails = (np.insert(values[~mean], gaps, np.nan) for values in (x, score))
        axes.step(*tails, where="post", color=colour, linewidth=0.4, alpha=0.6)
    # Staggered, so that the markers of lines that coincide all show.
    marked = np.unique(np.searchsorted(x[mean], (np.arange(4) + marker_offset) / 4 * x[mean][-1])).tolist()
    axes.step(x[mean], score[mean], where="post", markevery=marked, zorder=3, **style)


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
    if lost := sum(record.curve is None for record in results.records.values()):
        caveat += f" Failed or unfinished, and counted as not reached: {lost} of {len(results.runs)} runs."
    goals = {goal_of(results, row) for row in results.summary.dropna(subset="target").to_dict("records")}
    goal = min(goals).replace("% accuracy", "%") if len(goals) == 1 else "target"
    return Chart("time_to_target", caption, table, partial(_draw_sweep, table, keys[0], keys[1:], goal, caveat.strip()))


def _draw_sweep(table: pd.DataFrame, key: str, other_keys: list[str], goal: str, caveat: str) -> Figure:
    values = in_order(table[key])
    table = table[table["target"].notna()]
    centre_s = table[_TIMES[""]].fillna(table[_TIMES["_median"]]).replace(np.inf, np.nan)
    unit = unit_for(centre_s, TIME)
    table = table.assign(
        x=table[key].map(values.index),
        y=centre_s / unit.size,
        low=table[_TIMES["_low"]] / unit.size,
        high=table[_TIMES["_high"]] / unit.size,
    )
    panels, cut_note = arrange(table, ["algorithm"], other_keys)
    styles = {name: line_style(number) for number, name in enumerate(line_names(panels))}
    stranded = [[name for name, rows in panel.lines.items() if rows["y"].hasnans] for panel in panels]
    strip_in = _STRIP_ROW_IN * max(map(len, stranded))

    across = SweepAxis(values, room_in={1: 2.9, 2: 2.3, 4: 2.3}.get(len(panels), 1.55))
    layout = Layout(
        key_name(key),
        f"Time to {goal} ({unit.name})",
        line_legend(styles),
        note=f"{cut_note}{_note(table)} {caveat}",
        panel_in=_PLOT_IN + strip_in,
        x_ticks_in=across.ticks_in,
    )
    figure, all_axes = layout.build([panel.title for panel in panels])
    plot_share = _PLOT_IN / (_PLOT_IN + strip_in)
    for axes, panel, names in zip(all_axes, panels, stranded, strict=True):
        top = _scale(axes, table, plot_share)
        across.label(axes)
        for number, (name, rows) in enumerate(panel.lines.items()):
            _draw_line(axes, rows.sort_values("x"), across.style(styles[name]), shift_of(number, len(panel.lines)), top)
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
