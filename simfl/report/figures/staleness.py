"""How stale each kind of device's uploads are."""

from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from simfl.report.figures.chart import Chart, line_legend, line_style
from simfl.report.figures.layout import LETTER_IN, Layout, wrapped
from simfl.report.figures.panels import MOST_PANELS, arrange, cut_note, legend_title, line_keys, line_names
from simfl.results.reading import Results
from simfl.results.statistics import quantile_of_counts

_MOST_DEVICES = 8
_MOST_ROWS = 40


def staleness_by_device(results: Results) -> Chart | None:
    rows = []
    for setting, runs in results.runs.groupby(results.setting_keys, sort=False):
        pooled: Counter[tuple[str, int, str]] = Counter()
        for path in runs["path"]:
            if jobs := results.records[path].jobs:
                pooled.update(jobs.arrivals)
        rows += [[*setting, *kind, count] for kind, count in sorted(pooled.items())]
    if not rows:
        return None
    table = pd.DataFrame(rows, columns=[*results.setting_keys, "device", "staleness", "outcome", "uploads"])
    caption = "The staleness of all uploads, the dropped ones too, by kind of device and pooled over seeds."
    return Chart("staleness_by_device", caption, table, partial(_draw, results, table))


def _draw(results: Results, table: pd.DataFrame) -> Figure:
    lines_by, panels_by = line_keys(results)
    panels = arrange(table, lines_by, panels_by, split=False)
    note, panels = cut_note(panels) + "Median, quartiles (thick) and range (thin).", panels[:MOST_PANELS]
    names, devices = line_names(panels), sorted(table["device"].unique())
    if len(devices) > _MOST_DEVICES or len(names) > _MOST_ROWS:
        note += " The CSV has more than fits here."
    names, devices = names[:_MOST_ROWS], devices[:_MOST_DEVICES]
    styles = {device: line_style(at, linestyle="none", markerfacecolor="white") for at, device in enumerate(devices)}
    ticks = [wrapped(name, 1.5) for name in names]
    row_in = max(0.085 * len(devices) + 0.06, 0.14 * max(tick.count("\n") + 1 for tick in ticks) + 0.04)
    y_label = legend_title(lines_by)
    longest_in = LETTER_IN * max(len(line) for tick in ticks for line in tick.split("\n"))
    layout = Layout(
        "Staleness (versions)",
        y_label,
        line_legend(styles),
        note=note,
        panel_in=max(row_in * len(names), 1.4 if y_label and len(panels) < 4 else 0.5),
        left_in=longest_in + (0.35 if y_label else 0.15),
    )
    figure, all_axes = layout.build([panel.title for panel in panels])
    most = max(table["staleness"].max(), 1)
    for axes, panel in zip(all_axes, panels, strict=True):
        for number, (device, style) in enumerate(styles.items()):
            y = np.arange(len(names)) + (number - (len(devices) - 1) / 2) * 0.75 / len(devices)
            spreads = [_five_numbers(panel.lines.get(name, table.head(0)), device) for name in names]
            least, lower, median, upper, greatest = np.transpose(spreads)
            axes.hlines(y, least, greatest, color=style["color"], linewidth=0.6)
            axes.hlines(y, lower, upper, color=style["color"], linewidth=2.2)
            axes.plot(median, y, **style)
        axes.set_yticks(range(len(names)), ticks, linespacing=1.0)
        axes.set(xlim=(-0.05 * most, 1.05 * most), ylim=(len(names) - 0.5, -0.5))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
        axes.grid(axis="x")
    return figure


def _five_numbers(rows: pd.DataFrame, device: str) -> list[float]:
    counts = rows[rows["device"] == device].set_index("staleness")["uploads"]
    return [quantile_of_counts(counts, share) for share in (0, 0.25, 0.5, 0.75, 1)]
