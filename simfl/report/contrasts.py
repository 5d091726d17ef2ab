"""Each setting against its baseline, beyond the time to the target: further speed-ups, and final scores."""

import math
from dataclasses import replace
from functools import partial

from simfl.report.cells import MISSING, Columns, Row, Sheet, ratio, sheet_of
from simfl.report.notes import final_note
from simfl.report.scores import main_metrics
from simfl.report.view import View
from simfl.results.differences import INTERVAL
from simfl.results.records import MEASURES
from simfl.scenario.metrics import METRICS, Metric

UNKNOWN = [math.nan] * len(INTERVAL)


def compared_metrics(view: View) -> list[Metric]:
    """The few whose differences are shown. figures/differences.csv has them all."""
    known = set(view.results.differences.dropna(subset="difference")["metric"])
    wanted = main_metrics(view.results) if view.final == view.results.metric else map(_of_task_streams, MEASURES)
    return [metric for metric in wanted if metric.name in known]


def intervals_of(view: View) -> dict[tuple[str, str], list[float]]:
    """By a setting's name and a metric's, the difference and the ends of its interval."""
    rows = view.results.differences.to_dict("records")
    return {(view.name(row), row["metric"]): [row[column] for column in INTERVAL] for row in rows}


def contrasts_sheet(view: View) -> Sheet | None:
    results, metrics = view.results, compared_metrics(view)
    rows = [row for row in view.rows if row["baseline_setting"] not in ("", view.name(row))]
    if not rows or not metrics:
        return None
    columns: Columns = {
        "sustained speed-up": lambda row: ratio(row, "sustained_speedup"),
        "speed-up to the stop": lambda row: ratio(row, "stop_speedup"),
    }
    intervals = intervals_of(view)

    def difference(metric: Metric, row: Row) -> str:
        return _signed(metric, *intervals.get((view.name(row), metric.name), UNKNOWN))

    columns |= {metric.title: partial(difference, metric) for metric in metrics}
    unit = ", in percentage points" if metrics[0].is_share else ""
    notes = [f"Paired by seed, with 95% intervals. A score is the setting's less its baseline's{unit}."]
    if any(row["stop_speedup"] > 0 for row in rows):
        notes.append("The speed-up to the stop is for the same number of versions, uploads or tasks.")
    return sheet_of(results, "Against the baseline", columns, [*notes, *final_note(results)], rows)


def _of_task_streams(name: str) -> Metric:
    measure, _, mode = name.replace("final_mean", "accuracy").partition("_")
    return replace(METRICS["accuracy"], name=name, title=f"{measure}, task {mode}")


def _signed(metric: Metric, mean: float, low: float, high: float) -> str:
    if math.isnan(mean):
        return MISSING
    style, scale = ("+.1f", 100) if metric.is_share else ("+.3g", 1)
    interval = "" if math.isnan(low) else f" [{scale * low:{style}}, {scale * high:{style}}]"
    return f"{scale * mean:{style}}{interval}"
