"""The format of a result folder: its index, each run's outcome, and the checksums by which a change is noticed."""

import csv
import hashlib
import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from simfl.charts import PartChart
from simfl.errors import InputError
from simfl.files import check_folder_destination, write_json
from simfl.scenario.metrics import VALIDATION, Better

FORMAT_VERSION = 2

INDEX_FILE = "simfl.json"
SCENARIO_FILE = "scenario.yaml"
CURVE_FILE = "curve.csv"
UPDATES_FILE = "updates.csv"
CLASSES_FILE = "classes.csv"
CLIENTS_FILE = "clients.csv"
MODEL_FILE = "model.safetensors"
MODELS_FOLDER = "models"
CODE_FOLDER = "code"
LABELS_FILE = "labels.csv"
TASKS_FILE = "tasks.csv"
INPUTS_FILE = "inputs.json"
CHARTS_FILE = "charts.json"
ADAPTER_FOLDER = "adapter"
GAINS_FILE = "gains.json"
HOST_FILE = "host.json"
OUTCOME_FILE = "run.json"
"""Written last, so a run folder without it is unfinished."""
CHECKPOINT_FOLDER = "checkpoint"

OUTCOMES = ("applied", "dropped", "failed", "cancelled", "unfinished")
"""What may become of a job."""

Kind = Literal["run", "plan"]
_OWN_KEY = "checksum"
_TABLES = [CURVE_FILE, UPDATES_FILE, CLASSES_FILE, CLIENTS_FILE, LABELS_FILE, TASKS_FILE, INPUTS_FILE]
_MODELS = ["*.safetensors", f"{MODELS_FOLDER}/*.safetensors", "**/adapter_*"]
"""People delete these to save space, and no table needs them."""
_KEYS_SINCE_FORMAT_2 = {"numerics_revision", "checksums", "checksum"}
REVISION_COMMENT = "# Numerics revision "
"""Begins a run's scenario.yaml, since an unfinished run has no run.json to say so."""
EXPLOSION_FACTOR = 100
"""Over-fitting raises a test loss some tenfold, and too high a learning rate by many orders of magnitude."""
_LEAST_FIRST_LOSS = 1.0
"""A pretrained model may start near 0, and a hundred times that is an ordinary loss."""


class DamagedIndex(InputError):
    """The folder's simfl.json is unreadable, or is gone though its runs are there."""

    def __init__(self, folder: Path) -> None:
        advice = (
            f"Repeat the command that made the folder, with -o {folder}: it writes this file anew, and trains no "
            f"finished run again. If simfl 0.1 made the folder, `simfl report {folder}` does that."
        )
        advice = advice if run_folders(folder) else "The folder holds no runs, so run the scenario into another."
        super().__init__(f"{folder / INDEX_FILE} is damaged or missing. {advice}")


class DamagedRun(InputError):
    def __init__(self, run_folder: Path, fault: str) -> None:
        super().__init__(f"{run_folder} is damaged: {fault}.")
        self.run_folder = run_folder
        self.fault = fault


@dataclass(frozen=True)
class RunEntry:
    algorithm: str
    """The label."""
    point: dict[str, Any]
    """Its variant, and the value of each swept key that reaches it."""
    seed: int
    target: float | None
    path: str
    evidence: dict[str, str]
    """What the step times of each of its boards rest on."""
    metric: str | None = None
    """That of the target. None is the usual one: the accuracy, or a regression's MAE."""
    own_metrics: dict[str, Better] = field(default_factory=dict)
    has_own_fleet: bool = False
    """Whether its algorithm replaces the scenario's fleet, and so is a yardstick and no rival."""
    warnings: list[str] = field(default_factory=list)
    """On its place in the study. They are not in its own folder, which may be a copy of another run's."""


@dataclass(frozen=True)
class Index:
    """The runs of the scenario that was last run into a folder."""

    kind: Kind
    runs: list[RunEntry]
    baseline: str | dict[str, str] | None = None
    """What speed-ups are measured against: a label, or the values of some columns."""
    numerics_revision: int = 1
    variants: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The dotted keys that each changes."""
    final_evaluations: int = 1

    def write(self, folder: Path) -> None:
        write_json(folder / INDEX_FILE, {"format_version": FORMAT_VERSION} | _sealed(asdict(self)))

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
                if not index.runs or (version > 1 and not _is_intact(content)):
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


def write_outcome(run_folder: Path, outcome: dict[str, Any]) -> dict[str, Any]:
    """Write it with the checksums of the run's files, and return what was written."""
    patterns = [] if outcome["status"] == "failed" else [*_TABLES, *_MODELS]
    paths = {path for pattern in patterns for path in run_folder.glob(pattern) if not path.name.startswith(".")}
    checksums = {path.relative_to(run_folder).as_posix(): _file_checksum(path) for path in sorted(paths)}
    outcome = _sealed(outcome | {"checksums": checksums})
    write_json(run_folder / OUTCOME_FILE, outcome)
    return outcome


