"""The sheets on the final models: every metric of each setting, how each group fared, and what the target cost."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import pandas as pd

from simfl.report.cells import MISSING, Columns, Row, Sheet, count, number, percent, sheet_of
from simfl.report.notes import final_note
from simfl.report.units import ENERGY, SIZE, unit_for
from simfl.results.jobs import group_title
from simfl.results.reading import Results
from simfl.results.settings import setting_name
from simfl.scenario.metrics import METRICS, VALIDATION, Metric, metric_named

_MOST_GROUP_ROWS_PRINTED = 24
_MOST_LOST_SHOWN = 4
_GROUP_METRICS = ("accuracy", "worst_class_recall", "mae", "rmse", "r2")
STAND_IN_NOTE = "In a plan, a weight that depends on training is a stand-in."


def goal_of(results: Results, row: Row) -> str:
    """A setting's target in words, such as "70% accuracy"."""
    if math.isnan(target := row["target"]):
        return MISSING
    metric = results.metrics.get(row["metric"], results.metric)
    if metric.is_share:
        return f"{100 * target:g}% {metric.title}"
    return f"{metric.title} {'≤' if metric.better == 'lower' else '≥'} {target:g}"


def main_metrics(results: Results) -> list[Metric]:
    """The target's and, beside a share, the worst class's recall."""
    metric, worst = results.metric, METRICS["worst_class_recall"]
    if worst.name not in results.metrics or not metric.is_share:
        return [metric]
    return [METRICS["accuracy"] if metric == worst else metric, worst]


def score_cell(metric: Metric, row: Row) -> str:
    mean, low, high = (row.get(f"final_{metric.name}{end}", math.nan) for end in ("", "_low", "_high"))
    if math.isnan(mean):
        return MISSING
    interval = f" [{metric.text(low)}, {metric.text(high)}]".replace("%", "")
    return metric.text(mean) + ("" if math.isnan(low) else interval)


def scores_sheet(results: Results) -> Sheet | None:
    """None if the sheet on time has said it all."""
    hidden = ("loss", "train_loss")
    shown = [
        each for each in results.metrics.values() if each.name not in hidden and not each.name.startswith(VALIDATION)
    ]
    if len(shown) < 2:
        return None
    shown += [each for each in results.metrics.values() if each.name == VALIDATION + results.metric.name]
    columns: Columns = {metric.title: partial(score_cell, metric) for metric in shown}
    columns["lost classes"] = _lost_cell
    notes = final_note(results) or ["At the last evaluation."]
    notes += ["Means over seeds, with 95% intervals."] if results.summary["seeds"].max() > 1 else []
    return sheet_of(results, "Final scores", columns, [*notes, *stop_note(results)])


def stop_note(results: Results) -> list[str]:
    has_stopped = (results.runs["cause"] == "target").any()
    return ["A run that stopped at the target is scored there, and not after equal time."] if has_stopped else []


def group_means(results: Results) -> pd.DataFrame:
    """Each setting's groups as means over its seeds, with a `title`. Empty unless some run has several groups."""
    groups, keys = results.groups, results.setting_keys
    if not groups.duplicated([*keys, "seed"]).any():
        return pd.DataFrame()
    by_group = groups.drop(columns="seed").groupby([*keys, "group", "device"], sort=False)
    seeds = results.summary.set_index(keys)["seeds"].rename("all_seeds")
    known = by_group.count().join(seeds, on=keys)
    means = by_group.mean().where(known.eq(known.pop("all_seeds"), axis=0)).reset_index()  # No seed is left out.
    return means.assign(title=list(map(group_title, means["group"], means["device"])))


def groups_sheet(results: Results) -> Sheet | None:
    if (means := group_means(results)).empty:
        return None
    columns: Columns = {
        "group": lambda row: row["title"],
        "data": lambda row: percent(row.get("data_share")),
        "weight": lambda row: percent(row["weight_share"]),
        "applied": lambda row: count(row["applied"]),
        "dropped": lambda row: count(row["dropped"]) if means["dropped"].any() else MISSING,
    }
    for metric in (metric_named(name, {}) for name in _GROUP_METRICS if name in means):
        columns[metric.title] = partial(_group_score, metric)
    sheet = sheet_of(results, "Groups", columns, [*_group_notes(results, means)], means.to_dict("records"))
    return sheet.with_row_key(is_worth_printing=len(means) <= _MOST_GROUP_ROWS_PRINTED)


def costs_sheet(results: Results) -> Sheet | None:
    """Each setting that reached the target in every seed, and then each of its groups."""
    totals = results.summary.dropna(subset="bytes_to_target")
    if totals.empty:
        return None
    groups, rows = defaultdict(list), []
    for group in group_means(results).to_dict("records"):
        groups[setting_name(group, results.swept_keys)].append(group)
    for total in totals.to_dict("records"):
        own = groups[setting_name(total, results.swept_keys)]
        rows += [total | {"title": "all"}, *(own if len(own) > 1 else [])]
    size, energy = unit_for(totals["bytes_to_target"], SIZE), unit_for(totals["energy_to_target_j"], ENERGY)
    columns: Columns = {
        "group": lambda row: row["title"],
        "versions": lambda row: count(row.get("versions_to_target", math.nan)),
        f"down ({size.name})": lambda row: number(row["bytes_down_to_target"] / size.size),
        f"up ({size.name})": lambda row: number(row["bytes_up_to_target"] / size.size),
        f"energy ({energy.name})": lambda row: number(row["energy_to_target_j"] / energy.size),
    }
    notes = ["Means over seeds. Jobs under way count in part. The energy is the boards' in their jobs, without radios."]
    sheet = sheet_of(results, "Costs up to the target", columns, notes, rows)
    return sheet.with_row_key(is_worth_printing=len(rows) <= _MOST_GROUP_ROWS_PRINTED)


def with_group_titles(results: Results, names: str) -> str:
    """A list of groups, in which each that has no name gets its board, if that is the same in all runs."""

    def titled(match: re.Match[str]) -> str:
        own = results.groups.loc[results.groups["group"] == match[0], "device"].unique()
        return group_title(match[0], own[0]) if len(own) == 1 else match[0]

    return re.sub(r"\bfleet\.\d+", titled, names)


def _group_notes(results: Results, means: pd.DataFrame) -> Iterator[str]:
    shares = "of the training samples and " * ("data_share" in means)
    yield f"Each group's share {shares}of the applied weight, and its updates, as means over seeds."
    if any(record.jobs and "groups" not in record.outcome for record in results.records.values()):
        yield "Runs of an older simfl go by kind of device, so groups of one board are merged there."
    owned = {record.outcome.get("has_own_test_samples") for record in results.records.values()} - {None}
    if results.is_plan:
        yield STAND_IN_NOTE
    elif any(name in means for name in _GROUP_METRICS):
        other = (
            "on the test set, weighted by its own mix of classes" if "accuracy" in means else "on the whole test set"
        )
        ways = {True: "on its own test samples", False: other}
        yield f"A group is scored {', or else '.join(way for key, way in ways.items() if key in owned)}."


def _group_score(metric: Metric, row: Row) -> str:
    return MISSING if math.isnan(row[metric.name]) else metric.text(row[metric.name])


def _lost_cell(row: Row) -> str:
    if not isinstance(lost := row.get("lost_classes"), str) or not lost:
        return MISSING
    names = lost.replace(" seeds)", ")").split("; ")
    return "; ".join(names) if len(names) <= _MOST_LOST_SHOWN else f"{len(names)} classes"
