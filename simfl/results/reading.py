"""Reading a result folder, or several to compare, into `Results`."""

import math
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from simfl.errors import InputError
from simfl.results.classes import read_classes
from simfl.results.costs import COSTS, total_costs
from simfl.results.differences import differences_table
from simfl.results.folder import CLASSES_FILE, CLIENTS_FILE, CURVE_FILE, TASKS_FILE, UPDATES_FILE, Index, RunEntry
from simfl.results.gains import gains_table
from simfl.results.jobs import job_columns
from simfl.results.records import RunRecord, crossing_s, metric_of, read_records
from simfl.results.settings import NOT_SWEPT, Choice, cell, choice_name, choose, setting_row
from simfl.results.summary import ENDING, TOTALS, summarise
from simfl.scenario.metrics import Metric, metric_named
from simfl.scenario.schema import SUSTAINED_EVALUATIONS, VARIANT

Baseline = str | Mapping[str, Any]

_STEP_TIMES = ["step_s", "step_low_s", "step_high_s"]
_CLOCK = ["device", "software", "loading", "batch_size", *_STEP_TIMES, "caveats", "drawn_factor"]


@dataclass(frozen=True, eq=False)
class Results:
    """The tables of a result folder."""

    folder: Path
    runs: pd.DataFrame
    summary: pd.DataFrame
    swept_keys: list[str]
    devices: pd.DataFrame
    """Each profiled board of the fleets, and the evidence for its step times."""
    is_plan: bool
    baseline_choice: Choice
    records: dict[str, RunRecord] = field(repr=False)
    """By the `path` of runs.csv."""
    metrics: dict[str, Metric] = field(repr=False)
    """Those that have a column final_NAME, by name."""
    metric: Metric = field(repr=False)
    """That of the first run's target, which the figures show."""
    variants: dict[str, dict[str, Any]] = field(repr=False)
    """The dotted keys that each changes."""
    with_own_fleet: frozenset[str] = field(repr=False)
    """The labels of the algorithms that replace the scenario's fleet."""
    final_evaluations: int = field(repr=False)
    """How many of a run's last evaluations each final score is a mean of."""

    @property
    def baseline(self) -> str:
        """What speed-ups are measured against: a label, or text such as "variant=today"."""
        return choice_name(self.baseline_choice)

    @property
    def setting_keys(self) -> list[str]:
        """The columns that tell settings apart."""
        return ["algorithm", *self.swept_keys]

    @property
    def curves(self) -> pd.DataFrame:
        """Every run's curve.csv, with the columns that tell the runs apart."""
        return self._stack(CURVE_FILE)

    @property
    def updates(self) -> pd.DataFrame:
        """Every run's updates.csv, with the columns that tell the runs apart."""
        return self._stack(UPDATES_FILE)

    @property
    def tasks(self) -> pd.DataFrame:
        """Every run's tasks.csv, with the columns that tell the runs apart."""
        return self._stack(TASKS_FILE)

    @property
    def classes(self) -> pd.DataFrame:
        """Every run's classes.csv, with the columns that tell the runs apart."""
        return self._stack(CLASSES_FILE, lambda path: read_classes(path.parent))

    @property
    def clients(self) -> pd.DataFrame:
        """Every run's clients.csv, with the columns that tell the runs apart."""
        return self._stack(CLIENTS_FILE, lambda path: pd.read_csv(path, converters={"group": str}))

    @cached_property
    def groups(self) -> pd.DataFrame:
        """Each group of each run: its shares of the data and of the weight, its jobs, final scores and costs."""
        keys = [*self.setting_keys, "seed"]
        rows = [
            {key: run[key] for key in keys} | group | record.costs.get(group["group"], dict.fromkeys(COSTS, math.nan))
            for run, record in self.each_run()
            for group in (record.jobs.groups if record.jobs else ())
        ]
        return pd.DataFrame(rows) if rows else pd.DataFrame(columns=[*keys, "group", "device"])

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Each setting's final scores less its baseline's, paired by seed: a row for each metric."""
        return differences_table(self.runs, self.summary, self.swept_keys, self.metrics)

    @cached_property
    def sensitivity(self) -> pd.DataFrame:
        """What each setting of a plan would gain if a resource were twice as fast. Empty unless that was asked for."""
        return gains_table(self.each_run(), self.setting_keys)

    @property
    def shut_out(self) -> pd.DataFrame:
        """Each run's clients that uploaded or had a job thrown away, yet never had an update applied."""
        rows = [
            run | {"client": client, "device": device, "group": group}
            for run, record in self.each_run()
            for client, (device, group) in (record.jobs.shut_out_clients.items() if record.jobs else ())
        ]
        return pd.DataFrame(rows, columns=[*self.setting_keys, "seed", "client", "device", "group"])

    @property
    def clock(self) -> pd.DataFrame:
        """A plain step on each profiled board of each run: its time, its 80% interval, and what is assumed."""
        rows = [run | step for run, record in self.each_run() for step in record.outcome.get("clock", [])]
        return pd.DataFrame(rows, columns=[*self.setting_keys, "seed", *_CLOCK])

    def each_run(self) -> list[tuple[dict[Any, Any], RunRecord]]:
        """Each row of `runs`, with what its files hold."""
        return [(run, self.records[run["path"]]) for run in self.runs.to_dict("records")]

    def _stack(self, file_name: str, read: Callable[[Path], pd.DataFrame] = pd.read_csv) -> pd.DataFrame:
        tables = [
            read(path).assign(**{key: run[key] for key in [*self.setting_keys, "seed"]})
            for run, record in self.each_run()
            if record.jobs and (path := self.folder / run["path"] / file_name).exists()
        ]
        # One without rows would turn numbers into objects.
        tables = [table for table in tables if len(table)] or tables
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def load_results(
    folder: Path,
    target: float | None = None,
    baseline: Baseline | None = None,
    metric: str | None = None,
    final_evaluations: int | None = None,
) -> Results:
    """Read a folder. The other arguments take the place of the scenario's."""
    index = Index.read(folder)
    entries = [_aimed_at(entry, metric, target) for entry in index.runs]
    baseline = index.baseline if baseline is None else baseline
    return _tabulate(
        folder, entries, index.kind == "plan", baseline, index.variants, final_evaluations or index.final_evaluations
    )


