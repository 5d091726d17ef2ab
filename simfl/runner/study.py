"""A study: all the runs of a scenario, into one result folder."""

from contextlib import nullcontext
from pathlib import Path
from typing import Literal

from loky import cpu_count

from simfl.kernels import why_unavailable
from simfl.report.write import write_report
from simfl.results.folder import CHECKPOINT_FOLDER, Index, check_can_write, locked, read_outcome
from simfl.results.tables import Results
from simfl.runner import preflight
from simfl.runner.execute import Executor
from simfl.runner.expand import Run, expand
from simfl.runner.options import Options
from simfl.runner.progress import Progress
from simfl.scenario.document import Document
from simfl.training.host import repeatable_torch
from simfl.training.pool import open_pool
from simfl.training.store import discard_checkpoint
from simfl.training.workspace import Workspace


def conduct(
    kind: Literal["run", "plan"], document: Document, folder: Path, options: Options, progress: Progress
) -> Results:
    """Do the runs that the folder lacks, and write its report."""
    runs = {folder / run.entry(kind).path: run for run in expand(document)}
    check_can_write(folder, kind)
    workspace = Workspace()
    with repeatable_torch():
        for run in _missing(runs).values():
            preflight.check(run, workspace, will_train=kind == "run")
        if kind == "run" and (reason := why_unavailable()):
            progress.note(f"Small models will train several times slower than they could: {reason}")
        with locked(folder, lambda: progress.note(f"Waiting for another command to finish with {folder}")):
            check_can_write(folder, kind)
            Index(kind, [run.entry(kind) for run in runs.values()]).write(folder)
            missing = _missing(runs)
            for path in runs.keys() - missing.keys():
                discard_checkpoint(path / CHECKPOINT_FOLDER)  # A kill may have come just before this step.
            progress.begin(len(missing), len(runs))
            on_gpu = any(run.scenario.accelerator == "cuda" for run in missing.values())
            cores = 1 if on_gpu else options.cores or cpu_count()  # Weights stay on the GPU, in this process.
            with open_pool(cores, workspace) if kind == "run" else nullcontext() as pool:
                executor = Executor(workspace, progress, pool, options)
                for path, run in missing.items():
                    progress.end_run(run.title, executor.execute(run, path))
            return write_report(folder)


def _missing(runs: dict[Path, Run]) -> dict[Path, Run]:
    """Failed runs are tried again, because the cause may have been the host's."""
    statuses = {path: (read_outcome(path) or {}).get("status", "failed") for path in runs}
    return {path: run for path, run in runs.items() if statuses[path] == "failed"}
