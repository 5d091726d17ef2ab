"""What a run says of itself: how it ended, whether it diverged, what its files held, and its parts' charts."""

import csv
import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from simfl.charts import PartChart
from simfl.errors import InputError
from simfl.files import write_json
from simfl.results import folder as files
from simfl.results.folder import file_checksum, is_intact, sealed

_TABLES = [files.CURVE_FILE, files.UPDATES_FILE, files.LABELS_FILE, files.TASKS_FILE, files.INPUTS_FILE]
_MODELS = ["*.safetensors", f"{files.MODELS_FOLDER}/*.safetensors", "**/adapter_*"]
"""People delete these to save space, and no table needs them."""
_KEYS_SINCE_FORMAT_2 = {"numerics_revision", "checksums", "checksum"}
REVISION_COMMENT = "# Numerics revision "
"""Begins a run's scenario.yaml, since an unfinished run has no run.json to say so."""
EXPLOSION_FACTOR = 100
"""Over-fitting raises a test loss some tenfold, and too high a learning rate by many orders of magnitude."""
_LEAST_FIRST_LOSS = 1.0
"""A pretrained model may start near 0, and a hundred times that is an ordinary loss."""


class DamagedRun(InputError):
    def __init__(self, run_folder: Path, fault: str) -> None:
        super().__init__(f"{run_folder} is damaged: {fault}.")
        self.run_folder = run_folder
        self.fault = fault


def write_outcome(run_folder: Path, outcome: dict[str, Any]) -> dict[str, Any]:
    """Write it with the checksums of the run's files, and return what was written."""
    patterns = [] if outcome["status"] == "failed" else [*_TABLES, *_MODELS]
    paths = {path for pattern in patterns for path in run_folder.glob(pattern) if not path.name.startswith(".")}
    checksums = {path.relative_to(run_folder).as_posix(): file_checksum(path) for path in sorted(paths)}
    outcome = sealed(outcome | {"checksums": checksums})
    write_json(run_folder / files.OUTCOME_FILE, outcome)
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
        elif name in checksums and file_checksum(path) != checksums[name]:
            raise DamagedRun(run_folder, f"{name} was cut or changed")
    read_charts(run_folder)  # It carries its own checksum.
    return outcome


def read_outcome_alone(run_folder: Path) -> dict[str, Any] | None:
    """As `read_outcome`, but without a look at the other files, which may be large."""
    try:
        outcome = json.loads((run_folder / files.OUTCOME_FILE).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError:
        outcome = None
    is_outcome = isinstance(outcome, dict) and outcome.get("status") in ("done", "stalled", "failed")
    if not is_outcome or (_KEYS_SINCE_FORMAT_2 & outcome.keys() and not is_intact(outcome)):
        raise DamagedRun(run_folder, f"{files.OUTCOME_FILE} was cut or changed")
    return dict(outcome)


def numerics_revision(run_folder: Path) -> int:
    """That of a run, even an unfinished or damaged one. Format 1 does not record it."""
    marks = {files.OUTCOME_FILE: '"numerics_revision": ', files.SCENARIO_FILE: REVISION_COMMENT}
    for name, mark in marks.items():
        path = run_folder / name
        if path.is_file() and (found := re.search(rf"{mark}(\d+)", path.read_text("latin-1"))):
            return int(found[1])
    return 1


def why_diverged(run_folder: Path, outcome: dict[str, Any]) -> str:
    """The signs of divergence in words, or "" if there are none. docs/reports.md gives the rule."""
    losses = [float(loss or math.nan) for loss in _column(run_folder / files.CURVE_FILE, "loss")]
    signs = []
    if any(map(math.isnan, losses)):
        signs.append("the test loss became NaN")
    elif losses and max(losses) > EXPLOSION_FACTOR * max(losses[0], _LEAST_FIRST_LOSS) and losses[-1] >= losses[0]:
        signs.append(f"the test loss rose from {losses[0]:.3g} to {max(losses):.3g}")
    failures = _column(run_folder / files.UPDATES_FILE, "failure") if outcome.get("failed") else []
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
        write_json(run_folder / files.CHARTS_FILE, sealed({"charts": [chart.model_dump() for chart in charts]}))


def read_charts(run_folder: Path) -> list[PartChart]:
    path = run_folder / files.CHARTS_FILE
    if not path.exists():
        return []
    with suppress(ValueError):
        if isinstance(content := json.loads(path.read_bytes()), dict) and is_intact(content):
            return TypeAdapter(list[PartChart]).validate_python(content["charts"])
    raise DamagedRun(run_folder, f"{files.CHARTS_FILE} was cut or changed")