def _aimed_at(entry: RunEntry, metric: str | None, target: float | None) -> RunEntry:
    """The scenario's target says nothing of another metric."""
    if metric is not None and (name := metric_named(metric, entry.own_metrics).name) != (entry.metric or "accuracy"):
        return replace(entry, metric=name, target=target)
    return replace(
        entry, metric=entry.metric or (metric and "accuracy"), target=entry.target if target is None else target
    )


def _tabulate(
    folder: Path,
    entries: Sequence[RunEntry],
    is_plan: bool,
    baseline: Baseline | None,
    variants: dict[str, dict[str, Any]],
    final_evaluations: int,
) -> Results:
    """The tables of some runs, whose paths are relative to `folder`."""
    swept_keys = sorted(dict.fromkeys(key for entry in entries for key in entry.point), key=lambda key: key != VARIANT)
    choice = _baseline_choice(entries, baseline)
    records = read_records(folder, entries, final_evaluations)
    first_with: dict[object, str] = {}
    rows = []
    for entry in entries:
        record = records[entry.path]
        fingerprint = record.fingerprint or entry.path
        rows.append(_run_row(entry, record, swept_keys, first_with.get(fingerprint, "")))
        first_with.setdefault(fingerprint, entry.path)
    # Joined on, so that they follow the measures of task streams, which a failed first run lacks.
    runs = pd.DataFrame(rows).join(pd.DataFrame(_last_columns(entry, records[entry.path]) for entry in entries))
    boards = dict.fromkeys(board for entry in entries for board in entry.evidence.items())
    devices = pd.DataFrame(list(boards), columns=["device", "evidence"])
    metrics = {
        name: metric_named(name, entry.own_metrics) for entry in entries for name in records[entry.path].final_scores
    }
    summary = summarise(runs, records, swept_keys, choice, metrics.values())
    first = next((entry for entry in entries if records[entry.path].final_scores), entries[0])
    return Results(
        folder=folder,
        runs=runs,
        summary=summary,
        swept_keys=swept_keys,
        devices=devices,
        is_plan=is_plan,
        baseline_choice=choice,
        records=records,
        metrics=metrics,
        metric=metric_of(first, records[first.path].final_scores),
        variants=variants,
        with_own_fleet=frozenset(entry.algorithm for entry in entries if entry.has_own_fleet),
        final_evaluations=final_evaluations,
    )


