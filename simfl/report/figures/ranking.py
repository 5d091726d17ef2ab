"""Settings or resources one below the other: speed-ups and scores against the baseline, and a plan's bottlenecks."""

import math
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator

from simfl.report.bottlenecks import gains_of
from simfl.report.contrasts import UNKNOWN, compared_metrics, intervals_of
from simfl.report.figures.chart import SMALL_PT, Chart, Layout, Rows, line_style
from simfl.report.names import capitalised
from simfl.report.notes import baseline_in_words, divergence_note, final_note
from simfl.report.scores import goal_of
from simfl.report.view import Setting, View
from simfl.scenario.metrics import Metric

_MOST_ROWS = 24
_MOST_BARS = 4
_RATIOS = [
    [0.5, 0.7, 0.8, 0.9, 1, 1.1, 1.2, 1.4],
    [0.5, 0.7, 1, 1.5, 2, 3],
    *([base**n for n in range(-9, 10)] for base in (2, 4, 10)),
]


def speedup(view: View) -> Chart | None:
    settings = [each for each in view.shown if each.row["baseline_setting"]]
    if not any(view.rival(each) and each.row["speedup"] > 0 for each in settings):
        return None
    columns = ["seeds", "reached", "baseline_setting", "speedup", "speedup_low", "speedup_high"]
    kept = set(view.ranked(settings)[:_MOST_ROWS])
    cut = f"The fastest {_MOST_ROWS} of {len(settings)} settings." * (len(kept) < len(settings))
    note, table = _paired_note(view, cut), view.results.summary[[*view.results.setting_keys, *columns]]
    draw = partial(_draw_speedups, view, [each for each in settings if each in kept], note)
    return Chart("speedup", "How many times as fast each setting reaches the target.", table, draw)


def _paired_note(view: View, *others: str) -> str:
    bars = "Bars are 95% intervals." if any(each.row["seeds"] > 1 for each in view.shown) else "One seed."
    notes = [f"Against {baseline_in_words(view)}, paired by seed.", bars, *others, divergence_note(view.results)]
    return " ".join(filter(None, notes))


def _marker(view: View, setting: Setting) -> dict[str, Any]:
    """As in the curves. A baseline's is hollow."""
    number = list(view.methods).index(setting.row["algorithm"])
    number = view.featured.index(setting) if view.featured == view.shown else number
    return line_style(number, linestyle="none", markerfacecolor="white" if view.is_baseline(setting) else None, ms=4.5)


def _draw_speedups(view: View, settings: list[Setting], note: str) -> Figure:
    rows = Rows(outline := view.outline(settings), least_row_in=0.26 if len(settings) <= 8 else 0)
    x_label = f"Speed-up to {goal_of(view.results, settings[0].row)}".replace("% accuracy", "%")
    figure, [axes] = Layout(x_label, note=note, right_in=0.4, **rows.sizes).build([view.legend_title])
    table = pd.DataFrame([setting.row for setting in settings])
    least, most = min(table["speedup"].min(), 1), max(table["speedup"].max(), 1)
    low = max(np.nanmin([least, table["speedup_low"].min()]), least / 3) / 1.08  # A wide interval ends in an arrow.
    high = min(np.nanmax([most, table["speedup_high"].max()]), most * 3) * 1.08
    axes.axvline(1, color="0.45", linewidth=0.6, zorder=1)
    write = partial(axes.text, size=SMALL_PT, va="center", transform=axes.get_yaxis_transform())
    for y, setting in zip(rows.places, filter(None, (each for _, each in outline)), strict=True):
        row, style = setting.row, _marker(view, setting)
        if math.isnan(row["speedup"]):
            why = f"{row['reached']}/{row['seeds']} reached" if row["reached"] < row["seeds"] else "no ratio"
            why = "failed or unfinished" if setting.is_cut_short else why
            write(0.02, y, why, color="0.35")
            continue
        axes.hlines(y, row["speedup_low"], row["speedup_high"], color=style["color"], linewidth=1)
        for end, arrow in [(low, "<"), (high, ">")]:
            if row["speedup_low"] < end < row["speedup_high"]:
                axes.plot(end, y, marker=arrow, color=style["color"], clip_on=False, ms=3.5)
        axes.plot(row["speedup"], y, **style)
        write(1.03, y, f"{row['speedup']:.2f}")
    axes.set(xscale="log", xlim=(low, high))
    spanning = (ladder for ladder in _RATIOS if ladder[0] / 1.3 < low and high < ladder[-1] * 1.3)
    ladders = ([ratio for ratio in ladder if low <= ratio <= high] for ladder in spanning)
    ratios = next((ladder for ladder in ladders if len(ladder) <= 5), [1])
    axes.set_xticks(ratios, [f"{ratio:.3g}" for ratio in ratios])
    axes.xaxis.set_minor_locator(NullLocator())
    rows.label(axes)
    axes.grid(axis="x")
    return figure


