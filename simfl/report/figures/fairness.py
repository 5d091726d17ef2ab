"""What one score hides: the worst class against a swept key, each class over time, and each group's say."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from simfl.report.figures.chart import Chart, Layout, line_legend, line_style, longest_in, wrapped
from simfl.report.figures.panels import (
    MOST_PANELS,
    SweepAxis,
    arrange,
    distinct_settings,
    key_name,
    line_names,
    shift_of,
    short_title,
    varied_keys,
)
from simfl.report.notes import divergence_note
from simfl.report.scores import STAND_IN_NOTE, group_means, stop_note
from simfl.report.units import TIME, unit_for
from simfl.results.classes import read_classes
from simfl.results.reading import Results
from simfl.results.settings import in_order
from simfl.scenario.metrics import METRICS, Metric

_WORST = METRICS["worst_class_recall"]
_ENDS = ("", "_low", "_high")
_TIME_STEPS = 50
_MOST_CLASSES = 20
_MOST_BARS = 40
_MOST_GROUPS = 7


def final_scores(results: Results) -> Chart | None:
    keys, metric = varied_keys(results), results.metric
    if not keys or metric.name not in results.metrics:
        return None
    metrics = [metric]
    if _WORST.name in results.metrics and metric.is_share:  # The two share an axis.
        metrics = [metric if metric != _WORST else METRICS["accuracy"], _WORST]
    columns = [f"final_{each.name}{end}" for each in metrics for end in _ENDS]
    table = results.summary[[*results.setting_keys, "seeds", *columns]]
    if table[columns].isna().all(axis=None):
        return None
    names = " and ".join(each.title for each in metrics)
    caption = f"The final {names} against {keys[0]}: the mean over seeds, with its 95% interval."
    seeds = "One seed." if table["seeds"].max() == 1 else "Mean and 95% interval over seeds."
    note = " ".join([seeds, *stop_note(results), divergence_note(results)]).strip()
    return Chart("final_scores", caption, table, partial(_draw_final, table, metrics, keys, note))


def _draw_final(table: pd.DataFrame, metrics: list[Metric], keys: list[str], note: str) -> Figure:
    across, scale = SweepAxis(in_order(table[keys[0]]), room_in=2.3), 100 if metrics[0].is_share else 1
    table = table.assign(x=table[keys[0]].map(across.values.index))
    panels, cut_note = arrange(table, ["algorithm"], keys[1:])
    styles = {name: line_style(number) for number, name in enumerate(line_names(panels))}
    y_label = "Final score (%)" if len(metrics) > 1 else f"Final {metrics[0].title}{' (%)' * (scale > 1)}"
    legend = line_legend(styles)
    layout = Layout(
        key_name(keys[0]), y_label, legend, note=cut_note + note, most_columns=2, x_ticks_in=across.ticks_in
    )
    shown = [(panel, metric) for panel in panels for metric in metrics]
    titles = [", ".join(filter(None, [each.heading * (len(metrics) > 1), panel.title])) for panel, each in shown]
    figure, all_axes = layout.build(titles)
    heights = scale * table.filter(like="final_").replace([np.inf, -np.inf], np.nan).stack()
    margin = 0.04 * (heights.max() - heights.min()) or 1
    for axes, (panel, metric) in zip(all_axes, shown, strict=True):
        for number, (name, rows) in enumerate(panel.lines.items()):
            rows = rows.sort_values("x")
            x = rows["x"] + shift_of(number, len(panel.lines))
            mean, low, high = (scale * rows[f"final_{metric.name}{end}"] for end in _ENDS)
            axes.vlines(x, low, high, color=styles[name]["color"], linewidth=0.8)
            axes.plot(x, mean, **across.style(styles[name]))
        across.label(axes)
        axes.set_ylim(*np.nan_to_num([heights.min() - margin, heights.max() + margin]))
        axes.grid(axis="y")
    return figure


def class_recall(results: Results) -> Chart | None:
    keys, parts = results.setting_keys, []
    paths = results.runs.groupby(keys, sort=False)["path"].agg(list).reset_index()
    settings = distinct_settings(results)[keys].merge(paths).to_dict("records")
    settings = [each for each in settings if all(results.records[path].classes for path in each["path"])]
    for setting in settings[:MOST_PANELS]:
        labels = {key: setting[key] for key in keys} | {"seeds": len(setting["path"])}
        parts.append(pd.DataFrame(labels | _mean_recalls(results, setting["path"])))
    if not parts:
        return None
    table = pd.concat(parts, ignore_index=True)
    note = "Recall runs from 0 (white) to 100% (dark blue). Grey is not measured."
    note += " Means over seeds, until the first one stops." if table["seeds"].max() > 1 else ""
    note += f" The first {MOST_PANELS} of {len(settings)} settings that differ." if len(settings) > MOST_PANELS else ""
    final = table[table["time_s"] == table.groupby(keys)["time_s"].transform("max")].groupby("class")["recall"].min()
    if len(final) > _MOST_CLASSES:
        table = table[table["class"].isin(final.nsmallest(_MOST_CLASSES).index)]
        note += f" The worst {_MOST_CLASSES} of {len(final)} classes."
    caption = "The recall of each class against simulated time. A row that stays pale is a class that is not learnt."
    return Chart("class_recall", caption, table, partial(_draw_recalls, results, table, note))


def _mean_recalls(results: Results, paths: list[str]) -> dict[str, Any]:
    """The columns of a table, on an even grid of times."""
    times_s = np.linspace(0, min(results.records[path].outcome["end_s"] for path in paths), _TIME_STEPS + 1)
    seeds = []
    for path in paths:
        recalls = read_classes(results.folder / path).pivot(
            index=["time_s", "version"], columns=["class", "name"], values="recall"
        )
        # The file's times are rounded, and must not fall behind the same instant on the grid.
        latest = np.searchsorted(recalls.index.get_level_values("time_s"), times_s * (1 + 1e-12), side="right") - 1
        seeds.append(recalls.iloc[latest].reset_index(drop=True))
    means = pd.concat(seeds).groupby(level=0).mean().sort_index(axis=1)
    return {
        "class": np.repeat(means.columns.get_level_values("class"), len(times_s)),
        "name": np.repeat(means.columns.get_level_values("name"), len(times_s)),
        "time_s": np.tile(times_s, means.shape[1]),
        "recall": means.to_numpy().T.ravel(),
    }


def _draw_recalls(results: Results, table: pd.DataFrame, note: str) -> Figure:
    unit = unit_for(table["time_s"], TIME)
    settings = [rows for _, rows in table.groupby(results.setting_keys, sort=False)]
    names = table.drop_duplicates("class").sort_values("class").set_index("class")["name"]
    ticks = [wrapped(name, 1.0, most_lines=1) for name in names]
    panel_in, left_in = max(0.125 * len(ticks), 0.6), 0.33 + longest_in(ticks)
    layout = Layout(f"Simulated time ({unit.name})", "Recall of class", note=note, panel_in=panel_in, left_in=left_in)
    figure, all_axes = layout.build([short_title(results, rows.iloc[0].to_dict(), "\n") for rows in settings])
    for axes, rows in zip(all_axes, settings, strict=True):
        recalls = rows.pivot_table("recall", "class", "time_s").reindex(names.index)
        end = rows["time_s"].max() / unit.size or 1
        half_step, bottom = end / _TIME_STEPS / 2, len(ticks) - 0.5
        extent = (-half_step, end + half_step, bottom, -0.5)
        axes.imshow(recalls, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none", extent=extent)
        if axes.get_position().x0 == all_axes[0].get_position().x0:
            axes.set_yticks(range(len(ticks)), ticks)
        else:  # Ticks are slow to draw.
            axes.set_yticks([])
        axes.set(xlim=(0, table["time_s"].max() / unit.size or 1), facecolor="0.72")
        axes.locator_params(axis="x", prune="upper")  # A last tick would run into the next panel's first.
    return figure


def group_shares(results: Results) -> Chart | None:
    means = group_means(results)
    if "data_share" not in means or means["weight_share"].isna().all():
        return None
    means = distinct_settings(results)[results.setting_keys].merge(means).dropna(subset=["data_share", "weight_share"])
    if means.empty:
        return None
    table = means[[*results.setting_keys, "group", "device", "data_share", "weight_share"]]
    caption = "Each group's share of the training samples, and of the weight that was applied, as means over seeds."
    return Chart("group_shares", caption, table, partial(_draw_shares, results, means))


def _draw_shares(results: Results, means: pd.DataFrame) -> Figure:
    bars: list[tuple[str, dict[Any, float]]] = []
    data: dict[Any, float] = {}
    for _, rows in means.groupby(results.setting_keys, sort=False):
        shares = rows.set_index("title")
        if (own_data := shares["data_share"].round(3).to_dict()) != data:
            bars.append(("", data := own_data))
        bars.append((short_title(results, rows.iloc[0].to_dict()), shares["weight_share"].to_dict()))
    note = "Data: the training samples. The other bars: the applied weight. "
    note += f"The first {_MOST_BARS} of {len(bars)} bars. " if len(bars) > _MOST_BARS else ""
    note += STAND_IN_NOTE if results.is_plan else ""
    names, widths = (
        [name for name, _ in bars[:_MOST_BARS]],
        pd.DataFrame([each for _, each in bars[:_MOST_BARS]]).fillna(0),
    )
    if widths.shape[1] > _MOST_GROUPS:
        others = widths.iloc[:, _MOST_GROUPS - 1 :]
        widths = widths.iloc[:, : _MOST_GROUPS - 1].assign(**{f"{others.shape[1]} others": others.sum(axis=1)})
    colours = {group: line_style(number + 1)["color"] for number, group in enumerate(widths.columns)}
    ticks = [wrapped(name or "Data", 2.1) for name in names]
    row_in = 0.14 * max(tick.count("\n") + 1 for tick in ticks) + 0.06
    legend = {group: Patch(color=colour) for group, colour in colours.items()}
    layout = Layout("Share (%)", "", legend, note=note, panel_in=row_in * len(ticks), left_in=0.15 + longest_in(ticks))
    figure, [axes] = layout.build([""])
    lefts = 100 * (widths.cumsum(axis=1) - widths)
    for group, colour in colours.items():
        axes.barh(range(len(ticks)), 100 * widths[group], left=lefts[group], color=colour, height=0.7)
    axes.set_yticks(range(len(ticks)), ticks, linespacing=1.0)
    for tick, name in zip(axes.get_yticklabels(), names, strict=True):
        tick.set_fontweight("normal" if name else "bold")
    axes.set(xlim=(0, 100), ylim=(len(ticks) - 0.5, -0.5))
    return figure
