"""What a study tells whoever is watching it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from simfl.engine.events import Evaluation, JobRecord, Observer, TaskScore
from simfl.scenario.metrics import Metric
from simfl.scenario.stopping import Stop


@dataclass
class Standing:
    """How far one run has come."""

    title: str
    metric: Metric | None = None
    """That of its target."""
    time_s: float = 0.0
    scores: dict[str, float] = field(default_factory=dict)
    fraction: float = 0.0
    """Of the way to its nearest limit."""
    is_replaying: bool = False


class Progress:
    """Shows nothing. The command line's displays extend it."""

    def begin(self, runs_to_do: int, runs_in_all: int) -> None:
        pass

    def expect(self, fewest_to_train: int, most_to_train: int) -> None:
        """How many of the runs that have not ended need training. That is a range while a bound may yet act."""

    def advance(self, standing: Standing) -> None:
        pass

    def wait_for(self, run_count: int) -> None:
        """So many runs are with other processes, which tell nothing until each ends."""

    def end_run(self, title: str, outcome: dict[str, Any], is_copy: bool = False) -> None:
        for message in outcome.get("warnings", ()):
            self.warn(message)

    def note(self, message: str) -> None:
        pass

    def note_once(self, message: str) -> None:
        """For what many runs may have to say alike."""
        if self._is_news(message):
            self.note(message)

    def warn(self, message: str) -> None:
        """Something that may make the results mean less than they seem to. It is said once."""
        if self._is_news(message):
            self.note(f"warning: {message}")

    def _is_news(self, message: str) -> bool:
        self._mentions[message] += 1
        return self._mentions[message] == 1

    @cached_property
    def _mentions(self) -> Counter[str]:
        return Counter()


class Forwarding(Progress):
    """Passes everything on to another, for those that add to it."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def begin(self, runs_to_do: int, runs_in_all: int) -> None:
        self._progress.begin(runs_to_do, runs_in_all)

    def expect(self, fewest_to_train: int, most_to_train: int) -> None:
        self._progress.expect(fewest_to_train, most_to_train)

    def advance(self, standing: Standing) -> None:
        self._progress.advance(standing)

    def wait_for(self, run_count: int) -> None:
        self._progress.wait_for(run_count)

    def end_run(self, title: str, outcome: dict[str, Any], is_copy: bool = False) -> None:
        self._progress.end_run(title, outcome, is_copy)

    def note(self, message: str) -> None:
        self._progress.note(message)

    def warn(self, message: str) -> None:
        self._progress.warn(message)


@dataclass
class Relay(Observer):
    """Passes a run's events on to its recorder, and its standing to the display."""

    recorder: Observer
    progress: Progress
    standing: Standing
    stop: Stop
    is_replaying: Callable[[], bool] = lambda: False
    uploads: int = 0

    def job_ended(self, record: JobRecord) -> None:
        self.recorder.job_ended(record)
        self.uploads += record.arrival_s is not None
        self._advance(record.end_s or 0.0, record.start_version + (record.staleness or 0))

    def evaluated(self, evaluation: Evaluation) -> None:
        self.recorder.evaluated(evaluation)
        self.standing.scores = evaluation.metrics
        self._advance(evaluation.time_s, evaluation.version)

    def task_scored(self, score: TaskScore) -> None:
        self.recorder.task_scored(score)

    def time_passed(self, now_s: float) -> None:
        self._advance(now_s, 0)

    def _advance(self, time_s: float, version: int) -> None:
        standing, stop = self.standing, self.stop
        for done, limit in (time_s, stop.time_s), (version, stop.versions), (self.uploads, stop.uploads):
            if limit and done / limit > standing.fraction:
                standing.fraction = done / limit
        if time_s > standing.time_s:
            standing.time_s = time_s
        standing.is_replaying = self.is_replaying()
        self.progress.advance(standing)
