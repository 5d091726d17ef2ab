"""Mid-job requests over time: when clients ask, what it earns them, and the weights of both mixes."""

from functools import partial

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from simfl.report.figures.chart import Chart, line_style
from simfl.report.figures.layout import Layout
from simfl.report.samples import runs_with_column
from simfl.report.units import TIME, unit_for
from simfl.results.tables import Results

_PANELS = {"request_slot": "Request slot", "reward": "Reward", "weight": "Server weight", "beta": "Merge weight"}
_GROUPS = 30


def requests(results: Results) -> Chart | None:
    tables = []
    for name, jobs in [] if results.is_plan else runs_with_column(results, "request_slot"):
        ended = jobs[jobs["arrival_s"].notna()].reset_index(drop=True)
        groups = ended.groupby(ended.index * _GROUPS // max(len(ended), 1))
        for column in _PANELS:
            values = groups[column]
            spread = {"mean": values.mean(), "lower": values.quantile(0.25), "upper": values.quantile(0.75)}
            tables.append(pd.DataFrame({"run": name, "value": column, "time_s": groups["arrival_s"].mean(), **spread}))
    table = pd.concat(tables).dropna(subset="mean") if tables else pd.DataFrame()
    if table.empty:
        return None
    caption = "Request slots, rewards, and the weights of the server's mix (alpha) and the client's merge (beta)."
    return Chart("requests", caption, table, partial(_draw, table))


def _draw(table: pd.DataFrame) -> Figure:
    unit = unit_for(table["time_s"], TIME)
    styles = {name: line_style(number, marker="") for number, name in enumerate(table["run"].unique())}
    legend = {name: Line2D([], [], **style) for name, style in styles.items()}
    note = f"Mean and quartiles of {_GROUPS} groups of arrivals."
    layout = Layout(f"Simulated time ({unit.name})", legend=legend, note=note, most_columns=1, panel_in=0.85)
    figure, all_axes = layout.build(list(_PANELS.values()))
    for axes, column in zip(all_axes, _PANELS, strict=True):
        for name, style in styles.items():
            rows = table[(table["run"] == name) & (table["value"] == column)]
            times = rows["time_s"] / unit.size
            axes.fill_between(times, rows["lower"], rows["upper"], color=style["color"], alpha=0.15, linewidth=0)
            axes.plot(times, rows["mean"], **style)
        axes.set_xlim(0, table["time_s"].max() / unit.size)
    return figure
