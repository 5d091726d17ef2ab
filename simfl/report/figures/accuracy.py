"""Accuracy against what was spent on it: simulated time, bytes or energy."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from simfl.report.figures.chart import Chart, line_legend, line_style
from simfl.report.figures.layout import Layout
from simfl.report.figures.panels import MOST_PANELS, arrange, cut_note, legend_title, line_keys, line_names
from simfl.report.notes import divergence_note
from simfl.report.units import ENERGY, SIZE, TIME, Unit, unit_for
from simfl.results.reading import Results

_MOST_POINTS = 400
_ALL_SEEDS = "all"
_Curve = tuple[NDArray[np.float64], NDArray[np.float64]]
"""What was spent by each evaluation, and the accuracy there."""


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
    return Chart(name, caption, table, partial(_draw, results, table, cost, note))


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
    grid = _thinned(np.unique(np.concatenate([spent[spent <= first_stop] for spent, _ in curves.values()])))
    seeds = np.array([_held(curve, grid) for curve in curves.values()])
    spread = {"accuracy": seeds.mean(axis=0), "lowest": seeds.min(axis=0), "highest": seeds.max(axis=0)}
    yield {"seed": _ALL_SEEDS, "seeds": len(curves), column: grid} | spread
    for seed, curve in curves.items():
        if curve[0][-1] > first_stop:
            grid = _thinned(np.unique([first_stop, *curve[0][curve[0] > first_stop]]))
            yield {"seed": str(seed), "seeds": 1, column: grid, "accuracy": _held(curve, grid)}


def _held(curve: _Curve, grid: NDArray[np.float64]) -> NDArray[np.float64]:
    spent, accuracy = curve
    return accuracy[np.maximum(np.searchsorted(spent, grid, side="right") - 1, 0)]


def _thinned(grid: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(grid[np.linspace(0, len(grid) - 1, min(len(grid), _MOST_POINTS)).round().astype(int)])


def _draw(results: Results, table: pd.DataFrame, cost: _Cost, note: str) -> Figure:
    lines_by, panels_by = line_keys(results)
    unit = unit_for([table[cost.column].max()], cost.units)
    table = table.assign(x=table[cost.column] / unit.size)
    panels = arrange(table, lines_by, panels_by)
    note, panels = cut_note(panels) + note, panels[:MOST_PANELS]
    styles = {name: line_style(number) for number, name in enumerate(line_names(panels))}
    x_label = f"{cost.label} ({unit.name})"
    layout = Layout(x_label, "Test accuracy (%)", line_legend(styles), legend_title(lines_by), note)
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
