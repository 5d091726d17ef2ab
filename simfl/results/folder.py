"""The layout of a result folder, and its format version."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, Self

from filelock import FileLock, Timeout

from simfl.errors import InputError
from simfl.files import write_json

FORMAT_VERSION = 1

INDEX_FILE = "simfl.json"
SCENARIO_FILE = "scenario.yaml"
CURVE_FILE = "curve.csv"
UPDATES_FILE = "updates.csv"
MODEL_FILE = "model.safetensors"
MODELS_FOLDER = "models"
LABELS_FILE = "labels.csv"
TASKS_FILE = "tasks.csv"
ADAPTER_FOLDER = "adapter"
HOST_FILE = "host.json"
OUTCOME_FILE = "run.json"
"""Written last, so a run folder without it is unfinished."""
CHECKPOINT_FOLDER = "checkpoint"


@dataclass(frozen=True)
class RunEntry:
    algorithm: str
    """The label."""
    point: dict[str, Any]
    """The value of each swept key."""
    seed: int
    target: float | None
    path: str
    evidence: dict[str, str]
    """What the step times of each of its boards rest on."""


@dataclass(frozen=True)
class Index:
    """The runs of the scenario that was last run into a folder."""

    kind: Literal["run", "plan"]
    runs: list[RunEntry]
    baseline: str | None = None
    """The label that speed-ups are measured against."""

    def write(self, folder: Path) -> None:
        write_json(folder / INDEX_FILE, {"format_version": FORMAT_VERSION} | asdict(self))

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / INDEX_FILE
        if not path.is_file():
            raise InputError(f"{folder} is not a simfl result folder: it has no {INDEX_FILE}.")
        try:
            content = json.loads(path.read_bytes())
            if content["format_version"] <= FORMAT_VERSION:
                return cls(content["kind"], [RunEntry(**entry) for entry in content["runs"]], content["baseline"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged ({error}). Delete it and runs.csv, and run again.") from None
        raise InputError(
            f"{folder} has format version {content['format_version']}, and this simfl reads up to "
            f"{FORMAT_VERSION}. Upgrade simfl."
        )


def read_outcome(run_folder: Path) -> dict[str, Any] | None:
    """How the run ended, or None if it has not, or has since lost a file."""
    try:
        outcome: dict[str, Any] = json.loads((run_folder / OUTCOME_FILE).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return outcome if all((run_folder / name).exists() for name in outcome.get("files", [])) else None


@contextmanager
def locked(folder: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Hold the folder against other commands. The system lets go of it if this process dies."""
    lock = FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        on_wait()
        lock.acquire()
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


def check_can_write(folder: Path, kind: str) -> None:
    """Refuse to replace tables that this command could not make again."""
    if (folder / INDEX_FILE).exists():
        if Index.read(folder).kind == "run" and kind == "plan":
            raise InputError(f"{folder} holds results, and a plan would replace their tables. Use another -o.")
    elif clashes := [name for name in ("runs.csv", "summary.csv", "report.html") if (folder / name).exists()]:
        raise InputError(f"{folder} is not a simfl result folder, yet holds {clashes[0]}. Use another -o.")
