"""What a study tells whoever is watching it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from simfl.engine.events import Evaluation, JobRecord, Observer, TaskScore
from simfl.scenario.schema import Stop


@dataclass
class Standing:
    """How far one run has come."""

    title: str
    time_s: float = 0.0
    accuracy: float | None = None
    fraction: float = 0.0
    """Of the way to its nearest limit."""
    is_replaying: bool = False


class Progress:
    """Shows nothing. The command line's displays extend it."""

    def begin(self, runs_to_do: int, runs_in_all: int) -> None:
        pass

    def advance(self, standing: Standing) -> None:
        pass

    def wait_for(self, run_count: int) -> None:
        """So many runs are with other processes, which tell nothing until each ends."""

    def end_run(self, title: str, outcome: dict[str, Any], is_copy: bool = False) -> None:
        pass

    def note(self, message: str) -> None:
        pass

    def warn(self, message: str) -> None:
        """Something that may make the results mean less than they seem to."""
        self.note(f"warning: {message}")


class NotesOnce(Progress):
    """Passes on each note the first time, since many runs may have the same to say."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._noted: set[str] = set()

    def note(self, message: str) -> None:
        self._once(self._progress.note, message)

    def warn(self, message: str) -> None:
        self._once(self._progress.warn, message)

    def _once(self, show: Callable[[str], None], message: str) -> None:
        if message not in self._noted:
            self._noted.add(message)
            show(message)


class Relay(Observer):
    """Passes a run's events on to its recorder, and its standing to the display."""

    def __init__(
        self, recorder: Observer, progress: Progress, title: str, stop: Stop, is_replaying: Callable[[], bool]
    ) -> None:
        self._recorder = recorder
        self._progress = progress
        self._stop = stop
        self._is_replaying = is_replaying
        self._standing = Standing(title)
        self._uploads = 0

    def job_ended(self, record: JobRecord) -> None:
        self._recorder.job_ended(record)
        self._uploads += record.arrival_s is not None
        self._advance(record.end_s or 0.0, record.start_version + (record.staleness or 0))

    def evaluated(self, evaluation: Evaluation) -> None:
        self._recorder.evaluated(evaluation)
        self._standing.accuracy = evaluation.metrics["accuracy"]
        self._advance(evaluation.time_s, evaluation.version)

    def task_scored(self, score: TaskScore) -> None:
        self._recorder.task_scored(score)

    def time_passed(self, now_s: float) -> None:
        self._advance(now_s, 0)

    def _advance(self, time_s: float, version: int) -> None:
        standing, stop = self._standing, self._stop
        limits = [(time_s, stop.time_s), (version, stop.versions), (self._uploads, stop.uploads)]
        standing.fraction = max(standing.fraction, *(done / limit for done, limit in limits if limit))
        standing.time_s = max(standing.time_s, time_s)
        standing.is_replaying = self._is_replaying()
        self._progress.advance(standing)