def differences(view: View) -> Chart | None:
    settings, metrics = [each for each in view.shown if view.rival(each)], compared_metrics(view)[:2]
    if not settings or not metrics:
        return None
    kept = set(view.ranked(settings)[:_MOST_ROWS])
    cut = f"The best {_MOST_ROWS} of {len(settings)} settings." * (len(kept) < len(settings))
    note = _paired_note(view, cut, *final_note(view.results))
    draw = partial(_draw_differences, view, [each for each in settings if each in kept], metrics, note)
    return Chart("differences", "Each setting's final scores less its baseline's.", view.results.differences, draw)


def _draw_differences(view: View, settings: list[Setting], metrics: list[Metric], note: str) -> Figure:
    rows = Rows(outline := view.outline(settings), least_row_in=0.26 if len(settings) <= 8 else 0)
    scale, intervals = 100 if metrics[0].is_share else 1, intervals_of(view)
    x_label = f"Final score less the baseline's{' (points)' * (scale > 1)}"
    figure, panels = Layout(x_label, note=note, **rows.sizes).build([metric.heading for metric in metrics])
    for axes, metric in zip(panels, metrics, strict=True):
        axes.axvline(0, color="0.45", linewidth=0.6, zorder=1)
        for y, setting in zip(rows.places, filter(None, (each for _, each in outline)), strict=True):
            ends = intervals.get((setting.name, metric.name), UNKNOWN)
            (mean, low, high), style = (scale * each for each in ends), _marker(view, setting)
            axes.plot([low, high], [y, y], color=style["color"], linewidth=1)
            axes.plot(mean, y, **style)
        rows.label(axes)
        axes.grid(axis="x")
    return figure


def bottlenecks(view: View) -> Chart | None:
    if view.results.sensitivity.empty:
        return None
    gains = {
        view.title(each): own for each in view.featured[:_MOST_BARS] if (own := gains_of(view, each))["gain"].count()
    }
    if not gains:
        return None
    note = f"{len(gains)} of the {len(view.settings)} settings that differ." * (len(gains) < len(view.settings))
    caption = "The factor on applied updates a second, if one resource were twice as fast."
    return Chart("bottlenecks", caption, view.results.sensitivity, partial(_draw_gains, view, gains, note))


def _draw_gains(view: View, gains: dict[str, pd.DataFrame], note: str) -> Figure:
    table = pd.DataFrame({title: own.set_index("title")["gain"] for title, own in gains.items()})
    table = table.loc[table.max(axis=1).sort_values(ascending=False, kind="stable").index[:_MOST_ROWS]]
    rows = Rows([(capitalised(title), title) for title in table.index], least_row_in=0.07 * len(gains) + 0.08)
    colours = {title: line_style(number)["color"] for number, title in enumerate(gains)}
    legend = {title: Patch(color=colour) for title, colour in colours.items()}
    figure, [axes] = Layout("Gain if twice as fast", "", legend, view.legend_title, note, **rows.sizes).build([""])
    for number, (title, colour) in enumerate(colours.items()):
        y = np.arange(len(table)) + (number - (len(gains) - 1) / 2) * 0.75 / len(gains)
        axes.barh(y, table[title] - 1, left=1, color=colour, height=0.75 / len(gains))
    axes.axvline(1, color="0.3", linewidth=0.6)
    rows.label(axes)
    least, most = np.nanmin(table.to_numpy(float), initial=1), np.nanmax(table.to_numpy(float), initial=1.1)
    axes.set_xlim(least - 0.02, most + 0.03)
    axes.locator_params(axis="x", nbins=4)
    axes.grid(axis="x")
    return figure
