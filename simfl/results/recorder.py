"""What a run writes as it goes: what its data was like, and a row for each of its events."""

import csv
import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from simfl.data.dataset import Dataset
from simfl.engine.events import JOB_COLUMNS, Evaluation, JobRecord, Observer, TaskScore
from simfl.files import replacing, write_text
from simfl.results.folder import CURVE_FILE, INPUTS_FILE, LABELS_FILE, TASKS_FILE, UPDATES_FILE

_CURVE_COLUMNS = ["time_s", "version", "accuracy", "loss", "uploads"]


class Recorder(Observer):
    def __init__(self, tables: Mapping[str, "csv.DictWriter[str]"], extra_columns: Sequence[str]) -> None:
        self._tables = tables
        self._extra_columns = extra_columns
        self._counts = Counter(applied=0, dropped=0, failed=0, cancelled=0, unfinished=0, bytes_down=0, bytes_up=0)
        self._energy_j: float | None = 0.0
        self._overhead_s = 0.0
        self._latest: dict[str, float] = {}

    @property
    def totals(self) -> dict[str, Any]:
        """Sums over all jobs, and the last accuracy. The energy is None unless every job's is known."""
        sums = {"energy_j": _tidy(self._energy_j), "overhead_s": _tidy(self._overhead_s)}
        return {**self._counts, **sums, **self._latest}

    def job_ended(self, record: JobRecord) -> None:
        values = {name: getattr(record, name) for name in JOB_COLUMNS}
        self._write(UPDATES_FILE, values | {name: record.extra.get(name) for name in self._extra_columns})
        self._counts.update({record.outcome: 1, "bytes_down": record.bytes_down, "bytes_up": record.bytes_up})
        self._overhead_s += record.overhead_s
        is_known = self._energy_j is not None and record.energy_j is not None
        self._energy_j = (self._energy_j or 0) + (record.energy_j or 0) if is_known else None

    def evaluated(self, evaluation: Evaluation) -> None:
        self._latest["accuracy"] = _tidy(evaluation.metrics["accuracy"])
        self._write(CURVE_FILE, vars(evaluation) | evaluation.metrics)

    def task_scored(self, score: TaskScore) -> None:
        self._write(TASKS_FILE, asdict(score))

    def _write(self, name: str, values: Mapping[str, Any]) -> None:
        if table := self._tables.get(name):
            table.writerow({column: _tidy(values[column]) for column in table.fieldnames})


@contextmanager
def recording(run_folder: Path, extra_columns: Sequence[str], tables: Collection[str] = ()) -> Iterator[Recorder]:
    """Write updates.csv and the other `tables`. They get their names only if the block ends without an error."""
    columns = {
        UPDATES_FILE: [*(name for name in JOB_COLUMNS if name not in extra_columns), *extra_columns],
        CURVE_FILE: _CURVE_COLUMNS,
        TASKS_FILE: [field.name for field in fields(TaskScore)],
    }
    with ExitStack() as stack:
        writers = {}
        for name in [*tables, UPDATES_FILE]:
            scratch = stack.enter_context(replacing(run_folder / name))
            file = stack.enter_context(scratch.open("w", encoding="utf-8", newline=""))
            writers[name] = csv.DictWriter(file, columns[name], lineterminator="\n", extrasaction="ignore")
            writers[name].writeheader()
        yield Recorder(writers, extra_columns)


def record_data(run_folder: Path, dataset: Dataset, label_counts: Iterable[Sequence[int]]) -> None:
    """Write labels.csv, and inputs.json if the data has anything to say."""
    rows = "".join(f"{client},{label},{samples}\n" for client, label, samples in label_counts)
    write_text(run_folder / LABELS_FILE, f"client,label,samples\n{rows}")
    if keys := input_keys(dataset):
        write_text(run_folder / INPUTS_FILE, json.dumps(keys, indent=1) + "\n")


def input_keys(dataset: Dataset) -> dict[str, Any]:
    """What one needs to use a trained model on new samples: the classes' names, and how the inputs were made."""
    mean, deviation = (each.tolist() for each in dataset.scaling) if dataset.scaling else (None, None)
    known = {
        "classes": dataset.class_names,
        "vocabulary": dataset.vocabulary,
        "columns": dataset.columns,
        "fill": dataset.fills,
        "mean": mean,
        "deviation": deviation,
    }
    return {name: value for name, value in known.items() if value}


def _tidy(value: Any) -> Any:
    """Fourteen digits keep every nanosecond of a day, and hide the noise of floating-point sums."""
    return float(f"{value:.14g}") if isinstance(value, float) else value