def read_outcome(run_folder: Path) -> dict[str, Any] | None:
    """How the run ended, or None if it has not. Raises `DamagedRun` unless its files are as it left them."""
    outcome = read_outcome_alone(run_folder)
    if outcome is None:
        return None
    checksums = outcome.get("checksums", {})
    for name in [*outcome.get("files", []), *checksums]:
        path = run_folder / name
        if not path.is_file():
            if name in _TABLES:
                raise DamagedRun(run_folder, f"{name} is missing")
        elif name in checksums and _file_checksum(path) != checksums[name]:
            raise DamagedRun(run_folder, f"{name} was cut or changed")
    read_charts(run_folder)  # These two carry their own checksums.
    read_gains(run_folder)
    return outcome


def read_outcome_alone(run_folder: Path) -> dict[str, Any] | None:
    """As `read_outcome`, but without a look at the other files, which may be large."""
    try:
        outcome = json.loads((run_folder / OUTCOME_FILE).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError:
        outcome = None
    is_outcome = isinstance(outcome, dict) and outcome.get("status") in ("done", "stalled", "failed")
    if not is_outcome or (_KEYS_SINCE_FORMAT_2 & outcome.keys() and not _is_intact(outcome)):
        raise DamagedRun(run_folder, f"{OUTCOME_FILE} was cut or changed")
    return dict(outcome)


def numerics_revision(run_folder: Path) -> int:
    """That of a run, even an unfinished or damaged one. Format 1 does not record it."""
    marks = {OUTCOME_FILE: '"numerics_revision": ', SCENARIO_FILE: REVISION_COMMENT}
    for name, mark in marks.items():
        path = run_folder / name
        if path.is_file() and (found := re.search(rf"{mark}(\d+)", path.read_text("latin-1"))):
            return int(found[1])
    return 1


def why_diverged(run_folder: Path, outcome: dict[str, Any], on_validation: bool = False) -> str:
    """The signs of divergence in words, or "" if there are none. docs/reports.md gives the rule."""
    name, column = ("validation loss", f"{VALIDATION}loss") if on_validation else ("test loss", "loss")
    losses = [float(loss or math.nan) for loss in _column(run_folder / CURVE_FILE, column)]
    signs = []
    if any(map(math.isnan, losses)):
        signs.append(f"the {name} became NaN")
    elif losses and max(losses) > EXPLOSION_FACTOR * max(losses[0], _LEAST_FIRST_LOSS) and losses[-1] >= losses[0]:
        signs.append(f"the {name} rose from {losses[0]:.3g} to {max(losses):.3g}")
    failures = _column(run_folder / UPDATES_FILE, "failure") if outcome.get("failed") else []
    if count := failures.count("non-finite upload"):
        signs.append(f"{count} of the uploads were not finite")
    return ", and ".join(signs)


def _column(path: Path, name: str) -> list[str]:
    # Not with pandas, which the workers that close a run's folder do not import.
    if not path.exists():
        return []
    with path.open(encoding="utf-8", newline="") as file:
        return [row[name] for row in csv.DictReader(file) if name in row]


def write_charts(run_folder: Path, charts: Sequence[PartChart]) -> None:
    if charts:
        write_json(run_folder / CHARTS_FILE, _sealed({"charts": [chart.model_dump() for chart in charts]}))


def read_charts(run_folder: Path) -> list[PartChart]:
    try:
        return TypeAdapter(list[PartChart]).validate_python(_read_sealed(run_folder, CHARTS_FILE).get("charts", []))
    except ValidationError:
        raise DamagedRun(run_folder, f"{CHARTS_FILE} was cut or changed") from None


def write_gains(run_folder: Path, gains: list[dict[str, Any]]) -> None:
    write_json(run_folder / GAINS_FILE, _sealed({"gains": gains}))


def read_gains(run_folder: Path) -> list[dict[str, Any]]:
    """What a plan would gain from each resource being twice as fast, if that has been worked out."""
    return list(_read_sealed(run_folder, GAINS_FILE).get("gains", []))


def _read_sealed(run_folder: Path, name: str) -> dict[str, Any]:
    """A file that a run may lack."""
    if not (path := run_folder / name).exists():
        return {}
    with suppress(ValueError):
        if isinstance(content := json.loads(path.read_bytes()), dict) and _is_intact(content):
            return content
    raise DamagedRun(run_folder, f"{name} was cut or changed")


def _file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _sealed(content: dict[str, Any]) -> dict[str, Any]:
    """The content of a JSON file, with a checksum of itself as its last key."""
    content = {key: value for key, value in content.items() if key != _OWN_KEY}
    return content | {_OWN_KEY: hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()}


def _is_intact(content: dict[str, Any]) -> bool:
    return bool(content.get(_OWN_KEY) == _sealed(content)[_OWN_KEY])
