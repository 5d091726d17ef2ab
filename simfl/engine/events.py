"""The record of a run. Every result file derives from these events."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:  # The parts bring in PyTorch, which `simfl report` does without.
    from simfl.parts.views import Cell, Outcome, Policy
    from simfl.training.lazy import Lazy


@dataclass(slots=True, eq=False)
class JobRecord:
    """One row of updates.csv. What the job never reached stays None."""

    client: int
    device: str
    start_s: float
    downloaded_s: float | None = None
    trained_s: float | None = None
    arrival_s: float | None = None
    applied_s: float | None = None
    start_version: int = 0
    staleness: int | None = None
    outcome: Outcome = "unfinished"
    weight: float | None = None
    samples: int = 0
    bytes_down: int = 0
    bytes_up: int = 0
    energy_j: float | None = None
    end_s: float | None = None
    compute_s: float = 0.0
    held_s: float = 0.0
    interrupted: int = 0
    failure: str | None = None
    group: str = ""
    overhead_s: float = 0.0
    train_loss: float | None = None
    extra: dict[str, Cell] = field(default_factory=dict)
    """The columns that the algorithm's parts add."""


_FIELDS = [each.name for each in fields(JobRecord)]
JOB_COLUMNS = [name for name in _FIELDS if name != "extra"]
RESERVED_COLUMNS = [*_FIELDS[: _FIELDS.index("failure") + 1], "extra"]
"""Parts were written before the later columns came, so a part's column of such a name takes their place."""


@dataclass(frozen=True)
class Evaluation:
    """One row of curve.csv, and those of classes.csv."""

    time_s: float
    version: int
    uploads: int
    metrics: dict[str, float]


@dataclass(frozen=True)
class TaskScore:
    """One row of tasks.csv: a cell of a client's accuracy matrix. Tasks are numbered from 1."""

    time_s: float
    version: int
    client: int
    after_task: int
    task: int
    classes: str
    accuracy_known: float
    accuracy_unknown: float


@dataclass(frozen=True)
class Ending:
    status: Literal["done", "stalled"]
    cause: str
    end_s: float
    versions: int
    uploads: int
    most_slots: int
    """The concurrency, or the most that were taken at once if a part went beyond it."""
    idle_limits: dict[Policy, int] | None
    warnings: list[str]
    radio_energy_j: float | None = None
    fleet_energy_j: float | None = None
    """Of every client from 0 to the end, with its radio. None if a power that it needs is unknown."""


class Observer:
    """Ignores every event. Those that care about some extend it."""

    def job_starting(self, client: int) -> None:
        pass

    def upload_counted(self, client: int, count: int) -> None:
        """The server has accepted or dropped the client's upload of that number, counted from 1."""

    def update_accepted(self, train_loss: Lazy[float] | None, samples: int) -> None:
        """Its loss is a mean over so many samples."""

    def version_published(self) -> None:
        pass

    def job_ended(self, record: JobRecord) -> None:
        """The job's row is complete."""

    def evaluated(self, evaluation: Evaluation) -> None:
        pass

    def task_scored(self, score: TaskScore) -> None:
        pass

    def time_passed(self, now_s: float) -> None:
        """Now and then, also while nothing else happens."""
