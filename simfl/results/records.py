"""One run's files, read once and boiled down to its measures, so that a large study fits in memory."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from simfl.charts import PartChart
from simfl.errors import InputError, describe
from simfl.files import content_digest
from simfl.results import folder as files
from simfl.results.classes import FinalClasses, class_metrics, read_classes
from simfl.results.costs import Floats, costs_by_group, spent_by
from simfl.results.finals import final_mean, final_weights
from simfl.results.jobs import JobStatistics, read_jobs
from simfl.results.older import check_totals, undeclared_charts
from simfl.scenario.metrics import Metric, find_metric, main_metric, metric_named

MODES = ("known", "unknown")
MEASURES = [f"{measure}_{mode}" for measure in ("final_mean", "forgetting") for mode in MODES]


def continual_measures(scores: pd.DataFrame, outcome: dict[str, Any]) -> dict[str, float]:
    """Means over the clients and tasks of a tasks.csv. They are missing unless every client finished its stream."""
    is_last = scores["after_task"] == outcome["tasks"]
    if scores.loc[is_last, "client"].nunique() < outcome["clients"]:
        return dict.fromkeys(MEASURES, math.nan)
    found: dict[str, Any] = {}
    for mode in MODES:
        accuracy = scores.set_index(["client", "task"])[f"accuracy_{mode}"]
        final, best_earlier = accuracy[is_last.to_numpy()], accuracy[~is_last.to_numpy()].groupby(level=[0, 1]).max()
        found |= {f"final_mean_{mode}": final.mean(), f"forgetting_{mode}": (best_earlier - final).mean()}
    return {name: float(found[name]) for name in MEASURES}


def crossing_s(curve: pd.DataFrame, metric: Metric, target: float, in_a_row: int = 1) -> float:
    """The time of the first of `in_a_row` evaluations that meet the target, or NaN."""
    has_held = metric.meets(curve[metric.name], target).rolling(in_a_row).sum() == in_a_row
    return float(curve["time_s"].shift(in_a_row - 1)[has_held].min())


def metric_of(entry: files.RunEntry, names: Collection[str]) -> Metric:
    """What a run that has these metrics aims at."""
    metric = metric_named(entry.metric, entry.own_metrics) if entry.metric else main_metric(names)
    if entry.target is not None:
        metric.check_target(entry.target)
    return metric


@dataclass(frozen=True, eq=False)
class RunRecord:
    outcome: dict[str, Any]
    jobs: JobStatistics | None = None
    """None if the run failed or is unfinished."""
    curve: pd.DataFrame | None = None
    """The evaluations, with the `bytes` and `energy_j` spent by then. None for a plan, too."""
    changes: pd.DataFrame | None = None
    """The same three costs at the first version after each evaluation. Until then, its score holds."""
    fingerprint: tuple[str, str] | None = None
    """Equal for runs that came out identical."""
    continual: dict[str, float] = field(default_factory=dict)
    """The measures of a run with task streams."""
    divergence: str = ""
    """The signs of it in words, if the run diverged."""
    charts: list[PartChart] = field(default_factory=list)
    """The charts that its parts declared."""
    final_scores: dict[str, float] = field(default_factory=dict)
    """Each metric of the curve, as a mean of the last evaluations."""
    final_evaluations: int = 0
    """How many those are, which in a short run is fewer than were asked for."""
    classes: FinalClasses | None = None
    costs: dict[str, dict[str, float]] = field(default_factory=dict)
    """By group, what had been spent when the target was first met. Empty if it never was."""
    versions_to_target: float = math.nan
    gains: list[dict[str, Any]] = field(default_factory=list)
    """Of a plan's sensitivity."""

    @classmethod
    def read(cls, run_folder: Path, entry: files.RunEntry, final_evaluations: int = 1) -> Self:
        """If the run has a curve, the entry's metric is among its columns, even if it is one by class."""
        outcome = files.read_outcome(run_folder) or {"status": "unfinished"}
        if outcome["status"] in ("failed", "unfinished"):
            return cls(outcome)
        try:
            if "checksums" not in outcome:
                check_totals(run_folder, outcome)
            jobs = read_jobs(run_folder / files.UPDATES_FILE, outcome, "applied_s")
            curve, changes, final_scores, weights = None, None, {}, np.zeros(0)
            classes = read_classes(run_folder) if (run_folder / files.CLASSES_FILE).exists() else None
            if (run_folder / files.CURVE_FILE).exists():
                curve = _read_curve(run_folder, classes, entry.metric)
                scores = curve.columns.drop(["time_s", "version"])
                weights = final_weights(curve, run_folder, outcome, final_evaluations)
                final_scores = {name: final_mean(curve[name], weights) for name in scores}
                curve = curve.assign(**_costs_at(jobs, curve["time_s"].to_numpy()))
                changes = pd.DataFrame(_costs_at(jobs, _next_versions_s(jobs, curve["time_s"].to_numpy())))
            statistics, costs, versions = JobStatistics.of(jobs, outcome), {}, math.nan
            if curve is not None and entry.target is not None:
                metric = metric_of(entry, final_scores)
                reached_s = crossing_s(curve, metric, entry.target)
                costs = costs_by_group(jobs, [group["group"] for group in statistics.groups], reached_s)
                versions = curve.loc[metric.meets(curve[metric.name], entry.target), "version"].min()
            tasks_file = run_folder / files.TASKS_FILE
            continual = continual_measures(pd.read_csv(tasks_file), outcome) if "tasks" in outcome else {}
            divergence = files.why_diverged(run_folder, outcome)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise files.DamagedRun(run_folder, f"a table cannot be read ({describe(error)})") from None
        family, warnings = outcome.get("family"), [*outcome.get("warnings", []), *entry.warnings]
        return cls(
            outcome={"cancelled": 0} | outcome | {"warnings": warnings},  # Older runs count no cancelled jobs.
            jobs=statistics,
            curve=curve,
            changes=changes,
            fingerprint=(family, content_digest(run_folder / files.UPDATES_FILE)) if family else None,
            continual=continual,
            divergence=divergence,
            charts=files.read_charts(run_folder) or undeclared_charts(outcome),
            final_scores=final_scores,
            final_evaluations=int(weights.sum()),
            classes=None if classes is None else FinalClasses.of(classes, run_folder, outcome, weights),
            costs=costs,
            versions_to_target=versions,
            gains=files.read_gains(run_folder),
        )


