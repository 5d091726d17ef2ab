"""Spreading runs over this machine's cores."""

from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from simfl.runner.execute import Executor
from simfl.runner.expand import Run
from simfl.runner.options import Options
from simfl.runner.progress import Progress
from simfl.runner.run_folder import record_failure
from simfl.training.cache import ProcessCache
from simfl.training.pool import InProcess, Pool, WorkerDied

Outcomes = Iterator[tuple[Path, dict[str, Any]]]
Host = Callable[[dict[Path, Run]], Outcomes]
"""Fills each run's folder, and yields its outcome when it has ended."""

_RUNS_PER_CORE = 4
_WATCH_INTERVAL_S = 1.0


def carry_out_here(executor: Executor, runs: dict[Path, Run]) -> Outcomes:
    """While many are left, each worker takes whole runs. The last few each get all the workers."""
    waiting, pool = deque(runs), executor.pool
    if pool and pool.size > 1:
        # One run has no use for more workers than it has jobs in flight.
        is_wide = len(runs) > 1 and all(run.scenario.concurrency < pool.size for run in runs.values())
        if is_wide or len(runs) >= _RUNS_PER_CORE * pool.size:
            yield from _side_by_side(executor, pool, runs, waiting, leave=0 if is_wide else 1)
    for path in waiting:
        yield path, executor.execute(runs[path], path)


def _side_by_side(executor: Executor, pool: Pool, runs: dict[Path, Run], waiting: deque[Path], leave: int) -> Outcomes:
    pool.reset()
    while len(waiting) > leave or pool.idle_count < pool.size:
        while len(waiting) > leave and pool.idle_count:
            path = waiting.popleft()
            pool.submit(path, execute_alone, (runs[path], path, executor.options))
        while not pool.can_collect(_WATCH_INTERVAL_S):
            executor.progress.wait_for(pool.size - pool.idle_count)
        try:
            yield pool.collect()
        except WorkerDied as death:
            yield death.ticket, record_failure(runs[death.ticket], death.ticket, death)


def execute_alone(cache: ProcessCache, run: Run, path: Path, options: Options) -> dict[str, Any]:
    """A whole run in this process."""
    return Executor(cache, Progress(), InProcess(cache), options).execute(run, path)
