"""What accuracy costs: its curves against time, bytes or energy, and the time to the target against a swept key."""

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

from simfl.report.figures.chart import SMALL_PT, Chart, Layout, line_legend, line_style, longest_in, thinned, wrapped
from simfl.report.figures.panels import arrange, key_name, legend_title, line_keys, line_names, value_name, varied_keys
from simfl.report.sheets import divergence_note, early_stop_note
from simfl.report.units import ENERGY, SIZE, TIME, Unit, unit_for
from simfl.results.reading import Results
from simfl.results.settings import are_numbers, in_order

_MOST_POINTS = 400
_ALL_SEEDS = "all"
_Curve = tuple[NDArray[np.float64], NDArray[np.float64]]
"""What was spent by each evaluation, and the accuracy there."""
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
        labels = dict(zip(keys, setting, strict=True)) | {"target": runs["target"].iloc[0]}
        diverged = {"diverged_runs": runs["diverged"].sum()}
        parts += [pd.DataFrame(labels | part | diverged) for part in _over_seeds(curves, cost.column)]
    if not parts:
        return None
    table = pd.concat(parts, ignore_index=True)
    caption = f"Test accuracy against {cost.label.lower()}."
    if table["seeds"].max() > 1:
        caption += " The mean and range of the seeds until the first one stops; the others go on as thin lines."
    missing = len(results.runs) - shown
    note = f"Missing: {missing} of {len(results.runs)} runs, which have no such curve." if missing else ""
    caption, note = f"{caption} {divergence_note(results)}".strip(), f"{divergence_note(results)} {note}".strip()
    return Chart(name, caption, table, partial(_draw_curves, results, table, cost, note))


def _curve(results: Results, path: str, column: str) -> _Curve | None:
    record = results.records[path]
    if record.curve is None or record.curve[column].hasnans:
        return None
    spent, accuracy = record.curve[column].to_numpy(float), record.curve["accuracy"].to_numpy()
    if column == "time_s" and record.outcome["end_s"] > spent[-1]:  # An unchanged model is not evaluated again.
        return np.append(spent, record.outcome["end_s"]), np.append(accuracy, accuracy[-1])
    return spent, accuracy


def _over_seeds(curves: Mapping[int, _Curve], column: str) -> Iterator[dict[str, Any]]:
    """Past the first stop, a mean would be of the slow seeds alone, or of values that nobody measured."""
    if not curves:
        return
    first_stop = min(spent[-1] for spent, _ in curves.values())
    until_then = np.concatenate([spent[spent <= first_stop] for spent, _ in curves.values()])
    grid = thinned(np.unique(until_then), _MOST_POINTS)
    seeds = np.array([_held(curve, grid) for curve in curves.values()])
    spread = {"accuracy": seeds.mean(axis=0), "lowest": seeds.min(axis=0), "highest": seeds.max(axis=0)}
    yield {"seed": _ALL_SEEDS, "seeds": len(curves), column: grid} | spread
    for seed, curve in curves.items():
        if curve[0][-1] > first_stop:
            grid = thinned(np.unique([first_stop, *curve[0][curve[0] > first_stop]]), _MOST_POINTS)
            yield {"seed": str(seed), "seeds": 1, column: grid, "accuracy": _held(curve, grid)}


def _held(curve: _Curve, grid: NDArray[np.float64]) -> NDArray[np.float64]:
    spent, accuracy = curve
    return accuracy[np.maximum(np.searchsorted(spent, grid, side="right") - 1, 0)]


def _draw_curves(results: Results, table: pd.DataFrame, cost: _Cost, note: str) -> Figure:
    lines_by, panels_by = line_keys(results)
    unit = unit_for([table[cost.column].max()], cost.units)
    table = table.assign(x=table[cost.column] / unit.size)
    panels, cut_note = arrange(table, lines_by, panels_by)
    styles = {name: line_style(number) for number, name in enumerate(line_names(panels))}
    x_label = f"{cost.label} ({unit.name})"
    layout = Layout(x_label, "Test accuracy (%)", line_legend(styles), legend_title(lines_by), cut_note + note)
    figure, all_axes = layout.build([panel.title for panel in panels])
    heights = 100 * table[["accuracy", "lowest", "highest", "target"]]
    y_limits = max(heights.min().min() - 3, 0), heights.max().max() + 3
    for axes, panel in zip(all_axes, panels, strict=True):
        for number, (name, rows) in enumerate(panel.lines.items()):
            _draw_setting(axes, rows, styles[name], (number + 0.5) / len(panel.lines))
        for target in {rows["target"].iloc[0] for rows in panel.lines.values() if rows["target"].iloc[0] > 0}:
            axes.axhline(100 * target, color="0.45", linewidth=0.6, zorder=1)
        axes.set(xlim=(0, 1.03 * table["x"].max() or 1), ylim=y_limits)
    return figure


def _draw_setting(axes: Axes, rows: pd.DataFrame, style: dict[str, Any], marker_offset: float) -> None:
    seed, x = rows["seed"].to_numpy(), rows["x"].to_numpy()
    accuracy, lowest, highest = 100 * rows[["accuracy", "lowest", "highest"]].to_numpy().T
    colour, mean = style["color"], seed == _ALL_SEEDS
    if rows["seeds"].iloc[0] > 1:
        axes.fill_between(x[mean], lowest[mean], highest[mean], step="post", color=colour, alpha=0.16, linewidth=0)
    if not mean.all():
        gaps = np.flatnonzero(seed[~mean][1:] != seed[~mean][:-1]) + 1  # One artist, lifted between seeds.
        tails = (np.insert(values[~mean], gaps, np.nan) for values in (x, accuracy))
        axes.step(*tails, where="post", color=colour, linewidth=0.4, alpha=0.6)
    # Staggered, so that the markers of lines that coincide all show.
    marked = np.unique(np.searchsorted(x[mean], (np.arange(4) + marker_offset) / 4 * x[mean][-1])).tolist()
    axes.step(x[mean], accuracy[mean], where="post", markevery=marked, zorder=3, **style)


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
    return Chart("time_to_target", caption, table, partial(_draw_sweep, table, keys[0], keys[1:], caveat.strip()))


def _draw_sweep(table: pd.DataFrame, key: str, other_keys: list[str], caveat: str) -> Figure:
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
    panels, cut_note = arrange(table, ["algorithm"], other_keys)
    styles = {name: line_style(number) for number, name in enumerate(line_names(panels))}
    stranded = [[name for name, rows in panel.lines.items() if rows["y"].hasnans] for panel in panels]
    strip_in = _STRIP_ROW_IN * max(map(len, stranded))

    ticks = [wrapped(value_name(value), 1.5, most_lines=1) for value in values]
    is_upright = longest_in(ticks) * len(ticks) > {1: 2.9, 2: 2.3, 4: 2.3}.get(len(panels), 1.55)
    goal = f"{100 * targets[0]:g}%" if len(targets) == 1 else "target"
    layout = Layout(
        key_name(key),
        f"Time to {goal} ({unit.name})",
        line_legend(styles),
        note=f"{cut_note}{_note(table)} {caveat}",
        panel_in=_PLOT_IN + strip_in,
        x_ticks_in=longest_in(ticks) + 0.1 if is_upright else 0.2,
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
