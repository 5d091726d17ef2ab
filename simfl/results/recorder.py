"""What a run writes: what its data was like, a row for each of its events, and how each client fared."""

import csv
import json
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, fields
from operator import attrgetter
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from simfl.data.client_data import DataSource
from simfl.data.dataset import Dataset
from simfl.engine.events import JOB_COLUMNS, Evaluation, JobRecord, Observer, TaskScore
from simfl.files import growing, replacing, write_text
from simfl.reading.delimited import spreadsheet
from simfl.results import folder as files
from simfl.scenario.metrics import BY_CLASS, main_metric
from simfl.scenario.schema import Scenario

_ROWS_AT_ONCE = 10_000

ScoresOf = Callable[[NDArray[np.int64]], Mapping[str, NDArray[np.float64]]]
"""From the row that each client counts towards, to each metric's value for each row."""


@dataclass(frozen=True, kw_only=True)
class Columns:
    """What differs between the tables of different runs."""

    of_parts: Sequence[str]
    metrics: Sequence[str]
    classes: Mapping[int, str]
    """The name of each class of the test set, by its number."""

    def by_table(self) -> dict[str, list[str]]:
        has_names = any(str(number) != name for number, name in self.classes.items())
        return {
            files.UPDATES_FILE: [*(name for name in JOB_COLUMNS if name not in self.of_parts), *self.of_parts],
            files.CURVE_FILE: curve_columns(self.metrics),
            files.CLASSES_FILE: ["time_s", "version", "class", *BY_CLASS, *(["name"] if has_names else [])],
            files.TASKS_FILE: [field.name for field in fields(TaskScore)],
        }


def curve_columns(metrics: Sequence[str]) -> list[str]:
    """A classifier's first five are in the places that they had in format 1."""
    first = [main_metric(metrics).name, "loss"]
    others = list(metrics)
    for name in first:
        others.remove(name)
    return ["time_s", "version", *first, "uploads", "train_loss", *others]


class Recorder(Observer):
    def __init__(self, tables: Mapping[str, TextIO], columns: Columns, client_count: int) -> None:
        self._tables = {name: csv.writer(file, lineterminator="\n") for name, file in tables.items()}
        self._headers = columns.by_table()
        for name, table in self._tables.items():
            table.writerow(self._headers[name])
        self._columns = columns
        self._own_cells = attrgetter(*(name for name in JOB_COLUMNS if name not in columns.of_parts))
        self._bytes_down = self._bytes_up = 0
        self._energy_j: float | None = 0.0
        self._overhead_s = 0.0
        self._latest: dict[str, float | None] = {}
        self.jobs = {outcome: np.zeros(client_count, np.int64) for outcome in files.OUTCOMES}
        """How many of each client's jobs had each outcome."""

    @property
    def totals(self) -> dict[str, Any]:
        """Sums over all jobs, and the last main score. The energy is None unless every job's is known."""
        sums: dict[str, Any] = {"bytes_down": self._bytes_down, "bytes_up": self._bytes_up}
        sums |= {"energy_j": _tidy(self._energy_j), "overhead_s": _tidy(self._overhead_s)}
        return {outcome: int(jobs.sum()) for outcome, jobs in self.jobs.items()} | sums | self._latest

    def job_ended(self, record: JobRecord) -> None:
        cells = self._own_cells(record)
        if self._columns.of_parts:
            cells += tuple(map(record.extra.get, self._columns.of_parts))
        self._tables[files.UPDATES_FILE].writerow(_tidy_row(cells))
        self.jobs[record.outcome][record.client] += 1
        self._bytes_down += record.bytes_down
        self._bytes_up += record.bytes_up
        self._overhead_s += record.overhead_s
        is_known = self._energy_j is not None and record.energy_j is not None
        self._energy_j = (self._energy_j or 0) + (record.energy_j or 0) if is_known else None

    def evaluated(self, evaluation: Evaluation) -> None:
        metrics, main = evaluation.metrics, main_metric(evaluation.metrics).name
        self._latest = finite_or_none({main: metrics[main]})
        self._write(
            files.CURVE_FILE, vars(evaluation) | metrics | finite_or_none({"train_loss": metrics["train_loss"]})
        )
        for number, name in self._columns.classes.items():
            if not math.isnan(metrics[f"recall_{name}"]):  # No client has it among its tasks.
                scores = {kind: metrics[f"{kind}_{name}"] for kind in BY_CLASS}
                self._write(
                    files.CLASSES_FILE, vars(evaluation) | scores | {"class": number, "name": spreadsheet(name)}
                )

    def task_scored(self, score: TaskScore) -> None:
        self._write(files.TASKS_FILE, asdict(score))

    def _write(self, name: str, values: Mapping[str, Any]) -> None:
        if table := self._tables.get(name):
            table.writerow(_tidy_row(values[column] for column in self._headers[name]))


