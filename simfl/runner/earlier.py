"""What earlier commands left in a result folder, and what becomes of it."""

from pathlib import Path

from simfl.results.folder import INDEX_FILE, OUTCOME_FILE, DamagedIndex, Index, is_result_folder, run_folders
from simfl.results.older import keep_reportable
from simfl.results.outcome import DamagedRun, numerics_revision, read_outcome
from simfl.runner import identity
from simfl.runner.expand import Run
from simfl.runner.progress import Progress


def runs_to_do(runs: dict[Path, Run], progress: Progress) -> dict[Path, Run]:
    """Failed runs are tried again, because the cause may have been the host's."""
    return {path: run for path, run in runs.items() if not _is_finished(run, path, progress)}


def _is_finished(run: Run, path: Path, progress: Progress) -> bool:
    try:
        outcome = read_outcome(path)
        if outcome and (outcome.get("work") != run.identity.work or "checksums" not in outcome):
            raise DamagedRun(path, f"{OUTCOME_FILE} is not this run's")
    except DamagedRun as damage:
        progress.warn(f"{run.title}: its folder is damaged, so it is done again: {damage.fault}")
        return False
    return outcome is not None and outcome["status"] != "failed"


def set_older_runs_aside(folder: Path, progress: Progress) -> None:
    """Keep the runs of older numerics reportable. Call it before the folder's simfl.json is replaced."""
    revision = identity.NUMERICS_REVISION
    try:
        if not is_result_folder(folder) or Index.read(folder).numerics_revision == revision:
            return
    except DamagedIndex:
        progress.warn(f"{folder / INDEX_FILE} is damaged or missing, so it is written anew")
    older = [path for path in run_folders(folder) if numerics_revision(path) < revision]
    if not older:
        return
    unfinished = sum(not (path / OUTCOME_FILE).exists() for path in older)
    counts = f"{len(older) - unfinished} finished, {unfinished} unfinished"
    earlier = max(map(numerics_revision, older))
    message = (
        f"{folder} holds runs of older numerics ({counts}). They are of revision {earlier}, and this simfl computes "
        f"with revision {revision}, which gives other results. So it starts anew, and leaves their folders untouched."
    )
    if reportable := keep_reportable(folder, older):
        message += " To see the finished ones: " + "; ".join(f"simfl report {each}" for each in reportable)
    progress.warn(message)
