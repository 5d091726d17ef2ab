"""A run's folder: opening it, closing it with the outcome, and what a later command makes of it."""

import math
import shutil
import traceback
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from simfl.errors import describe
from simfl.files import write_json, write_text
from simfl.reading.yaml import format_yaml
from simfl.results import folder as files
from simfl.results.older import keep_reportable
from simfl.results.outcome import (
    REVISION_COMMENT,
    DamagedRun,
    numerics_revision,
    read_outcome,
    read_outcome_alone,
    why_diverged,
    write_outcome,
)
from simfl.runner import identity
from simfl.runner.expand import Run
from simfl.runner.progress import Progress
from simfl.training.store import discard_checkpoint

_ERROR_FILE = "error.txt"
_NOT_COPIED = (files.OUTCOME_FILE, files.HOST_FILE, files.CHECKPOINT_FOLDER, "*.yaml", ".*")


def begin_folder(run: Run, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in (files.OUTCOME_FILE, files.CHARTS_FILE, _ERROR_FILE):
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


def runs_to_do(runs: dict[Path, Run], progress: Progress) -> dict[Path, Run]:
    """Failed runs are tried again, because the cause may have been the host's."""
    return {path: run for path, run in runs.items() if not _is_finished(run, path, progress)}


def _is_finished(run: Run, path: Path, progress: Progress) -> bool:
    try:
        outcome = read_outcome(path)
        if outcome and (outcome.get("work") != run.identity.work or "checksums" not in outcome):
            raise DamagedRun(path, f"{files.OUTCOME_FILE} is not this run's")
    except DamagedRun as damage:
        progress.warn(f"{run.title}: its folder is damaged, so it is done again: {damage.fault}")
        return False
    return outcome is not None and outcome["status"] != "failed"


def set_older_runs_aside(folder: Path, progress: Progress) -> None:
    """Keep the runs of older numerics reportable. Call it before the folder's simfl.json is replaced."""
    revision = identity.NUMERICS_REVISION
    try:
        if not files.is_result_folder(folder) or files.Index.read(folder).numerics_revision == revision:
            return
    except files.DamagedIndex:
        progress.warn(f"{folder / files.INDEX_FILE} is damaged or missing, so it is written anew")
    older = [path for path in files.run_folders(folder) if numerics_revision(path) < revision]
    if not older:
        return
    unfinished = sum(not (path / files.OUTCOME_FILE).exists() for path in older)
    counts = f"{len(older) - unfinished} finished, {unfinished} unfinished"
    earlier = max(map(numerics_revision, older))
    message = (
        f"{folder} holds runs of older numerics ({counts}). They are of revision {earlier}, and this simfl computes "
        f"with revision {revision}, which gives other results. So it starts anew, and leaves their folders untouched."
    )
    if reportable := keep_reportable(folder, older):
        message += " To see the finished ones: " + "; ".join(f"simfl report {each}" for each in reportable)
    progress.warn(message)


class FinishedRuns:
    """The finished runs of a folder, also of earlier scenarios. Runs that cannot differ are done once, and copied."""

    def __init__(self, runs_folder: Path) -> None:
        self._finished: defaultdict[str, list[tuple[Path, dict[str, Any]]]] = defaultdict(list)
        self._tried: set[str] = set()
        for path in sorted(runs_folder.glob("*")):
            with suppress(DamagedRun):
                if outcome := read_outcome_alone(path):
                    self.add(path, outcome)

    def add(self, path: Path, outcome: dict[str, Any]) -> None:
        if outcome["status"] != "failed" and "checksums" in outcome:
            self._finished[outcome["family"]].append((path, outcome))

    def copy(self, run: Run, path: Path) -> dict[str, Any] | None:
        """Fill a run's folder from an identical run, if one has finished, and return the outcome."""
        for source, outcome in self._finished[run.identity.family]:
            is_identical = outcome["work"] == run.identity.work or _is_idle(run, outcome["idle_limits"])
            if is_identical and source != path and _is_whole(source, outcome):
                begin_folder(run, path)
                shutil.copytree(source, path, ignore=shutil.ignore_patterns(*_NOT_COPIED), dirs_exist_ok=True)
                write_json(path / files.HOST_FILE, {"copied_from": source.name})
                return complete_folder(run, path, outcome)
        return None

    def next_wave(self, missing: dict[Path, Run]) -> dict[Path, Run]:
        """Those to do now. A family's loosest bound goes first, and shows which of the others would be idle."""
        chosen: dict[str, Path] = {}
        for path, run in sorted(missing.items(), key=lambda item: _tightness(item[1])):
            family = run.identity.family
            chosen.setdefault(run.identity.work if family in self._tried else family, path)
        self._tried |= {run.identity.family for run in missing.values()}
        paths = set(chosen.values())
        return {path: run for path, run in missing.items() if path in paths}


def _is_whole(path: Path, outcome: dict[str, Any]) -> bool:
    """Whether the run is undamaged, and still has all its models."""
    try:
        return read_outcome(path) is not None and all((path / name).exists() for name in outcome["checksums"])
    except DamagedRun:
        return False


def _is_idle(run: Run, idle_limits: dict[str, int] | None) -> bool:
    server = run.scenario.server
    if idle_limits is None:
        return False
    return server.max_staleness is None or server.max_staleness >= idle_limits[server.on_stale]


def _tightness(run: Run) -> tuple[float, bool]:
    server = run.scenario.server
    return -math.inf if server.max_staleness is None else -server.max_staleness, server.on_stale != "drop"