def _costs_at(jobs: pd.DataFrame, times_s: Floats) -> dict[str, Floats]:
    spent = spent_by(jobs, times_s)
    return {"time_s": times_s, "bytes": spent["bytes_down"] + spent["bytes_up"], "energy_j": spent["energy_j"]}


def _next_versions_s(jobs: pd.DataFrame, evaluations_s: Floats) -> Floats:
    """Each is no later than the next evaluation."""
    if "applied_s" not in jobs:
        return evaluations_s
    versions_s = np.append(np.unique(jobs["applied_s"].dropna().to_numpy(float)), np.inf)
    next_s = versions_s[np.searchsorted(versions_s, evaluations_s, side="right")]
    return np.asarray(np.minimum(next_s, [*evaluations_s[1:], evaluations_s[-1]]))


def _read_curve(run_folder: Path, classes: pd.DataFrame | None, metric: str | None) -> pd.DataFrame:
    curve = pd.read_csv(run_folder / files.CURVE_FILE, dtype="float64")
    curve = curve.drop(columns="uploads", errors="ignore")
    if metric is None or metric in curve:
        return curve
    if classes is None and "accuracy" in curve:
        advice = "Run its scenario again to get the other metrics."
        raise InputError(f"{run_folder} is of an older simfl, which recorded only accuracy and loss. {advice}")
    by_class = {} if classes is None else class_metrics(classes)
    column, name = by_class[find_metric(metric, [*curve.columns.drop("version"), *by_class])]
    assert classes is not None
    return curve.assign(**{metric: classes.loc[classes["name"] == name, column].to_numpy()})


def read_records(folder: Path, entries: Sequence[files.RunEntry], final_evaluations: int) -> dict[str, RunRecord]:
    """By their paths from `folder`. All damaged runs are refused at once, so that one repair is enough."""
    records, damaged = {}, []
    for entry in entries:
        try:
            # Resolved, because the paths of a comparison climb out of a folder that may not exist yet.
            records[entry.path] = RunRecord.read((folder / entry.path).resolve(), entry, final_evaluations)
        except files.DamagedRun as damage:
            damaged.append(damage)
    if not damaged:
        return records
    if any(files.numerics_revision(damage.run_folder) == 1 for damage in damaged):
        repair = "This simfl cannot repeat the runs of simfl 0.1, so restore the files from a copy."
    else:
        repair = "Repeat the command that made the folder: it does only the damaged runs again."
    give_up = f"Or delete a damaged run's {files.OUTCOME_FILE}, and it counts as unfinished."
    raise InputError("\n".join([*map(str, damaged), f"{repair} {give_up}"]))
