"""What one score hides: each class over time, and each group's say."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from simfl.report.figures.chart import Chart, Layout, Rows, line_style, longest_in, wrapped
from simfl.report.scores import STAND_IN_NOTE, group_means
from simfl.report.units import TIME, unit_for
from simfl.report.view import Setting, View
from simfl.results.classes import read_classes
from simfl.results.reading import Results

_MOST_PANELS = 6
_TIME_STEPS = 50
_MOST_CLASSES = 20
_MOST_BARS = 32
_MOST_GROUPS = 7


def class_recall(view: View) -> Chart | None:
    results, keys = view.results, view.results.setting_keys
    known = [each for each in view.shown if all(results.records[run["path"]].classes for run in each.runs)]
    worst = sorted(known, key=lambda setting: setting.row.get("final_worst_class_recall", 0))
    chosen = list(dict.fromkeys([*[each for each in view.featured if each in known][:4], *worst]))[:_MOST_PANELS]
    settings, parts = [setting for setting in known if setting in chosen], []
    for setting in settings:
        labels = {key: setting.row[key] for key in keys} | {"seeds": len(setting.runs)}
        parts.append(pd.DataFrame(labels | _mean_recalls(results, [run["path"] for run in setting.runs])))
    if not parts:
        return None
    table = pd.concat(parts, ignore_index=True)
    note = "Recall runs from 0 (white) to 100% (dark blue). Grey is not measured."
    note += " Means over seeds, until the first one stops." if table["seeds"].max() > 1 else ""
    if len(settings) < len(known):
        note += f" {len(settings)} of {len(known)} settings, among them those with the weakest class."
    final = table[table["time_s"] == table.groupby(keys)["time_s"].transform("max")].groupby("class")["recall"].min()
    if len(final) > _MOST_CLASSES:
        table = table[table["class"].isin(final.nsmallest(_MOST_CLASSES).index)]
        note += f" The worst {_MOST_CLASSES} of {len(final)} classes."
    caption = "The recall of each class against simulated time. A row that stays pale is a class that is not learnt."
    return Chart("class_recall", caption, table, partial(_draw_recalls, view, settings, table, note))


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


def _draw_recalls(view: View, settings: list[Setting], table: pd.DataFrame, note: str) -> Figure:
    unit = unit_for(table["time_s"], TIME)
    tables = [rows for _, rows in table.groupby(view.results.setting_keys, sort=False)]
    names = table.drop_duplicates("class").sort_values("class").set_index("class")["name"]
    ticks = [wrapped(name, 1.0, most_lines=1) for name in names]
    panel_in, left_in = max(0.125 * len(ticks), 0.6), 0.33 + longest_in(ticks)
    layout = Layout(f"Simulated time ({unit.name})", "Recall of class", note=note, panel_in=panel_in, left_in=left_in)
    figure, all_axes = layout.build([*map(view.title, settings)])
    for axes, rows in zip(all_axes, tables, strict=True):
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


def group_shares(view: View) -> Chart | None:
    means = group_means(results := view.results)
    if "data_share" not in means or means["weight_share"].isna().all():
        return None
    shown = pd.DataFrame([setting.row for setting in view.shown])[results.setting_keys]
    means = (
        shown.assign(name=[setting.name for setting in view.shown])
        .merge(means)
        .dropna(subset=["data_share", "weight_share"])
    )
    if means.empty:
        return None
    table = means[[*results.setting_keys, "group", "device", "data_share", "weight_share"]]
    caption = "Each group's share of the training samples, and of the weight that was applied, as means over seeds."
    return Chart("group_shares", caption, table, partial(_draw_shares, view, means))


def _draw_shares(view: View, means: pd.DataFrame) -> Figure:
    """A bar of the data stands above the weights, and again wherever it changes."""
    means = means.set_index(pd.Index([view.groups[pair] for pair in zip(means["group"], means["device"], strict=True)]))
    settings = [setting for setting in view.shown if setting.name in set(means["name"])]
    bars: list[tuple[str, dict[Any, float] | None]] = []
    data: dict[Any, float] = {}
    for text, setting in view.outline(settings[:_MOST_BARS]):
        own = means[means["name"] == setting.name] if setting else None
        if own is not None and (own_data := own["data_share"].round(3).to_dict()) != data:
            bars.insert(len(bars) if data else 0, ("Training samples", data := own_data))
        bars.append((text, None if own is None else own["weight_share"].to_dict()))
    note = "Each group's share of the samples, and below that of the applied weight. "
    note += f"The first {_MOST_BARS} of {len(settings)} settings. " if len(settings) > _MOST_BARS else ""
    note += STAND_IN_NOTE if view.results.is_plan else ""
    rows, widths = Rows(bars), pd.DataFrame([shares for _, shares in bars if shares is not None]).fillna(0)
    if widths.shape[1] > _MOST_GROUPS:
        others = widths.iloc[:, _MOST_GROUPS - 1 :]
        widths = widths.iloc[:, : _MOST_GROUPS - 1].assign(**{f"{others.shape[1]} others": others.sum(axis=1)})
    colours = {group: line_style(number + 1)["color"] for number, group in enumerate(widths.columns)}
    legend = {group: Patch(color=colour) for group, colour in colours.items()}
    figure, [axes] = Layout("Share (%)", "", legend, note=note, **rows.sizes).build([view.legend_title])
    lefts = 100 * (widths.cumsum(axis=1) - widths)
    for group, colour in colours.items():
        axes.barh(rows.places, 100 * widths[group], left=lefts[group], color=colour, height=0.7)
    rows.label(axes)
    axes.set_xlim(0, 100)
    return figure
