"""Opening a run's folder, and closing it with the run's outcome."""

import traceback
from pathlib import Path
from typing import Any

from simfl.errors import describe
from simfl.files import write_text
from simfl.reading.yaml import format_yaml
from simfl.results import folder as files
from simfl.results.divergence import why_diverged
from simfl.results.outcome import REVISION_COMMENT, write_outcome
from simfl.runner import identity
from simfl.runner.expand import Run
from simfl.training.store import discard_checkpoint

_ERROR_FILE = "error.txt"


def begin_folder(run: Run, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in (files.OUTCOME_FILE, _ERROR_FILE):
        (folder / name).unlink(missing_ok=True)
    settings = format_yaml(run.scenario.model_dump(mode="json"))
    write_text(folder / files.SCENARIO_FILE, f"{REVISION_COMMENT}{identity.NUMERICS_REVISION}\n{settings}")


def complete_folder(run: Run, folder: Path, outcome: dict[str, Any]) -> dict[str, Any]:
    has_ended = outcome["status"] != "failed"
    added = {
        "diverged": has_ended and bool(why_diverged(folder, outcome)),
        "family": run.identity.family,
        "work": run.identity.work,
        "numerics_revision": identity.NUMERICS_REVISION,
    }
    outcome = write_outcome(folder, outcome | added)
    if has_ended:
        discard_checkpoint(folder / files.CHECKPOINT_FOLDER)
    return outcome


def record_failure(run: Run, folder: Path, error: BaseException) -> dict[str, Any]:
    folder.mkdir(parents=True, exist_ok=True)
    write_text(folder / _ERROR_FILE, "".join(traceback.format_exception(error)))
    return complete_folder(run, folder, {"status": "failed", "cause": describe(error)})
