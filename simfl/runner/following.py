"""Telling others of each evaluation. It reads each curve.csv as that grows, so runs in any process can be followed."""

import csv
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simfl.models.seeding import own_globals
from simfl.results.folder import CURVE_FILE
from simfl.runner.expand import Run
from simfl.runner.progress import Forwarding, Progress, Standing


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """One row of a run's curve.csv, and which run that is."""

    run: str
    algorithm: str
    point: dict[str, Any]
    seed: int
    folder: Path
    time_s: float
    version: int
    uploads: int
    metrics: dict[str, float]


Listener = Callable[[Evaluation], object]


class _ListenerFailed(BaseException):
    """It ends the study as Ctrl-C would, since an ordinary exception would be taken for the run's own failure."""

    def __init__(self, error: Exception) -> None:
        self.error = error


@contextmanager
def raising_listeners_errors() -> Iterator[None]:
    try:
        yield
    except _ListenerFailed as failure:
        raise failure.error from failure.error.__cause__


class Curve:
    """A run that starts again writes the same rows again, so what has been read stays read."""

    def __init__(self, run: Run, folder: Path) -> None:
        self._run, self._folder = run, folder
        self._read_bytes = 0

    def news(self) -> Iterator[Evaluation]:
        if not (path := self._folder / CURVE_FILE).exists():
            return
        with path.open("rb") as file:
            header = file.readline()
            file.seek(start := max(self._read_bytes, len(header)))
            whole_rows = b"".join(file.read().rpartition(b"\n")[:2])
        self._read_bytes = start + len(whole_rows) if whole_rows else self._read_bytes
        for row in csv.DictReader((header + whole_rows).decode().splitlines()):
            yield Evaluation(
                run=self._run.title,
                algorithm=self._run.label,
                point=dict(self._run.point),
                seed=self._run.seed,
                folder=self._folder,
                time_s=float(row.pop("time_s")),
                version=int(row.pop("version")),
                uploads=int(row.pop("uploads")),
                metrics={name: float(score or math.nan) for name, score in row.items()},
            )


class Following(Forwarding):
    def __init__(self, progress: Progress, runs: dict[Path, Run], listeners: Sequence[Listener]) -> None:
        super().__init__(progress)
        self._curves = {run.title: Curve(run, path) for path, run in runs.items()}
        self._listeners = listeners
        self._scores: object = None
        self._globals = own_globals()  # A listener's draws must not move those of the run that calls it.

    def advance(self, standing: Standing) -> None:
        super().advance(standing)
        if standing.scores is not self._scores:
            self._scores = standing.scores
            self._tell(self._curves[standing.title])

    def wait_for(self, run_count: int) -> None:
        super().wait_for(run_count)
        for curve in self._curves.values():
            self._tell(curve)

    def end_run(self, title: str, outcome: dict[str, Any], is_copy: bool = False) -> None:
        self._tell(self._curves.pop(title))
        super().end_run(title, outcome, is_copy)

    def _tell(self, curve: Curve) -> None:
        for evaluation in curve.news():
            try:
                with self._globals():
                    for listen in self._listeners:
                        listen(evaluation)
            except Exception as error:
                raise _ListenerFailed(error) from error