def _baseline_choice(entries: Sequence[RunEntry], written: Baseline | None) -> Choice:
    """By default it is the first algorithm, or the first variant of the only algorithm."""
    settings = [setting_row(entry.algorithm, entry.point) for entry in entries]
    if written is not None:
        return choose(written, settings, "baseline")
    key = VARIANT if VARIANT in settings[0] and len({entry.algorithm for entry in entries}) == 1 else "algorithm"
    return {key: settings[0][key]}


def _run_row(entry: RunEntry, record: RunRecord, swept_keys: list[str], identical_to: str) -> dict[str, Any]:
    outcome, curve, target = record.outcome, record.curve, entry.target
    first_s = sustained_s = math.nan
    if curve is not None and target is not None:
        metric = metric_of(entry, record.final_scores)
        first_s, sustained_s = (crossing_s(curve, metric, target, count) for count in (1, SUSTAINED_EVALUATIONS))
    return {
        "algorithm": entry.algorithm,
        **{key: cell(entry.point.get(key, NOT_SWEPT)) for key in swept_keys},
        "seed": entry.seed,
        "status": outcome["status"],
        "path": entry.path,
        "time_to_target_s": first_s,
        "sustained_time_to_target_s": sustained_s,
        "final_accuracy": record.final_scores.get("accuracy", math.nan),
        "target": math.nan if target is None else target,
        "cause": outcome.get("cause", ""),
        **{key: outcome.get(key) for key in [*ENDING, *TOTALS]},
        "approximate": outcome.get("approximate", False),
        **job_columns(record.jobs),
        "identical_to": identical_to,
        **record.continual,
    }


def _last_columns(entry: RunEntry, record: RunRecord) -> dict[str, Any]:
    classes = record.classes
    return {
        "offline_time_share": record.jobs.offline_time_share if record.jobs else math.nan,
        "diverged": bool(record.divergence),
        "kernel_path": record.outcome.get("kernel_path") or "",
        "metric": entry.metric or (metric_of(entry, record.final_scores).name if record.final_scores else ""),
        "shut_out_groups": "; ".join(record.jobs.shut_out_groups if record.jobs else []),
        **{f"final_{name}": score for name, score in record.final_scores.items() if name != "accuracy"},
        **({"worst_class": classes.worst, "lost_classes": "; ".join(classes.lost)} if classes else {}),
        **total_costs(record.costs.values()),
        "versions_to_target": record.versions_to_target,
    }


def compare_results(
    folders: Sequence[Path],
    out: Path,
    target: float | None,
    baseline: Baseline | None,
    metric: str | None = None,
    final_evaluations: int | None = None,
) -> Results:
    """Paths become relative to `out`. A label that folders share becomes "FOLDER: LABEL"."""
    indexes = {folder.resolve(): Index.read(folder) for folder in folders}
    if not indexes:
        raise InputError("name at least one result folder to compare.")
    if len({index.kind for index in indexes.values()}) > 1:
        raise InputError("a plan has no accuracy to compare with a run's. Name plans alone, or results alone.")
    parent = os.path.commonpath([folder.parent for folder in indexes])
    uses = Counter(label for index in indexes.values() for label in {entry.algorithm for entry in index.runs})
    first = next(iter(indexes.values()))
    baseline = first.baseline if baseline is None else baseline
    entries, first_labels = [], dict[str, str]()
    for folder, index in indexes.items():
        name = folder.relative_to(parent).as_posix()
        for entry in index.runs:
            label = f"{name}: {entry.algorithm}" if uses[entry.algorithm] > 1 else entry.algorithm
            first_labels.setdefault(entry.algorithm, label)
            path = Path(os.path.relpath(folder / entry.path, out.resolve())).as_posix()
            entries.append(replace(_aimed_at(entry, metric, target), algorithm=label, path=path))
    if isinstance(baseline, str):  # A shared label means the first folder's.
        baseline = first_labels.get(baseline, baseline)
    elif baseline and (own := baseline.get("algorithm")) in first_labels:
        baseline = {**baseline, "algorithm": first_labels[own]}
    variants = {name: keys for index in indexes.values() for name, keys in index.variants.items()}
    return _tabulate(
        out, entries, first.kind == "plan", baseline, variants, final_evaluations or first.final_evaluations
    )
