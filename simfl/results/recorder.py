"""Streaming a run's events into its tables."""

import csv
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, fields
from operator import attrgetter
from pathlib import Path
from typing import Any, TextIO

from simfl.engine.events import Evaluation, JobRecord, Observer, TaskScore
from simfl.files import replacing
from simfl.results.folder import CURVE_FILE, TASKS_FILE, UPDATES_FILE

_JOB_COLUMNS = [field.name for field in fields(JobRecord) if field.name != "extra"]
_CURVE_COLUMNS = ["time_s", "version", "accuracy", "loss", "uploads"]


class Recorder(Observer):
    def __init__(
        self, updates: TextIO, curve: TextIO | None, tasks: TextIO | None, extra_columns: Sequence[str]
    ) -> None:
        self._extra_columns = extra_columns
        own_columns = [name for name in _JOB_COLUMNS if name not in extra_columns]
        self._job_values = attrgetter(*own_columns)
        self._updates = csv.writer(updates, lineterminator="\n")
        self._updates.writerow([*own_columns, *extra_columns])
        self._curve = curve and csv.writer(curve, lineterminator="\n")
        if self._curve:
            self._curve.writerow(_CURVE_COLUMNS)
        self._tasks = tasks and csv.writer(tasks, lineterminator="\n")
        if self._tasks:
            self._tasks.writerow(field.name for field in fields(TaskScore))
        self._totals = Counter(applied=0, dropped=0, failed=0, unfinished=0, bytes_down=0, bytes_up=0)
        self._energy_j: float | None = 0.0
        self._overhead_s = 0.0
        self._latest: dict[str, float] = {}

    @property
    def totals(self) -> dict[str, Any]:
        """Sums over all jobs, and the last accuracy. The energy is None unless every job's is known."""
        return {
            **self._totals,
            "energy_j": _tidy(self._energy_j),
            "overhead_s": _tidy(self._overhead_s),
            **self._latest,
        }

    def job_ended(self, record: JobRecord) -> None:
        values = [*self._job_values(record), *map(record.extra.get, self._extra_columns)]
        self._updates.writerow(map(_tidy, values))
        self._totals[record.outcome] += 1
        self._totals["bytes_down"] += record.bytes_down
        self._totals["bytes_up"] += record.bytes_up
        self._overhead_s += record.overhead_s
        is_known = self._energy_j is not None and record.energy_j is not None
        self._energy_j = (self._energy_j or 0) + (record.energy_j or 0) if is_known else None

    def evaluated(self, evaluation: Evaluation) -> None:
        self._latest["accuracy"] = _tidy(evaluation.metrics["accuracy"])
        if self._curve:
            values = vars(evaluation) | evaluation.metrics
            self._curve.writerow(_tidy(values[column]) for column in _CURVE_COLUMNS)

    def task_scored(self, score: TaskScore) -> None:
        if self._tasks:
            self._tasks.writerow(map(_tidy, astuple(score)))


@contextmanager
def recording(run_folder: Path, extra_columns: Sequence[str], tables: Collection[str] = ()) -> Iterator[Recorder]:
    """Write updates.csv and the other `tables`. They get their names only if the block ends without an error."""
    with ExitStack() as stack:

        def create(name: str) -> TextIO:
            scratch = stack.enter_context(replacing(run_folder / name))
            return stack.enter_context(scratch.open("w", encoding="utf-8", newline=""))

        curve, tasks = (create(name) if name in tables else None for name in (CURVE_FILE, TASKS_FILE))
        yield Recorder(create(UPDATES_FILE), curve, tasks, extra_columns)


def label_table(counts: Iterable[Sequence[int]]) -> str:
    return "client,label,samples\n" + "".join(f"{client},{label},{samples}\n" for client, label, samples in counts)


def _tidy(value: Any) -> Any:
    """Fourteen digits keep every nanosecond of a day, and hide the noise of floating-point sums."""
    return float(f"{value:.14g}") if isinstance(value, float) else value
