"""Which layers were frozen when."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from simfl.report.figures.chart import Chart
from simfl.report.figures.layout import Layout
from simfl.report.samples import runs_with_column
from simfl.report.units import TIME, unit_for
from simfl.results.tables import Results

_GROUPS = 60


def frozen_layers(results: Results) -> Chart | None:
    tables = [_shares(jobs).assign(run=name) for name, jobs in runs_with_column(results, "frozen_after") if len(jobs)]
    if not tables:
        return None
    table = pd.concat(tables)[["run", "from_s", "to_s", "layer", "frozen_share"]]
    caption = "The share of a job's steps for which each layer was frozen, by the time at which the job started."
    return Chart("frozen_layers", caption, table, partial(_draw, table))


def _shares(jobs: pd.DataFrame) -> pd.DataFrame:
    is_whole = jobs["trained_s"].notna() & (jobs["interrupted"] == 0)
    whole = jobs[is_whole] if is_whole.any() else jobs
    after = whole["frozen_after"].str.split(expand=True).apply(pd.to_numeric, errors="coerce")
    shares = (1 - after.div(whole["steps"], axis=0)).fillna(0.0).rename(columns=lambda layer: layer + 1)
    edges_s = np.unique(np.quantile(whole["start_s"], np.arange(_GROUPS) / _GROUPS, method="lower"))
    table: pd.DataFrame = shares.groupby(edges_s[np.searchsorted(edges_s, whole["start_s"], side="right") - 1]).mean()
    table = table.assign(from_s=edges_s, to_s=[*edges_s[1:], jobs["end_s"].max()])
    return table.melt(["from_s", "to_s"], var_name="layer", value_name="frozen_share")


def _draw(table: pd.DataFrame) -> Figure:
    unit, runs = unit_for(table["to_s"], TIME), list(table.groupby("run", sort=False))
    shades = {"never": "1.0", "half": "0.59", "all steps": "0.0"}
    legend = {name: Patch(facecolor=shade, edgecolor="0.3", linewidth=0.5) for name, shade in shades.items()}
    layout = Layout(f"Simulated time ({unit.name})", "Layer", legend, "Frozen for", most_columns=1, panel_in=0.9)
    figure, all_axes = layout.build([str(name) for name, _ in runs])
    for axes, (_, rows) in zip(all_axes, runs, strict=True):
        grid = rows.pivot(index="layer", columns="from_s", values="frozen_share")
        edges = np.array([*grid.columns, rows["to_s"].max()]) / unit.size
        axes.pcolormesh(edges, np.arange(len(grid) + 1) + 0.5, grid.to_numpy(float), cmap="Greys", vmin=0, vmax=1)
        axes.set_xlim(0, table["to_s"].max() / unit.size)
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure
