"""Runs that cannot differ are done once, and copied."""

import math
import shutil
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from simfl.files import write_json
from simfl.results.folder import CHECKPOINT_FOLDER, HOST_FILE, OUTCOME_FILE
from simfl.results.outcome import DamagedRun, read_outcome, read_outcome_alone
from simfl.runner.expand import Run
from simfl.runner.run_folder import begin_folder, complete_folder


class Twins:
    """Knows the finished runs of a folder, also those of earlier scenarios."""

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
        """Fill a run's folder from a finished twin, if it has one, and return the outcome."""
        for source, outcome in self._finished[run.identity.family]:
            is_twin = outcome["work"] == run.identity.work or _is_idle(run, outcome["idle_limits"])
            if is_twin and source != path and _is_whole(source, outcome):
                skipped = shutil.ignore_patterns(OUTCOME_FILE, HOST_FILE, CHECKPOINT_FOLDER, "*.yaml", ".*")
                begin_folder(run, path)
                shutil.copytree(source, path, ignore=skipped, dirs_exist_ok=True)
                write_json(path / HOST_FILE, {"copied_from": source.name})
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
