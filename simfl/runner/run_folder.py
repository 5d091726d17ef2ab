"""Opening a run's folder, and closing it with the run's outcome."""

import traceback
from pathlib import Path
from typing import Any

from simfl.errors import describe
from simfl.files import write_json, write_text
from simfl.results import folder as files
from simfl.runner.expand import Run
from simfl.scenario.yaml import format_yaml
from simfl.training.store import discard_checkpoint

_ERROR_FILE = "error.txt"


def begin_folder(run: Run, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in (files.OUTCOME_FILE, _ERROR_FILE):
        (folder / name).unlink(missing_ok=True)
    write_text(folder / files.SCENARIO_FILE, format_yaml(run.scenario.model_dump(mode="json")))


def complete_folder(run: Run, folder: Path, outcome: dict[str, Any]) -> dict[str, Any]:
    outcome = outcome | {"family": run.identity.family, "work": run.identity.work}
    write_json(folder / files.OUTCOME_FILE, outcome)
    if outcome["status"] != "failed":
        discard_checkpoint(folder / files.CHECKPOINT_FOLDER)
    return outcome


def record_failure(run: Run, folder: Path, error: BaseException) -> dict[str, Any]:
    folder.mkdir(parents=True, exist_ok=True)
    write_text(folder / _ERROR_FILE, "".join(traceback.format_exception(error)))
    return complete_folder(run, folder, {"status": "failed", "cause": describe(error)})
