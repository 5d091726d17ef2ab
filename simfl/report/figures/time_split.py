"""Where the time of the server's slots goes."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from simfl.report.figures.chart import Chart
from simfl.report.figures.layout import LETTER_IN, Layout, wrapped
from simfl.results.settings import setting_name
from simfl.results.tables import Results

_PARTS = {"compute": "#003F63", "overhead": "#CC79A7", "transfer": "#F0C040", "waiting": "0.62"}
_MOST_ROWS = 24


def time_split(results: Results) -> Chart | None:
    rows = []
    for run in results.runs.to_dict("records"):
        record = results.records[run["path"]]
        if (jobs := record.jobs) and (total_s := record.outcome.get("concurrency", 0) * record.outcome["end_s"]):
            overhead_s = record.outcome.get("overhead_s", 0.0)
            parts_s = (jobs.compute_s, overhead_s, jobs.busy_s - jobs.compute_s - overhead_s, total_s - jobs.busy_s)
            rows.append([setting_name(run, results.swept_keys), *(max(0.0, part_s) / total_s for part_s in parts_s)])
    if not rows:
        return None
    table = pd.DataFrame(rows, columns=["setting", *_PARTS]).groupby("setting", sort=False).mean().reset_index()
    caption = "The time of all slots, as a mean over seeds. A slot waits while it is empty or its update is held."
    return Chart("time_split", caption, table, partial(_draw, table))


def _draw(table: pd.DataFrame) -> Figure:
    note = f"The first {_MOST_ROWS} of {len(table)} settings." if len(table) > _MOST_ROWS else ""
    table = table.head(_MOST_ROWS)
    ticks = [wrapped(name, 1.9) for name in table["setting"]]
    row_in = 0.14 * max(tick.count("\n") + 1 for tick in ticks) + 0.08
    left_in = 0.15 + LETTER_IN * max(len(line) for tick in ticks for line in tick.split("\n"))
    legend = {name: Patch(color=colour) for name, colour in _PARTS.items() if table[name].any()}
    layout = Layout("Share of slot time (%)", "", legend, note=note, panel_in=row_in * len(table), left_in=left_in)
    figure, [axes] = layout.build([""])
    rows, left = np.arange(len(table)), np.zeros(len(table))
    for name, colour in _PARTS.items():
        axes.barh(rows, 100 * table[name], left=left, color=colour, height=0.7)
        left = left + 100 * table[name].to_numpy()
    axes.set_yticks(rows, ticks, linespacing=1.0)
    axes.set(xlim=(0, 100), ylim=(len(table) - 0.5, -0.5))
    return figure
