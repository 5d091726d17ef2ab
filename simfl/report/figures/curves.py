"""A score against time, bytes or energy: one panel, in which the settings meet."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from simfl.report.figures.chart import Chart, Layout, line_legend, line_style, thinned
from simfl.report.notes import divergence_note
from simfl.report.units import ENERGY, SIZE, TIME, Unit, amount, unit_for
from simfl.report.view import Display, Setting, View
from simfl.results.reading import Results
from simfl.results.records import RunRecord
from simfl.scenario.metrics import VALIDATION, Metric

_MOST_POINTS, _MOST_POINTS_DRAWN = 400, 2000
_ALL_SEEDS = "all"
_PANEL_IN = 2.15
_Curve = tuple[NDArray[np.float64], NDArray[np.float64]]
"""What was spent by each evaluation, and the score there."""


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


def accuracy_chart(view: View, name: str) -> Chart | None:
    """Its table has every setting, as it was measured."""
    results, cost, parts = view.results, COSTS[name], []
    for setting, runs in results.runs.groupby(results.setting_keys, sort=False):
        target = runs["target"].iloc[0] if results.metric.name in set(runs["metric"]) else np.nan
        labels = dict(zip(results.setting_keys, setting, strict=True)) | {"target": target}
        curves, diverged = _curves(results, runs.to_dict("records"), cost), {"diverged_runs": runs["diverged"].sum()}
        parts += [pd.DataFrame(labels | part | diverged) for part in _over_seeds(curves, cost.column)]
    drawn = {each: curves for each in view.featured if (curves := _curves(results, each.runs, cost, view.display))}
    if not drawn:
        return None
    table = pd.concat(parts, ignore_index=True).rename(columns={"score": results.metric.name})
    note = " ".join(filter(None, _notes(view, drawn)))
    caption = f"{axis_title(results.metric)} against {cost.label.lower()}."
    return Chart(name, caption, table, partial(_draw, view, drawn, cost, note))


def axis_title(metric: Metric) -> str:
    is_on_test_set = metric.name != "train_loss" and not metric.name.startswith(VALIDATION)
    return f"Test {metric.title}" if is_on_test_set else metric.heading


def _curves(
    results: Results, runs: list[dict[Any, Any]], cost: _Cost, display: Display | None = None
) -> dict[int, _Curve]:
    """As they were measured, or with a `display` as they are drawn."""
    curves = {}
    for run in runs:
        record = results.records[run["path"]]
        if record.curve is None or record.curve[cost.column].hasnans or results.metric.name not in record.curve:
            continue
        curve = _curve(record, results.metric.name, cost.column, display)
        if display and display.until_s < record.outcome["end_s"]:
            curve = _cut(curve, record, results.metric.name, cost.column, display)
        curves[run["seed"]] = curve
    return curves


def _curve(record: RunRecord, metric: str, column: str, display: Display | None) -> _Curve:
    assert record.curve is not None
    spent, score = record.curve[column].to_numpy(float), record.curve[metric].to_numpy()
    score = np.where(np.isfinite(score), score, np.nan)
    if display and display.smooth > 1:
        score = _smoothed(score, display.smooth)
    elif display and record.changes is not None:
        spent, score = _with_plateaus((spent, score), record.changes[column].to_numpy(float))
    if column == "time_s" and record.outcome["end_s"] > spent[-1]:  # An unchanged model is not tested again.
        spent, score = np.append(spent, record.outcome["end_s"]), np.append(score, score[-1])
    return spent, score


def _over_seeds(curves: Mapping[int, _Curve], column: str) -> Iterator[dict[str, Any]]:
    """Past the first stop, a mean would be of the slow seeds alone, or of values that nobody measured."""
    if not curves:
        return
    first_stop, grid = _first_stop(curves), _grid(curves)
    grid = thinned(grid[grid <= first_stop], _MOST_POINTS)
    seeds = np.array([_held(curve, grid) for curve in curves.values()])
    spread = {"score": seeds.mean(axis=0), "lowest": seeds.min(axis=0), "highest": seeds.max(axis=0)}
    yield {"seed": _ALL_SEEDS, "seeds": len(curves), column: grid} | spread | {"standard_error": _standard_error(seeds)}
    for seed, curve in curves.items():
        if curve[0][-1] > first_stop:
            grid = thinned(np.unique([first_stop, *curve[0][curve[0] > first_stop]]), _MOST_POINTS)
            yield {"seed": str(seed), "seeds": 1, column: grid, "score": _held(curve, grid)}


def _standard_error(seeds: NDArray[np.float64]) -> NDArray[np.float64]:
    errors = seeds.std(axis=0, ddof=1) / np.sqrt(len(seeds)) if len(seeds) > 1 else np.full(seeds.shape[1], np.nan)
    return np.asarray(errors)


def _first_stop(curves: Mapping[int, _Curve]) -> float:
    return float(min(spent[-1] for spent, _ in curves.values()))


def _grid(curves: Mapping[int, _Curve]) -> NDArray[np.float64]:
    return np.unique(np.concatenate([spent for spent, _ in curves.values()]))


def _held(curve: _Curve, grid: NDArray[np.float64]) -> NDArray[np.float64]:
    spent, score = curve
    return score[np.maximum(np.searchsorted(spent, grid, side="right") - 1, 0)]


def _with_plateaus(curve: _Curve, changes: NDArray[np.float64]) -> _Curve:
    """A line straight to the next evaluation would credit a long round with progress before it has ended."""
    spent, score = curve
    ends = np.maximum(spent, np.nextafter(changes, -np.inf))
    flat = np.flatnonzero(ends > spent)
    return np.insert(spent, flat + 1, ends[flat]), np.insert(score, flat + 1, score[flat])


def _cut(curve: _Curve, record: RunRecord, metric: str, column: str, display: Display) -> _Curve:
    """The last score goes by the time, since a cost may stand still while the score moves."""
    assert record.curve is not None
    spent, score = curve
    spent_by_then = np.interp(display.until_s, record.curve["time_s"], record.curve[column])
    end = display.until_s if column == "time_s" else spent_by_then
    last_score = np.interp(display.until_s, *_curve(record, metric, "time_s", display))
    return np.append(spent[spent < end], end), np.append(score[spent < end], last_score)


def _smoothed(score: NDArray[np.float64], count: int) -> NDArray[np.float64]:
    """Centred, and narrower towards the ends, so that a rising curve is neither delayed nor lifted at its start."""
    places = np.arange(len(score))
    reach = np.minimum(count // 2, np.minimum(places, places[::-1]))
    return np.array([score[at - own : at + own + 1].mean() for at, own in zip(places, reach, strict=True)])


def _notes(view: View, drawn: Mapping[Setting, Mapping[int, _Curve]]) -> Iterator[str]:
    seeds = sorted({len(curves) for curves in drawn.values()})
    yield (
        "One seed."
        if seeds == [1]
        else f"Lines: the mean of {' or '.join(map(str, seeds))} seeds. Bands: one standard error."
    )
    if any(_grid(curves)[-1] > 1.02 * _first_stop(curves) for curves in drawn.values()):
        yield "Thin: seeds that have stopped keep their last score."
    if any(not np.isnan(setting.row["target"]) for setting in drawn):
        yield "Horizontal line: the target."
    if view.display.smooth > 1:
        yield f"Smoothed over {view.display.smooth} evaluations."
    if any(run["end_s"] > view.display.until_s for setting in drawn for run in setting.runs):
        yield f"Only the first {amount(view.display.until_s, TIME)} of each run."
    yield view.featured_note
    yield divergence_note(view.results)
    run_count = sum(len(setting.runs) for setting in view.featured)
    if missing := run_count - sum(map(len, drawn.values())):
        yield f"Missing: {missing} of {run_count} runs, which have no such curve."


def _draw(view: View, drawn: Mapping[Setting, Mapping[int, _Curve]], cost: _Cost, note: str) -> Figure:
    metric, scale = view.results.metric, 100 if view.results.metric.is_share else 1
    unit = unit_for((_grid(curves)[-1] for curves in drawn.values()), cost.units)
    styles = {setting: line_style(view.featured.index(setting)) for setting in drawn}
    legend = line_legend({view.title(setting): style for setting, style in styles.items()})
    y_label = axis_title(metric) + (" (%)" if metric.is_share else "")
    layout = Layout(f"{cost.label} ({unit.name})", y_label, legend, view.legend_title, note, panel_in=_PANEL_IN)
    figure, [axes] = layout.build([""])
    heights, starts = [], []
    for number, (setting, curves) in enumerate(drawn.items()):
        first_stop = _first_stop(curves)
        grid = np.unique([*thinned(_grid(curves), _MOST_POINTS_DRAWN), first_stop])
        seeds = scale * np.array([np.interp(grid, *curve) for curve in curves.values()])
        _draw_setting(axes, grid / unit.size, seeds, grid <= first_stop, styles[setting], (number + 0.5) / len(drawn))
        mean, error = seeds.mean(axis=0), np.nan_to_num(_standard_error(seeds))
        heights += [height for height in [*mean - error, *mean + error] if np.isfinite(height)]
        starts += [known[0] for known in (own[np.isfinite(own)] for own in seeds) if len(known)]
    targets = {
        scale * each.row["target"]
        for each in drawn
        if each.row["metric"] == metric.name and not np.isnan(each.row["target"])
    }
    for target in sorted(targets):
        axes.axhline(target, color="0.45", linewidth=0.7, zorder=1)
    axes.set_xlim(0, 1.02 * max(_grid(curves)[-1] for curves in drawn.values()) / unit.size or 1)
    axes.set_ylim(_y_limits([*heights, *targets], [*starts, *targets], metric))
    return figure


def _y_limits(heights: list[float], anchors: list[float], metric: Metric) -> tuple[float, float]:
    """A metric without bounds is cut a little beyond its first scores, or one diverged run would flatten the rest."""
    if not heights:
        return 0, 1
    least, most = min(heights), max(heights)
    if metric.is_share:
        return max(least - 3, 0), most + 4
    if least == most:
        return least - 1, most + 1
    if metric.better == "lower":
        most = min(most, max(anchors) + 0.5 * ((max(anchors) - least) or abs(least) or 1))
    else:
        least = max(least, min(anchors) - 0.5 * ((most - min(anchors)) or abs(most) or 1))
    margin = 0.05 * (most - least)
    return max(least - margin, metric.bounds[0]), most + margin


def _draw_setting(
    axes: Axes, x: NDArray[Any], seeds: NDArray[Any], all_run: NDArray[Any], style: dict[str, Any], marker_offset: float
) -> None:
    mean, colour, last = seeds.mean(axis=0), style["color"], all_run.sum() - 1
    if len(seeds) > 1:
        lower, upper = (mean + sign * _standard_error(seeds) for sign in (-1, 1))
        axes.fill_between(x[all_run], lower[all_run], upper[all_run], color=colour, alpha=0.16, linewidth=0)
        axes.plot(x[last:], mean[last:], color=colour, linewidth=0.6, zorder=2)
    # Staggered, so that the markers of lines that coincide all show.
    marked = np.unique(np.searchsorted(x, (np.arange(4) + marker_offset) / 4 * x[last])).tolist()
    axes.plot(x[all_run], mean[all_run], markevery=marked, zorder=3, **style)
