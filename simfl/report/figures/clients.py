"""The figures on the clients: how stale their uploads are, where their time goes, and which classes they hold."""

import math
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from simfl.report.figures.chart import Chart, Layout, Rows, line_legend, line_style, longest_in, thinned
from simfl.report.samples import phases, sample_runs
from simfl.report.units import TIME, unit_for
from simfl.report.view import Setting, View
from simfl.results.folder import LABELS_FILE
from simfl.results.jobs import quantile_of_counts

_MOST_GROUPS = 8
_MOST_STALENESS_ROWS = 12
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
_ENDS = {"dropped": "x", "failed": "+", "cancelled": "3"}
_PARTS = {"compute": "#003F63", "overhead": "#CC79A7", "transfer": "#F0C040", "waiting": "0.62"}
_MOST_SPLIT_ROWS = 24
_MOST_CELLS = 200


def staleness_by_device(view: View) -> Chart | None:
    results, rows = view.results, []
    for setting, runs in results.runs.groupby(results.setting_keys, sort=False):
        records = [results.records[path] for path in runs["path"]]
        pooled = sum((record.jobs.arrivals for record in records if record.jobs), Counter[tuple[str, str, int, str]]())
        rows += [[*setting, *kind, count] for kind, count in sorted(pooled.items())]
    if not rows:
        return None
    table = pd.DataFrame(rows, columns=[*results.setting_keys, "group", "device", "staleness", "outcome", "uploads"])
    caption = "The staleness of all uploads, the dropped ones too, by group and pooled over seeds."
    return Chart("staleness_by_device", caption, table, partial(_draw_staleness, view, table))


def _draw_staleness(view: View, table: pd.DataFrame) -> Figure:
    has_room = len(view.shown) <= _MOST_STALENESS_ROWS
    settings, groups = view.shown if has_room else view.featured, list(dict.fromkeys(view.groups.values()))
    note = f"Median, quartiles (thick) and range (thin). {view.featured_note * (not has_room)}"
    note += " The CSV has more groups than fit here." * (len(groups) > _MOST_GROUPS)
    table = table.assign(group=_group_titles(view, table), name=[*map(view.name, table.to_dict("records"))])
    own_rows = [table[table["name"] == setting.name] for setting in settings]
    groups = [group for group in groups if any((rows["group"] == group).any() for rows in own_rows)][:_MOST_GROUPS]
    styles = {group: line_style(at + 1, linestyle="none", markerfacecolor="white") for at, group in enumerate(groups)}
    rows = Rows(view.outline(settings), least_row_in=0.085 * len(groups) + 0.06)
    figure, [axes] = Layout("Staleness (versions)", "", line_legend(styles), note=note, **rows.sizes).build(
        [view.legend_title]
    )
    for number, (group, style) in enumerate(styles.items()):
        y = rows.places + (number - (len(groups) - 1) / 2) * 0.75 / len(groups)
        least, lower, median, upper, greatest = np.transpose([_five_numbers(rows, group) for rows in own_rows])
        axes.hlines(y, least, greatest, color=style["color"], linewidth=0.6)
        axes.hlines(y, lower, upper, color=style["color"], linewidth=2.2)
        axes.plot(median, y, **style)
    most = max([1, *pd.concat(own_rows)["staleness"]])
    rows.label(axes)
    axes.set_xlim(-0.05 * most, 1.05 * most)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
    axes.grid(axis="x")
    return figure


def _group_titles(view: View, table: pd.DataFrame) -> list[str]:
    return [view.groups.get(pair, pair[0]) for pair in zip(table["group"], table["device"], strict=True)]


def _five_numbers(rows: pd.DataFrame, group: str) -> list[float]:
    counts = rows[rows["group"] == group].set_index("staleness")["uploads"]
    return [quantile_of_counts(counts, share) for share in (0, 0.25, 0.5, 0.75, 1)]


def timeline(view: View) -> Chart | None:
    samples = sample_runs(view)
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
    clients = thinned(active, _MOST_CLIENTS)
    table = table[table["client"].isin(clients)].reset_index(drop=True)
    note = f"{len(clients)} of the {len(active)} clients at work. " if len(clients) < len(active) else ""
    caption = "Each client's jobs at the start of the first run of up to four settings."
    titled = table.assign(
        run=table["run"].map({each.name: each.title for each in samples}), group=_group_titles(view, table)
    )
    return Chart("timeline", caption, table, partial(_draw_timeline, titled, until_s, note + _group_note(titled)))


