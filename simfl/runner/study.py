"""A study: all the runs of a scenario, into one result folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from loky import cpu_count

from simfl.errors import explaining_full_disk
from simfl.kernels import why_unavailable
from simfl.report.write import write_report
from simfl.results.folder import CHECKPOINT_FOLDER, Index, Kind, check_can_write, locked
from simfl.results.reading import Results
from simfl.runner import identity, preflight
from simfl.runner.cluster import open_cluster
from simfl.runner.execute import Executor
from simfl.runner.expand import Run, expand
from simfl.runner.hosts import Host, carry_out_here
from simfl.runner.options import Options
from simfl.runner.progress import NotesOnce, Progress
from simfl.runner.run_folder import FinishedRuns, runs_to_do, set_older_runs_aside
from simfl.scenario.document import Document
from simfl.training.cache import ProcessCache
from simfl.training.host import repeatable_torch
from simfl.training.pool import open_pool
from simfl.training.store import discard_checkpoint


def conduct(kind: Kind, document: Document, folder: Path, options: Options, progress: Progress) -> Results:
    """Do the runs that the folder lacks, and write its report."""
    cache = ProcessCache()
    with repeatable_torch(), explaining_full_disk(folder):
        runs = {folder / run.entry(kind).path: run for run in expand(document)}
        check_can_write(folder, kind)
        once = NotesOnce(progress)
        missing = runs_to_do(runs, once)
        for run in {run.identity.family: run for run in missing.values()}.values():
            preflight.check(run, cache, kind == "run" and not options.cluster, once)
        with (
            _open_host(kind, missing, options, cache, progress) as host,
            locked(folder, lambda: progress.note(f"Waiting for another command to finish with {folder}")),
        ):
            check_can_write(folder, kind)
            set_older_runs_aside(folder, progress)
            baseline = next(iter(runs.values())).baseline
            Index(kind, [run.entry(kind) for run in runs.values()], baseline, identity.NUMERICS_REVISION).write(folder)
            missing = runs_to_do(missing, once)  # The command that held the lock may have done some.
            for path in runs.keys() - missing.keys():
                discard_checkpoint(path / CHECKPOINT_FOLDER)  # A kill may have come just before this step.
            progress.begin(len(missing), len(runs))
            _carry_out(missing, host, FinishedRuns(folder / f"{kind}s"), progress)
            return write_report(folder)


@contextmanager
def _open_host(
    kind: Kind, runs: dict[Path, Run], options: Options, cache: ProcessCache, progress: Progress
) -> Iterator[Host]:
    if kind == "plan" or not runs:
        yield partial(carry_out_here, Executor(cache, progress, None, options))
    elif options.cluster:
        with open_cluster(options, cache, progress) as cluster:
            yield cluster
    else:
        on_gpu = any(run.scenario.accelerator == "cuda" for run in runs.values())
        if not on_gpu and (reason := why_unavailable()):
            progress.note(f"Small models will train several times slower than they could: {reason}")
        # With a GPU, the weights stay on it, in this process.
        with open_pool(1 if on_gpu else options.cores or cpu_count(), cache) as pool:
            yield partial(carry_out_here, Executor(cache, progress, pool, options))


def _carry_out(missing: dict[Path, Run], host: Host, finished: FinishedRuns, progress: Progress) -> None:
    while True:
        for path, run in list(missing.items()):
            if outcome := finished.copy(run, path):
                progress.end_run(missing.pop(path).title, outcome, is_copy=True)
        if not missing:
            return
        for path, outcome in host(finished.next_wave(missing)):
            finished.add(path, outcome)
            progress.end_run(missing.pop(path).title, outcome)
