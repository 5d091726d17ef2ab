"""Runs that cannot differ are done once, and copied."""

import math
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from simfl.files import write_json
from simfl.results import folder as files
from simfl.runner.execute import begin_folder, complete_folder
from simfl.runner.expand import Run

_NOT_COPIED = (files.OUTCOME_FILE, files.HOST_FILE, files.GAINS_FILE, files.CHECKPOINT_FOLDER, "*.yaml", ".*")


class FinishedRuns:
    """Those of a folder, also of earlier scenarios."""

    def __init__(self, runs_folder: Path) -> None:
        self._finished: defaultdict[str, list[tuple[Path, dict[str, Any]]]] = defaultdict(list)
        for path in sorted(runs_folder.glob("*")):
            with suppress(files.DamagedRun):
                if outcome := files.read_outcome_alone(path):
                    self.add(path, outcome)

    def add(self, path: Path, outcome: dict[str, Any]) -> None:
        if outcome["status"] != "failed" and "checksums" in outcome:
            self._finished[outcome["family"]].append((path, outcome))

    def twins(self, run: Run, path: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
        for source, outcome in self._finished[run.identity.family]:
            if source != path and (outcome["work"] == run.identity.work or is_idle(run, outcome["idle_limits"])):
                yield source, outcome

    def copy(self, run: Run, path: Path) -> dict[str, Any] | None:
        """Fill a run's folder from an identical run, if one has finished, and return the outcome."""
        for source, outcome in self.twins(run, path):
            if _is_whole(source, outcome):
                begin_folder(run, path)
                shutil.copytree(source, path, ignore=shutil.ignore_patterns(*_NOT_COPIED), dirs_exist_ok=True)
                write_json(path / files.HOST_FILE, {"copied_from": source.name})
                return complete_folder(run, path, outcome)
        return None


class Backlog:
    """The runs that have not ended. A family's loosest bound goes first, and shows which others would be idle."""

    def __init__(self, runs: dict[Path, Run], finished: FinishedRuns) -> None:
        self.runs = dict(runs)
        self._finished = finished
        self._families: defaultdict[str, list[Path]] = defaultdict(list)
        for path, run in runs.items():
            self._families[run.identity.family].append(path)
        self._tried: set[str] = set()
        self._to_train: set[str] = set()
        """The works that are known to be no copies."""
        self._undecided: Counter[str] = Counter()
        """How many more works each family has, of which that is not known until its first run has ended."""

    @property
    def to_train(self) -> tuple[int, int]:
        """The fewest and the most runs that are still to be carried out."""
        return len(self._to_train), len(self._to_train) + self._undecided.total()

    def copy_twins(self) -> Iterator[tuple[Run, dict[str, Any]]]:
        for path, run in list(self.runs.items()):
            if outcome := self._finished.copy(run, path):
                yield self.runs.pop(path), outcome

    def next_wave(self) -> dict[Path, Run]:
        chosen: dict[str, Path] = {}
        for path, run in sorted(self.runs.items(), key=lambda item: _tightness(item[1])):
            family = run.identity.family
            chosen.setdefault(run.identity.work if family in self._tried else family, path)
        paths = set(chosen.values())
        self._to_train = {self.runs[path].identity.work for path in paths}
        family_of = {run.identity.work: run.identity.family for run in self.runs.values()}
        self._undecided = Counter(family for work, family in family_of.items() if work not in self._to_train)
        self._tried |= {run.identity.family for run in self.runs.values()}
        return {path: run for path, run in self.runs.items() if path in paths}

    def end(self, path: Path, outcome: dict[str, Any]) -> None:
        identity = self.runs.pop(path).identity
        self._finished.add(path, outcome)
        self._to_train.discard(identity.work)
        if self._undecided.pop(identity.family, 0):
            others = ((self.runs[each], each) for each in self._families[identity.family] if each in self.runs)
            self._to_train |= {run.identity.work for run, each in others if not any(self._finished.twins(run, each))}


def _is_whole(path: Path, outcome: dict[str, Any]) -> bool:
    """Whether the run is undamaged, and still has all its models."""
    try:
        return files.read_outcome(path) is not None and all((path / name).exists() for name in outcome["checksums"])
    except files.DamagedRun:
        return False


def is_idle(run: Run, idle_limits: dict[str, int] | None) -> bool:
    """Whether the run's staleness bound would never act, going by what a run of its family has recorded."""
    server = run.scenario.server
    if idle_limits is None:
        return False
    return server.max_staleness is None or server.max_staleness >= idle_limits[server.on_stale]


def _tightness(run: Run) -> tuple[float, bool]:
    server = run.scenario.server
    return -math.inf if server.max_staleness is None else -server.max_staleness, server.on_stale != "drop"
