"""Each setting against its baseline, beyond the time to the target: further speed-ups, and final scores."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from simfl.report.cells import MISSING, Columns, Row, Sheet, ratio, sheet_of
from simfl.report.notes import final_note
from simfl.report.view import View
from simfl.results.records import MEASURES
from simfl.scenario.metrics import METRICS, Metric

_WORST = METRICS["worst_class_recall"]


def compared_metrics(view: View) -> list[Metric]:
    """The few whose differences are shown. figures/differences.csv has them all."""
    known = set(view.results.differences.dropna(subset="difference")["metric"])
    if view.final == view.results.metric:
        wanted = [view.final, *[METRICS["accuracy"] if view.final == _WORST else _WORST] * view.final.is_share]
    else:
        wanted = [_of_task_streams(name) for name in MEASURES]
    return [metric for metric in wanted if metric.name in known]


def rows_with_differences(view: View) -> Mapping[str, Row]:
    """By their names, the summary's rows with the columns NAME, NAME_low and NAME_high for each metric's difference."""
    rows = {view.name(row): dict(row) for row in view.rows}
    for each in view.results.differences.to_dict("records"):
        rows[view.name(each)] |= {f"{each['metric']}{end}": each[f"difference{end}"] for end in ("", "_low", "_high")}
    return rows


def contrasts_sheet(view: View) -> Sheet | None:
    results, metrics = view.results, compared_metrics(view)
    rows = [row for name, row in rows_with_differences(view).items() if row["baseline_setting"] not in ("", name)]
    if not rows or not metrics:
        return None
    columns: Columns = {
        "sustained speed-up": lambda row: ratio(row, "sustained_speedup"),
        "speed-up to the stop": lambda row: ratio(row, "stop_speedup"),
    }
    columns |= {metric.title: partial(_difference_cell, metric) for metric in metrics}
    unit = ", in percentage points" if metrics[0].is_share else ""
    notes = [f"Paired by seed, with 95% intervals. A score is the setting's less its baseline's{unit}."]
    if any(row["stop_speedup"] > 0 for row in rows):
        notes.append("The speed-up to the stop is for the same number of versions, uploads or tasks.")
    return sheet_of(results, "Against the baseline", columns, [*notes, *final_note(results)], rows)


def _of_task_streams(name: str) -> Metric:
    measure, _, mode = name.replace("final_mean", "accuracy").partition("_")
    return replace(METRICS["accuracy"], name=name, title=f"{measure}, task {mode}")


def _difference_cell(metric: Metric, row: Row) -> str:
    mean, low, high = (row.get(f"{metric.name}{end}", math.nan) for end in ("", "_low", "_high"))
    if math.isnan(mean):
        return MISSING
    style, scale = ("+.1f", 100) if metric.is_share else ("+.3g", 1)
    interval = "" if math.isnan(low) else f" [{scale * low:{style}}, {scale * high:{style}}]"
    return f"{scale * mean:{style}}{interval}"
