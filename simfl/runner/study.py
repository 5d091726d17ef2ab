"""A study: all the runs of a scenario into one result folder, but for those that the folder already holds."""

import math
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from loky import cpu_count

from simfl.errors import explaining_full_disk
from simfl.files import write_json
from simfl.kernels import why_unavailable
from simfl.report.write import write_report
from simfl.results import folder as files
from simfl.results.older import keep_reportable
from simfl.results.reading import Results
from simfl.runner import identity, preflight
from simfl.runner.cluster import open_cluster
from simfl.runner.execute import Executor, Host, begin_folder, complete_folder
from simfl.runner.expand import Run, expand
from simfl.runner.options import Options
from simfl.runner.progress import Progress
from simfl.scenario.document import Document
from simfl.training.cache import ProcessCache
from simfl.training.host import repeatable_torch
from simfl.training.pool import open_pool
from simfl.training.store import discard_checkpoint

_NOT_COPIED = (files.OUTCOME_FILE, files.HOST_FILE, files.CHECKPOINT_FOLDER, "*.yaml", ".*")


def conduct(kind: files.Kind, document: Document, folder: Path, options: Options, progress: Progress) -> Results:
    """Do the runs that the folder lacks, and write its report."""
    cache = ProcessCache()
    with repeatable_torch(), explaining_full_disk(folder):
        runs = {folder / run.entry(kind).path: run for run in expand(document)}
        files.check_can_write(folder, kind)
        missing = _runs_to_do(runs, progress)
        for run in {run.identity.family: run for run in missing.values()}.values():
            preflight.check(run, cache, kind == "run" and not options.cluster, progress)
        with (
            _open_host(kind, missing, options, cache, progress) as host,
            files.locked(folder, lambda: progress.note(f"Waiting for another command to finish with {folder}")),
        ):
            files.check_can_write(folder, kind)
            _set_older_runs_aside(folder, progress)
            entries, baseline = [run.entry(kind) for run in runs.values()], next(iter(runs.values())).baseline
            files.Index(kind, entries, baseline, identity.NUMERICS_REVISION).write(folder)
            missing = _runs_to_do(missing, progress)  # The command that held the lock may have done some.
            for path in runs.keys() - missing.keys():
                discard_checkpoint(path / files.CHECKPOINT_FOLDER)  # A kill may have come just before this step.
            progress.begin(len(missing), len(runs))
            _carry_out(missing, host, _FinishedRuns(folder / f"{kind}s"), progress)
            return write_report(folder)


@contextmanager
def _open_host(
    kind: files.Kind, runs: dict[Path, Run], options: Options, cache: ProcessCache, progress: Progress
) -> Iterator[Host]:
    if kind == "plan" or not runs:
        yield Executor(cache, progress, None, options).carry_out
    elif options.cluster:
        with open_cluster(options, cache, progress) as cluster:
            yield cluster
    else:
        on_gpu = any(run.scenario.accelerator == "cuda" for run in runs.values())
        if not on_gpu and (reason := why_unavailable()):
            progress.note(f"Small models will train several times slower than they could: {reason}")
        # With a GPU, the weights stay on it, in this process.
        with open_pool(1 if on_gpu else options.cores or cpu_count(), cache) as pool:
            yield Executor(cache, progress, pool, options).carry_out


def _carry_out(missing: dict[Path, Run], host: Host, finished: "_FinishedRuns", progress: Progress) -> None:
    while True:
        for path, run in list(missing.items()):
            if outcome := finished.copy(run, path):
                progress.end_run(missing.pop(path).title, outcome, is_copy=True)
        if not missing:
            return
        for path, outcome in host(finished.next_wave(missing)):
            finished.add(path, outcome)
            progress.end_run(missing.pop(path).title, outcome)


def _runs_to_do(runs: dict[Path, Run], progress: Progress) -> dict[Path, Run]:
    """Failed runs are tried again, because the cause may have been the host's."""
    return {path: run for path, run in runs.items() if not _is_finished(run, path, progress)}


def _is_finished(run: Run, path: Path, progress: Progress) -> bool:
    try:
        outcome = files.read_outcome(path)
        if outcome and (outcome.get("work") != run.identity.work or "checksums" not in outcome):
            raise files.DamagedRun(path, f"{files.OUTCOME_FILE} is not this run's")
    except files.DamagedRun as damage:
        progress.warn(f"{run.title}: its folder is damaged, so it is done again: {damage.fault}")
        return False
    return outcome is not None and outcome["status"] != "failed"


def _set_older_runs_aside(folder: Path, progress: Progress) -> None:
    """Keep the runs of older numerics reportable. Call it before the folder's simfl.json is replaced."""
    revision = identity.NUMERICS_REVISION
    try:
        if not files.is_result_folder(folder) or files.Index.read(folder).numerics_revision == revision:
            return
    except files.DamagedIndex:
        progress.warn(f"{folder / files.INDEX_FILE} is damaged or missing, so it is written anew")
    older = [path for path in files.run_folders(folder) if files.numerics_revision(path) < revision]
    if not older:
        return
    unfinished = sum(not (path / files.OUTCOME_FILE).exists() for path in older)
    counts = f"{len(older) - unfinished} finished, {unfinished} unfinished"
    earlier = max(map(files.numerics_revision, older))
    message = (
        f"{folder} holds runs of older numerics ({counts}). They are of revision {earlier}, and this simfl computes "
        f"with revision {revision}, which gives other results. So it starts anew, and leaves their folders untouched."
    )
    if reportable := keep_reportable(folder, older):
        message += " To see the finished ones: " + "; ".join(f"simfl report {each}" for each in reportable)
    progress.warn(message)


class _FinishedRuns:
    """The finished runs of a folder, also of earlier scenarios. Runs that cannot differ are done once, and copied."""

    def __init__(self, runs_folder: Path) -> None:
        self._finished: defaultdict[str, list[tuple[Path, dict[str, Any]]]] = defaultdict(list)
        self._tried: set[str] = set()
        for path in sorted(runs_folder.glob("*")):
            with suppress(files.DamagedRun):
                if outcome := files.read_outcome_alone(path):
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
        return files.read_outcome(path) is not None and all((path / name).exists() for name in outcome["checksums"])
    except files.DamagedRun:
        return False


def _is_idle(run: Run, idle_limits: dict[str, int] | None) -> bool:
    server = run.scenario.server
    if idle_limits is None:
        return False
    return server.max_staleness is None or server.max_staleness >= idle_limits[server.on_stale]


def _tightness(run: Run) -> tuple[float, bool]:
    server = run.scenario.server
    return -math.inf if server.max_staleness is None else -server.max_staleness, server.on_stale != "drop"
