"""The accuracy matrix of task streams, and its measures against simulated time."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from simfl.report.figures.chart import SMALL_PT, Chart, Layout, line_legend, line_style
from simfl.report.notes import divergence_note
from simfl.report.units import TIME, unit_for
from simfl.report.view import View
from simfl.results.records import MODES

_ACCURACIES = [f"accuracy_{mode}" for mode in MODES]
_MOST_NUMBERED_TASKS = 5
_MOST_SETTINGS = 9


def continual_charts(view: View) -> list[Chart]:
    if (scores := view.results.tasks).empty:
        return []
    scores = scores.assign(setting=[*map(view.name, scores.to_dict("records"))])
    titles = {setting.name: view.title(setting) for setting in view.shown[:_MOST_SETTINGS]}
    if not scores["setting"].isin(titles).any():
        return []
    caveat = f"The first {_MOST_SETTINGS} of {len(view.shown)} settings. " * (len(view.shown) > _MOST_SETTINGS)
    return [make(scores, titles, caveat + divergence_note(view.results)) for make in (_forgetting, _accuracy_matrix)]


def _titled(table: pd.DataFrame, titles: dict[str, str]) -> pd.DataFrame:
    return table.assign(setting=table["setting"].map(titles)).dropna(subset="setting")


def _accuracy_matrix(scores: pd.DataFrame, titles: dict[str, str], caveat: str) -> Chart:
    table = scores.groupby(["setting", "after_task", "task"], sort=False)[_ACCURACIES].mean().reset_index()
    caption = "Accuracy on each task after each task, as means over the clients and seeds that got there."
    return Chart("accuracy_matrix", caption, table, partial(_draw_matrices, _titled(table, titles), caveat))


def _forgetting(scores: pd.DataFrame, titles: dict[str, str], caveat: str) -> Chart:
    scores = scores.sort_values("after_task", kind="stable")
    for mode, column in zip(MODES, _ACCURACIES, strict=True):
        cells = ["setting", "seed", "client", "task"]
        earlier = scores.assign(before=scores.groupby(cells)[column].shift())
        scores[f"forgetting_{mode}"] = earlier.groupby(cells)["before"].cummax() - scores[column]
    columns = ["time_s", *_ACCURACIES, *(f"forgetting_{mode}" for mode in MODES)]
    table = scores.sort_index().groupby(["setting", "after_task"], sort=False)[columns].mean().reset_index()
    caption = "The mean accuracy on the tasks so far, and the forgetting, at the mean time at which each task ended."
    return Chart("forgetting", caption, table, partial(_draw_over_time, _titled(table, titles), caveat))


def _draw_matrices(table: pd.DataFrame, caveat: str) -> Figure:
    settings = list(table.groupby("setting", sort=False))
    titles = [f"{name}, task {mode}" for name, _ in settings for mode in MODES]
    note = f"Accuracy (%); darker is higher. {caveat}".strip()
    layout = Layout("On task", "After task", note=note, most_columns=2, panel_in=0.9)
    figure, all_axes = layout.build(titles)
    count = table["after_task"].max()
    for axes, (rows, column) in zip(all_axes, ((r, c) for _, r in settings for c in _ACCURACIES), strict=True):
        grid = np.full((count, count), np.nan)
        grid[rows["after_task"] - 1, rows["task"] - 1] = rows[column]
        edges = np.arange(count + 1) + 0.5
        axes.pcolormesh(edges, edges, grid, cmap="Blues", vmin=0, vmax=1)
        axes.invert_yaxis()
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        numbered = rows[["after_task", "task", column]].to_numpy() if count <= _MOST_NUMBERED_TASKS else ()
        for after, task, value in numbered:
            colour = "white" if value > 0.6 else "black"
            axes.text(task, after, f"{100 * value:.0f}", ha="center", va="center", size=SMALL_PT, color=colour)
    return figure


def _draw_over_time(table: pd.DataFrame, caveat: str) -> Figure:
    unit, settings = unit_for(table["time_s"], TIME), list(table.groupby("setting", sort=False))
    legend = line_legend({str(name): line_style(number) for number, (name, _) in enumerate(settings)})
    panels = {
        f"{measure}_{mode}": f"{measure.capitalize()}, task {mode}"
        for measure in ("accuracy", "forgetting")
        for mode in MODES
    }
    layout = Layout(f"Simulated time ({unit.name})", "Per cent", legend, note=caveat)
    figure, all_axes = layout.build(list(panels.values()))
    for axes, column in zip(all_axes, panels, strict=True):
        for number, (_, rows) in enumerate(settings):
            axes.plot(rows["time_s"] / unit.size, 100 * rows[column], **line_style(number))
        shown = 100 * table.filter(like=column.partition("_")[0]).fillna(0).to_numpy()
        axes.set(xlim=(0, 1.04 * table["time_s"].max() / unit.size), ylim=(shown.min() - 3, shown.max() + 3))
    return figure