def _group_note(table: pd.DataFrame) -> str:
    """If the runs' fleets differ, it names the one with the most clients at work, and describes that."""
    owner = ""
    if table.groupby("client")["group"].nunique().max() > 1:
        run = table.groupby("run", sort=False)["client"].nunique().idxmax()
        table, owner = table[table["run"] == run], f"In {run}: "
    clients = table.drop_duplicates("client").sort_values("client")
    blocks = clients.groupby((clients["group"] != clients["group"].shift()).cumsum())
    spans = [("-".join(map(str, rows["client"].iloc[[0, -1]].unique())), rows["group"].iloc[0]) for _, rows in blocks]
    return owner + "; ".join(f"{span}: {group}" for span, group in spans) + "."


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
    x_label, left_in = f"Simulated time ({unit.name})", 0.35 + longest_in([str(clients[-1])])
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


def time_split(view: View) -> Chart | None:
    results, rows = view.results, []
    for run, record in results.each_run():
        slots = record.outcome.get("most_slots") or record.outcome.get("concurrency", 0)
        if (jobs := record.jobs) and (total_s := slots * record.outcome["end_s"]):
            overhead_s = record.outcome.get("overhead_s", 0.0)
            parts_s = (jobs.compute_s, overhead_s, jobs.busy_s - jobs.compute_s - overhead_s, total_s - jobs.busy_s)
            rows.append([view.name(run), *(max(0.0, part_s) / total_s for part_s in parts_s)])
    if not rows:
        return None
    table = pd.DataFrame(rows, columns=["setting", *_PARTS]).groupby("setting", sort=False).mean().reset_index()
    caption = "The time of all slots, as a mean over seeds. A slot waits while it is empty or its update is held."
    shown = [setting for setting in view.shown if setting.name in set(table["setting"])]
    return Chart("time_split", caption, table, partial(_draw_split, view, shown, table)) if shown else None


def _draw_split(view: View, settings: list[Setting], table: pd.DataFrame) -> Figure:
    note = f"The first {_MOST_SPLIT_ROWS} of {len(settings)} settings." if len(settings) > _MOST_SPLIT_ROWS else ""
    rows = Rows(view.outline(settings := settings[:_MOST_SPLIT_ROWS]))
    shares = 100 * table.set_index("setting").loc[[setting.name for setting in settings]]
    legend = {name: Patch(color=colour) for name, colour in _PARTS.items() if shares[name].max() > 1e-6}
    figure, [axes] = Layout("Share of slot time (%)", "", legend, note=note, **rows.sizes).build([view.legend_title])
    for name, colour in _PARTS.items():
        axes.barh(rows.places, shares[name], left=(shares.cumsum(axis=1) - shares)[name], color=colour, height=0.7)
    rows.label(axes)
    axes.set_xlim(0, 100)
    return figure


def label_split(view: View) -> Chart | None:
    """Of the first run that has several clients, if any has."""
    chart, results = None, view.results
    for setting, run in ((each, run) for each in view.shown for run in each.runs):
        if results.records[run["path"]].jobs and (path := results.folder / run["path"] / LABELS_FILE).exists():
            table, note = pd.read_csv(path), f"{setting.in_words}, seed {run['seed']}."
            for column, plural in [("client", "clients"), ("label", "classes")]:
                every = np.unique(table[column])
                if len(every) > _MOST_CELLS:
                    table = table[table[column].isin(every[np.linspace(0, len(every) - 1, _MOST_CELLS).astype(int)])]
                    note += f" {_MOST_CELLS} of {len(every)} {plural}."
            caption = "Each client's training samples of each class, in one run."
            own = Chart("label_split", caption, table, partial(_draw_labels, table, note))
            if table["client"].nunique() > 1:
                return own
            chart = chart or own
    return chart


def _draw_labels(table: pd.DataFrame, note: str) -> Figure:
    counts = table.pivot(index="label", columns="client", values="samples").fillna(0)
    figure, [axes] = Layout("Client", "Class", note=note, panel_in=1.5, right_in=0.8).build([""])
    image = axes.imshow(counts, cmap="Blues", vmin=0, aspect="auto", interpolation="none")
    for axis, names in [(axes.xaxis, counts.columns), (axes.yaxis, counts.index)]:
        ticks = MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]).tick_values(0, max(len(names) - 1, 1))
        shown = [int(tick) for tick in ticks if 0 <= tick < len(names)]
        axis.set_ticks(shown, [str(names[tick]) for tick in shown])
    box = axes.get_position()
    scale = figure.add_axes((box.x1 + 0.02, box.y0, 0.025, box.height))
    figure.colorbar(image, scale, label="Samples", ticks=MaxNLocator(4, integer=True))
    return figure
