"""The layout of a result folder, its format version, and the checksums by which a changed file is noticed."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, Self

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from simfl.errors import InputError
from simfl.files import check_folder_destination, write_json

FORMAT_VERSION = 2

INDEX_FILE = "simfl.json"
SCENARIO_FILE = "scenario.yaml"
CURVE_FILE = "curve.csv"
UPDATES_FILE = "updates.csv"
MODEL_FILE = "model.safetensors"
MODELS_FOLDER = "models"
LABELS_FILE = "labels.csv"
TASKS_FILE = "tasks.csv"
INPUTS_FILE = "inputs.json"
CHARTS_FILE = "charts.json"
ADAPTER_FOLDER = "adapter"
HOST_FILE = "host.json"
OUTCOME_FILE = "run.json"
"""Written last, so a run folder without it is unfinished."""
CHECKPOINT_FOLDER = "checkpoint"

Kind = Literal["run", "plan"]
_OWN_KEY = "checksum"


class DamagedIndex(InputError):
    """The folder's simfl.json is unreadable, or is gone though its runs are there."""

    def __init__(self, folder: Path) -> None:
        advice = (
            f"Repeat the command that made the folder, with -o {folder}: it writes this file anew, and trains no "
            f"finished run again. If simfl 0.1 made the folder, `simfl report {folder}` does that."
        )
        advice = advice if run_folders(folder) else "The folder holds no runs, so run the scenario into another."
        super().__init__(f"{folder / INDEX_FILE} is damaged or missing. {advice}")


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

    kind: Kind
    runs: list[RunEntry]
    baseline: str | None = None
    """The label that speed-ups are measured against."""
    numerics_revision: int = 1

    def write(self, folder: Path) -> None:
        write_json(folder / INDEX_FILE, {"format_version": FORMAT_VERSION} | sealed(asdict(self)))

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not is_result_folder(folder):
            raise InputError(f"{folder} is not a simfl result folder: it has no {INDEX_FILE}.")
        if (folder / INDEX_FILE).is_dir():
            raise InputError(f"{folder / INDEX_FILE} is a folder, where simfl keeps a file. Move it away, and repeat.")
        try:
            content = json.loads((folder / INDEX_FILE).read_bytes())
            version = content.pop("format_version")
            if version <= FORMAT_VERSION:
                index = TypeAdapter(cls).validate_python(content)
                if not index.runs or (version > 1 and not is_intact(content)):
                    raise ValueError
                return index
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            raise DamagedIndex(folder) from None
        raise InputError(
            f"{folder} has format version {version}, and this simfl reads up to {FORMAT_VERSION}. Upgrade simfl."
        )


def run_folders(folder: Path, kinds: tuple[Kind, ...] = ("run", "plan")) -> list[Path]:
    """Those of every scenario that was ever run into the folder. Other programs have a runs/ too."""
    paths = (path.parent for kind in kinds for path in sorted(folder.glob(f"{kind}s/*/{SCENARIO_FILE}")))
    return [path for path in paths if re.fullmatch(r".*-seed\d+-[0-9a-f]{12}", path.name)]


def is_result_folder(folder: Path) -> bool:
    return (folder / INDEX_FILE).exists() or bool(run_folders(folder))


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


def check_can_write(folder: Path, kind: Kind) -> None:
    """Refuse to replace files that are not simfl's, or tables that this command could not make again."""
    check_folder_destination(folder)
    check_folder_destination(folder / f"{kind}s")
    present = [name for name in (INDEX_FILE, "runs.csv", "summary.csv", "report.html") if (folder / name).exists()]
    try:
        holds_results = is_result_folder(folder) and Index.read(folder).kind == "run"
    except DamagedIndex:
        holds_results, is_ours = bool(run_folders(folder, ("run",))), bool(run_folders(folder))
    else:
        is_ours = INDEX_FILE in present
    if present and not is_ours:
        raise InputError(f"{folder} is not a simfl result folder, yet holds {present[0]}. Use another -o.")
    if holds_results and kind == "plan":
        raise InputError(f"{folder} holds results, and a plan would replace their tables. Use another -o.")


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sealed(content: dict[str, Any]) -> dict[str, Any]:
    """The content of a JSON file, with a checksum of itself as its last key."""
    content = {key: value for key, value in content.items() if key != _OWN_KEY}
    return content | {_OWN_KEY: hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()}


def is_intact(content: dict[str, Any]) -> bool:
    return bool(content.get(_OWN_KEY) == sealed(content)[_OWN_KEY])
