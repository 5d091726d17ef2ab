"""Where the time goes: for each client at the start of a run, and for the server's slots over all of it."""

import math
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from simfl.report.figures.chart import Chart
from simfl.report.figures.layout import LETTER_IN, Layout, wrapped
from simfl.report.samples import phases, sample_runs
from simfl.report.units import TIME, unit_for
from simfl.results.reading import Results
from simfl.results.settings import setting_name

_JOBS_SHOWN = 120
_MOST_CLIENTS = 24
_ROW_IN = 0.06
_PHASES = {
    "download": ("#4596D1", 3.0),
    "overhead": ("#CC79A7", 3.0),
    "train": ("#003F63", 3.0),
    "upload": ("#F5CF5A", 3.0),
    "held": ("0.45", 0.8),
}
"""Each one's colour and thickness."""
_ENDS = {"dropped": "x", "failed": "+"}
_PARTS = {"compute": "#003F63", "overhead": "#CC79A7", "transfer": "#F0C040", "waiting": "0.62"}
_MOST_ROWS = 24


def timeline(results: Results) -> Chart | None:
    samples = sample_runs(results)
    if not samples:
        return None
    # One window for all panels, which ends before the busiest becomes a blur.
    ends_s = [sample.jobs["end_s"].head(_JOBS_SHOWN).quantile(0.9) for sample in samples]
    busy_ends_s = [end_s for end_s, sample in zip(ends_s, samples, strict=True) if sample.total_jobs > _JOBS_SHOWN]
    until_s = float(min(busy_ends_s, default=max(sample.jobs["end_s"].max() for sample in samples)))
    table = pd.concat(
        phases(sample.jobs).assign(run=sample.name, path=sample.path).query(f"from_s < {until_s}") for sample in samples
    )
    if table.empty:
        return None
    active = np.unique(table["client"])
    clients = active[np.linspace(0, len(active) - 1, min(len(active), _MOST_CLIENTS)).round().astype(int)]
    table = table[table["client"].isin(clients)].reset_index(drop=True)
    note = f"{len(clients)} of the {len(active)} clients at work. " if len(clients) < len(active) else ""
    caption = "Each client's jobs at the start of the first run of each algorithm, for up to four algorithms."
    return Chart("timeline", caption, table, partial(_draw_timeline, table, until_s, note + _device_note(table)))


def _device_note(table: pd.DataFrame) -> str:
    clients = (
        table[table["run"] == table["run"].iloc[0]] if table.groupby("client")["device"].nunique().max() > 1 else table
    )
    clients = clients.drop_duplicates("client").sort_values("client")
    blocks = clients.groupby((clients["device"] != clients["device"].shift()).cumsum())
    spans = [("-".join(map(str, rows["client"].iloc[[0, -1]].unique())), rows["device"].iloc[0]) for _, rows in blocks]
    return "; ".join(f"{span}: {device}" for span, device in spans) + "."


def _draw_timeline(table: pd.DataFrame, until_s: float, note: str) -> Figure:
    unit, clients = unit_for([until_s], TIME), np.unique(table["client"])
    table = table.assign(
        y=np.searchsorted(clients, table["client"]), left=table["from_s"] / unit.size, right=table["to_s"] / unit.size
    )
    legend: dict[str, Artist] = {
        phase: Line2D([], [], color=colour, linewidth=thickness)
        for phase, (colour, thickness) in _PHASES.items()
        if (table["phase"] == phase).any()
    }
    for outcome in (each for each in _ENDS if (table["outcome"] == each).any()):
        legend[outcome] = Line2D([], [], color="#D55E00", marker=_ENDS[outcome], linestyle="none")
    runs = list(table.groupby("run", sort=False))
    panel_in = max(_ROW_IN * len(clients), 0.6)
    x_label, left_in = f"Simulated time ({unit.name})", 0.35 + LETTER_IN * len(str(clients[-1]))
    layout = Layout(x_label, "Client", legend, note=note, most_columns=1, panel_in=panel_in, left_in=left_in)
    figure, all_axes = layout.build([str(name) for name, _ in runs])
    labelled = range(0, len(clients), math.ceil(len(clients) / (panel_in / 0.15)))
    for axes, (_, rows) in zip(all_axes, runs, strict=True):
        for phase, (colour, thickness) in _PHASES.items():
            bars = rows[rows["phase"] == phase]
            axes.hlines(bars["y"], bars["left"], bars["right"], color=colour, linewidth=thickness)
        ends = rows[rows["ends_job"]]
        axes.plot(ends["right"], ends["y"], "|", color="white", markersize=3.2, markeredgewidth=0.4)
        for outcome, marker in _ENDS.items():
            lost = ends[ends["outcome"] == outcome]
            axes.plot(lost["right"], lost["y"], marker, color="#D55E00")
        axes.set_yticks(labelled, [str(clients[row]) for row in labelled])
        axes.set(xlim=(0, until_s / unit.size), ylim=(len(clients) - 0.3, -0.7))
    return figure


def time_split(results: Results) -> Chart | None:
    rows = []
    for run, record in results.each_run():
        if (jobs := record.jobs) and (total_s := record.outcome.get("concurrency", 0) * record.outcome["end_s"]):
            overhead_s = record.outcome.get("overhead_s", 0.0)
            parts_s = (jobs.compute_s, overhead_s, jobs.busy_s - jobs.compute_s - overhead_s, total_s - jobs.busy_s)
            rows.append([setting_name(run, results.swept_keys), *(max(0.0, part_s) / total_s for part_s in parts_s)])
    if not rows:
        return None
    table = pd.DataFrame(rows, columns=["setting", *_PARTS]).groupby("setting", sort=False).mean().reset_index()
    caption = "The time of all slots, as a mean over seeds. A slot waits while it is empty or its update is held."
    return Chart("time_split", caption, table, partial(_draw_split, table))


def _draw_split(table: pd.DataFrame) -> Figure:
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