@contextmanager
def recording(run_folder: Path, columns: Columns, client_count: int, tables: Collection[str]) -> Iterator[Recorder]:
    """Write updates.csv and the other `tables`.

    curve.csv grows row by row, for whoever follows the run. The others appear only if the block ends without an error.
    """
    with ExitStack() as stack:
        opened = {
            name: stack.enter_context((growing if name == files.CURVE_FILE else _appearing_whole)(run_folder / name))
            for name in [*tables, files.UPDATES_FILE]
        }
        yield Recorder(opened, columns, client_count)


@contextmanager
def _appearing_whole(path: Path) -> Iterator[TextIO]:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        yield file


def record_fleet(
    run_folder: Path,
    scenario: Scenario,
    devices: Sequence[str],
    data: DataSource,
    recorder: Recorder,
    scores_of: ScoresOf = lambda _: {},
) -> list[dict[str, Any]]:
    """Write clients.csv, and return what run.json is to say of each group."""
    names, counts = scenario.group_names, [group.count for group in scenario.fleet]
    clients, groups = np.arange(sum(counts)), np.repeat(np.arange(len(counts)), counts)
    samples = data.shards.sizes
    columns: dict[str, Any] = {"client": range(len(clients)), "group": map(names.__getitem__, groups)}
    columns |= {name: map(int, values) for name, values in {"samples": samples, **recorder.jobs}.items()}
    columns |= {name: map(_finite_or_none, values.tolist()) for name, values in scores_of(clients).items()}
    with replacing(run_folder / files.CLIENTS_FILE) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        (writer := csv.writer(file, lineterminator="\n")).writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))
    scores = scores_of(groups)
    return [
        {"name": name, "device": devices[at], "clients": counts[at], "samples": int(samples[groups == at].sum())}
        | {"scores": finite_or_none({metric: float(values[at]) for metric, values in scores.items()})}
        for at, name in enumerate(names)
    ]


def record_data(run_folder: Path, dataset: Dataset, data: DataSource, model_keys: dict[str, Any]) -> None:
    """Write labels.csv if there are classes, and inputs.json if there is anything to say."""
    if not dataset.is_regression:
        with _appearing_whole(run_folder / files.LABELS_FILE) as file:
            file.write("client,label,samples\n")
            for rows in np.array_split(counts := data.label_counts(dataset), len(counts) // _ROWS_AT_ONCE + 1):
                file.writelines(f"{client},{label},{samples}\n" for client, label, samples in rows.tolist())
    if keys := model_keys | input_keys(dataset):
        write_text(run_folder / files.INPUTS_FILE, json.dumps(keys, indent=1) + "\n")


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


def finite_or_none(scores: Mapping[str, float]) -> dict[str, float | None]:
    """As JSON can hold them."""
    return {name: _finite_or_none(score) for name, score in scores.items()}


def _finite_or_none(score: float) -> float | None:
    return _tidy(score) if math.isfinite(score) else None


def _tidy(value: Any) -> Any:
    """Fourteen digits keep every nanosecond of a day, and hide the noise of floating-point sums."""
    return float(f"{value:.14g}") if isinstance(value, float) else value


def _tidy_row(cells: Iterable[Any]) -> list[Any]:
    """Unless it has an exponent, this text of a float is that of its tidy value, which would cost twice as much."""
    return [
        (_tidy(cell) if "e" in (text := f"{cell:.14}") else text) if isinstance(cell, float) else cell for cell in cells
    ]
