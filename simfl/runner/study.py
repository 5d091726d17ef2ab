"""A study: all the runs of a scenario into one result folder, but for those that the folder already holds."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from loky import cpu_count

from simfl.errors import InputError, explaining_full_disk
from simfl.kernels import why_unavailable
from simfl.report.pictures import Illustrator, pictures_of
from simfl.report.write import write_report
from simfl.results import folder as files
from simfl.results.older import keep_reportable
from simfl.results.reading import Results
from simfl.runner import identity, preflight
from simfl.runner.cluster import open_cluster
from simfl.runner.execute import Executor, Host
from simfl.runner.expand import Run, baseline_of, expand
from simfl.runner.following import Curve, Following, Listener, raising_listeners_errors
from simfl.runner.options import Options
from simfl.runner.progress import Progress
from simfl.runner.reuse import Backlog, FinishedRuns
from simfl.runner.sensitivity import record_gains
from simfl.runner.tensorboard import EventFiles
from simfl.scenario.document import Document
from simfl.scenario.points import points
from simfl.scenario.schema import Scenario
from simfl.training.cache import ProcessCache
from simfl.training.host import repeatable_torch
from simfl.training.pool import open_pool
from simfl.training.store import discard_checkpoint


def conduct(
    kind: files.Kind,
    document: Document,
    folder: Path,
    options: Options,
    progress: Progress,
    on_evaluation: Listener | None = None,
    illustrator: Illustrator = pictures_of,
) -> Results:
    """Do the runs that the folder lacks, and write its report."""
    cache = ProcessCache()
    if kind == "run" and options.sensitivity:
        raise InputError("--sensitivity goes with `simfl plan`.")
    events = EventFiles(folder) if options.tensorboard and kind == "run" else None
    with repeatable_torch(), explaining_full_disk(folder), raising_listeners_errors():
        runs = {folder / run.entry(kind).path: run for run in expand(document)}
        index = _index(kind, document, list(runs.values()))
        files.check_can_write(folder, kind)
        for message in (message for run in runs.values() for message in run.point_warnings):
            progress.warn(message)
        missing = runs_to_do(runs, progress)
        check_runs(missing.values(), cache, kind == "run" and not options.cluster, progress)
        listeners = [each for each in (events, on_evaluation) if each]
        progress = Following(progress, missing, listeners) if listeners and kind == "run" else progress
        with open_host(kind, missing, options, cache, progress) as host, holding(folder, progress):
            files.check_can_write(folder, kind)
            _set_older_runs_aside(folder, progress)
            index.write(folder)
            missing = runs_to_do(missing, progress)  # The command that held the lock may have done some.
            for path in runs.keys() - missing.keys():
                discard_checkpoint(path / files.CHECKPOINT_FOLDER)  # A kill may have come just before this step.
                if events:
                    events.write_whole(Curve(runs[path], path))
            progress.begin(len(missing), len(runs))
            carry_out(missing, host, FinishedRuns(folder / f"{kind}s"), progress)
            if options.sensitivity:
                with open_pool(options.cores or cpu_count(), cache) as pool:
                    record_gains(runs, cache, pool, progress)
            return write_report(folder, illustrator=illustrator)


def _index(kind: files.Kind, document: Document, runs: list[Run]) -> files.Index:
    baseline = baseline_of(document, runs)
    variants = {name: keys or {} for name, keys in (document.content.get("variants") or {}).items()}
    return files.Index(
        kind=kind,
        runs=[run.entry(kind) for run in runs],
        baseline=baseline["algorithm"] if baseline and baseline.keys() == {"algorithm"} else baseline,
        numerics_revision=identity.NUMERICS_REVISION,
        variants=variants,
        final_evaluations=next(points(document)).document.validate(Scenario).final_evaluations or 1,
    )


def holding(folder: Path, progress: Progress) -> AbstractContextManager[None]:
    return files.locked(folder, lambda: progress.note(f"Waiting for another command to finish with {folder}"))


def check_runs(runs: Iterable[Run], cache: ProcessCache, will_train: bool, progress: Progress) -> None:
    for run in {run.identity.family: run for run in runs}.values():
        preflight.check(run, cache, will_train, progress)


@contextmanager
def open_host(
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


def carry_out(missing: dict[Path, Run], host: Host, finished: FinishedRuns, progress: Progress) -> None:
    for path in missing:
        (path / files.CURVE_FILE).unlink(missing_ok=True)  # Whoever follows the run must not read a damaged one.
    backlog = Backlog(missing, finished)
    while backlog.runs:
        for run, outcome in backlog.copy_twins():
            progress.end_run(run.title, outcome, is_copy=True)
        wave = backlog.next_wave()
        progress.expect(*backlog.to_train)
        for path, outcome in host(wave):
            backlog.end(path, outcome)
            progress.expect(*backlog.to_train)
            progress.end_run(wave[path].title, outcome)


def runs_to_do(runs: dict[Path, Run], progress: Progress) -> dict[Path, Run]:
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
