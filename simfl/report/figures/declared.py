"""The charts that the parts of an algorithm declare for their columns of updates.csv."""

from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from simfl.charts import Heatmap, Trend
from simfl.report.escaping import one_line
from simfl.report.figures.chart import Chart, Layout, line_legend, line_style
from simfl.report.logged import numbers
from simfl.report.samples import MOST_RUNS
from simfl.report.units import TIME, unit_for
from simfl.report.view import View
from simfl.results.folder import UPDATES_FILE

_TREND_GROUPS = 30
_HEATMAP_GROUPS = 60
_GREYS = ["1.0", "0.59", "0.0"]
"""The shades at the start, the middle and the end of a heatmap's scale."""
_NO_NUMBER = "#F0C040"


def declared_charts(view: View) -> list[Chart]:
    """The trends and then the heatmaps, each for the first run of the first settings that declare it."""
    results = view.results
    titles = {view.run_name(setting.runs[0]): view.run_title(setting) for setting in view.shown}
    first_runs = [setting.runs[0] for setting in view.shown]
    declared = [(chart, run) for run in first_runs for chart in results.records[run["path"]].charts]
    distinct = {repr(chart): chart for chart, _ in declared}.values()
    charts, uses = [], Counter[str]()
    for chart in sorted(distinct, key=lambda chart: isinstance(chart, Heatmap)):
        if isinstance(chart, Trend) and results.is_plan:  # What a plan logs may be stand-ins for trained values.
            continue
        paths = {view.run_name(run): run["path"] for own, run in declared if repr(own) == repr(chart)}
        tables = []
        for run_name, path in list(paths.items())[:MOST_RUNS]:
            jobs = pd.read_csv(results.folder / path / UPDATES_FILE, low_memory=False)
            table = _trend_table(chart, jobs) if isinstance(chart, Trend) else _heatmap_table(chart, jobs)
            if not table.empty:
                tables.append(table.assign(run=run_name)[["run", *table.columns]])
        if tables:
            table = pd.concat(tables)
            uses[chart.name] += 1  # Different charts may share a name, but not their files.
            name = chart.name if uses[chart.name] == 1 else f"{chart.name}-{uses[chart.name]}"
            draw = partial(_draw_trend, chart) if isinstance(chart, Trend) else partial(_draw_heatmap, chart)
            titled = table.assign(run=table["run"].map(titles))
            charts.append(Chart(name, one_line(chart.caption), table, partial(draw, titled)))
    return charts


def _trend_table(trend: Trend, jobs: pd.DataFrame) -> pd.DataFrame:
    arrived = jobs[jobs["arrival_s"].notna()].reset_index(drop=True)
    groups = arrived.index * _TREND_GROUPS // max(len(arrived), 1)
    times_s, tables = arrived["arrival_s"].groupby(groups).mean(), []
    for column in trend.panels:
        values = numbers(arrived[column]).groupby(groups)
        spread = {"mean": values.mean(), "lower": values.quantile(0.25), "upper": values.quantile(0.75)}
        tables.append(pd.DataFrame({"value": column, "time_s": times_s, **spread}))
    return pd.concat(tables).dropna(subset="mean")


def _draw_trend(trend: Trend, table: pd.DataFrame) -> Figure:
    unit = unit_for(table["time_s"], TIME)
    styles = {name: line_style(number, marker="") for number, name in enumerate(table["run"].unique())}
    note = f"Mean and quartiles of {_TREND_GROUPS} groups of arrivals."
    x_label = f"Simulated time ({unit.name})"
    layout = Layout(x_label, legend=line_legend(styles), note=note, most_columns=1, panel_in=0.85)
    figure, all_axes = layout.build(list(trend.panels.values()))
    for axes, column in zip(all_axes, trend.panels, strict=True):
        for name, style in styles.items():
            rows = table[(table["run"] == name) & (table["value"] == column)]
            times = rows["time_s"] / unit.size
            axes.fill_between(times, rows["lower"], rows["upper"], color=style["color"], alpha=0.15, linewidth=0)
            axes.plot(times, rows["mean"], **style)
        axes.set_xlim(0, table["time_s"].max() / unit.size)
    return figure


def _heatmap_table(heatmap: Heatmap, jobs: pd.DataFrame) -> pd.DataFrame:
    """Jobs that were cut short count only if no other job logged the column."""
    logged = jobs.dropna(subset=heatmap.columns)
    if logged.empty:
        return pd.DataFrame()
    is_whole = logged["trained_s"].notna() & (logged["interrupted"] == 0)
    shown = logged[is_whole] if is_whole.any() else logged
    values = shown[heatmap.column].astype(str).str.split(expand=True).apply(numbers).rename(columns=lambda at: at + 1)
    if heatmap.share_left_of:
        values = (1 - values.div(numbers(shown[heatmap.share_left_of]), axis=0)).fillna(0.0)
    edges_s = np.unique(np.quantile(shown["start_s"], np.arange(_HEATMAP_GROUPS) / _HEATMAP_GROUPS, method="lower"))
    table: pd.DataFrame = values.groupby(edges_s[np.searchsorted(edges_s, shown["start_s"], side="right") - 1]).mean()
    table = table.assign(from_s=edges_s, to_s=[*edges_s[1:], jobs["end_s"].max()])
    return table.melt(["from_s", "to_s"], var_name=heatmap.row, value_name=heatmap.value)


def _draw_heatmap(heatmap: Heatmap, table: pd.DataFrame) -> Figure:
    unit, runs = unit_for(table["to_s"], TIME), list(table.groupby("run", sort=False))
    finite = table[heatmap.value][np.isfinite(table[heatmap.value])]
    low, high = (0, 1) if heatmap.shades or not finite.any() else (min(finite.min(), 0), max(finite.max(), 0))
    words = heatmap.shades or [f"{value:.3g}" for value in (low, (low + high) / 2, high)]
    shades = dict(zip(words, _GREYS, strict=True)) | ({"no number": _NO_NUMBER} if len(finite) < len(table) else {})
    layout = Layout(
        f"Simulated time ({unit.name})",
        heatmap.row.replace("_", " ").capitalize(),
        {word: Patch(facecolor=shade, edgecolor="0.3", linewidth=0.5) for word, shade in shades.items()},
        heatmap.legend_title,
        note="" if finite.between(low, high).all() else "Some values lie beyond the shades. The CSV has them.",
        most_columns=1,
        panel_in=0.9,
    )
    figure, all_axes = layout.build([str(name) for name, _ in runs])
    greys = colormaps["Greys"].with_extremes(bad=_NO_NUMBER)
    for axes, (_, rows) in zip(all_axes, runs, strict=True):
        grid = rows.pivot(index=heatmap.row, columns="from_s", values=heatmap.value)
        edges = np.array([*grid.columns, rows["to_s"].max()]) / unit.size
        axes.pcolormesh(edges, np.arange(len(grid) + 1) + 0.5, grid.to_numpy(float), cmap=greys, vmin=low, vmax=high)
        axes.set_xlim(0, table["to_s"].max() / unit.size)
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure
