"""Sending whole runs to a Dask cluster. Inputs and results travel with them, so no file system is shared."""

import math
import operator
import os
import pickle
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import cloudpickle

from simfl import __version__
from simfl.data.dataset import Dataset
from simfl.data.sources import DataSpec
from simfl.errors import InputError, RunError, naming
from simfl.files import write_bytes
from simfl.models.hub.finding import files_read, locate
from simfl.results.folder import CHECKPOINT_FOLDER, OUTCOME_FILE
from simfl.runner.execute import Host, Outcomes, begin_folder, complete_folder, execute_alone, record_failure
from simfl.runner.expand import Run
from simfl.runner.identity import NUMERICS_REVISION
from simfl.runner.options import Options
from simfl.runner.progress import Progress
from simfl.scenario.units import TIME, approximate_size
from simfl.training.cache import ProcessCache
from simfl.training.host import repeatable_torch

_CONNECT_TIMEOUT_S = 10
_WATCH_INTERVAL_S = 0.5
_WAIT_VARIABLE, _DEFAULT_WAIT = "SIMFL_CLUSTER_WAIT", "10 min"
_HOW_TO_GO_ON = "Finished runs are kept. Repeat the command to go on."
_ONE_RUN_AT_A_TIME = threading.Lock()  # A worker's threads would share PyTorch's generator.


@contextmanager
def open_cluster(options: Options, cache: ProcessCache, progress: Progress) -> Iterator[Host]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--cluster needs the dask extra. Install it with: pip install 'dask[distributed]'") from None
    try:
        client = Client(options.cluster, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"--cluster: no Dask scheduler answers at {options.cluster}: {error}") from None
    with client:
        yield _Cluster(client, options, cache, progress).carry_out


class _Cluster:
    def __init__(self, client: Any, options: Options, cache: ProcessCache, progress: Progress) -> None:
        self._client = client
        self._options = options
        self._executor: Executor = client.get_executor(pure=False)  # Its futures end only once the result is here.
        self._cache = cache
        self._progress = progress
        self._sent: dict[Hashable, Any] = {}
        self._longest_wait = os.environ.get(_WAIT_VARIABLE, _DEFAULT_WAIT)
        with naming(_WAIT_VARIABLE):
            self._longest_wait_s = TIME.parse(self._longest_wait)
        self._has_had_workers = False
        self._deadline_s = math.inf

    def carry_out(self, runs: dict[Path, Run]) -> Outcomes:
        paths = {self._submit(run): path for path, run in runs.items()}
        for future in self._as_completed(set(paths)):
            path = paths.pop(future)
            begin_folder(runs[path], path)
            try:
                outcome, files = future.result()
            except Exception as error:  # Dask has already tried it on other workers.
                yield path, record_failure(runs[path], path, error)
                continue
            for name, content in files.items():
                (path / name).parent.mkdir(parents=True, exist_ok=True)
                write_bytes(path / name, content)
            yield path, complete_folder(runs[path], path, outcome)

    def _submit(self, run: Run) -> Future[Any]:
        spec, hub = DataSpec.of(run.scenario, run.inputs), run.experiment(self._cache).models.setup.model.hub
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # As a pickle, so that the scheduler need not import simfl and PyTorch to pass it on.
            execute = self._send_once("function", lambda: execute_remotely)
            dataset = self._send_once(spec, lambda: self._cache.dataset(spec))
            model_files = hub and self._send_once(hub.checksum, lambda: _contents(files_read(locate(hub.name))))
            parcel = cloudpickle.dumps((run, spec, hub, self._options))
            release = (__version__, NUMERICS_REVISION)
            return self._executor.submit(operator.call, execute, release, parcel, dataset, model_files)

    def _send_once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """As a task and not as scattered data, so that the scheduler can send it again if its holders die."""
        if key not in self._sent:
            self._sent[key] = self._client.submit(pickle.loads, pickle.dumps(make()), pure=False)
        return self._sent[key]

    def _as_completed(self, pending: set[Future[Any]]) -> Iterator[Future[Any]]:
        """Wait for runs, and say what keeps them. Dask alone would wait for a worker in silence, and for ever."""
        while pending:
            cluster = self._client.scheduler_info()
            self._check_workers(workers := cluster.get("workers", {}))
            worker_count = cluster.get("n_workers", len(workers))  # A newer Dask lists only five of them.
            self._progress.wait_for(min(len(pending), worker_count))
            ended, pending = wait(pending, _WATCH_INTERVAL_S, FIRST_COMPLETED)
            is_connected = self._client.status == "running"
            yield from (each for each in ended if is_connected or not (each.cancelled() or each.exception()))
            if not is_connected:
                raise RunError(f"the Dask scheduler at {self._options.cluster} has gone. {_HOW_TO_GO_ON}")

    def _check_workers(self, workers: dict[str, Any]) -> None:
        if workers:
            if not self._has_had_workers:
                self._check_memory(min(worker["memory_limit"] or math.inf for worker in workers.values()))
            self._has_had_workers, self._deadline_s = True, math.inf
        elif self._deadline_s == math.inf:
            self._deadline_s = time.monotonic() + self._longest_wait_s
            state = "left" if self._has_had_workers else "yet"
            self._progress.warn(f"The cluster has no worker {state}. Waiting up to {self._longest_wait} for one.")
        elif time.monotonic() > self._deadline_s:
            raise RunError(
                f"the cluster at {self._options.cluster} has had no worker for {self._longest_wait}. Start some, "
                f"or set {_WAIT_VARIABLE} to a longer time, such as '2 h'. {_HOW_TO_GO_ON}"
            )

    def _check_memory(self, limit_bytes: float) -> None:
        if limit_bytes < 2 * self._options.memory_budget_bytes:
            self._progress.warn(
                f"A worker has {approximate_size(limit_bytes)} of memory, so Dask may kill it before a run's weights "
                f"spill at {self._options.memory_budget}. Give workers twice --memory-budget, or lower that."
            )


def _contents(files: list[Path]) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in files}


@contextmanager
def _unprofiled() -> Iterator[None]:
    """Hide this thread from the worker's sampling profiler.

    A sampled frame keeps its tensors alive. In a step that is being counted, that raises the peak of memory, and makes
    autograd copy a gradient that it would have taken over.
    """
    from distributed import get_worker

    worker, thread = get_worker(), threading.get_ident()
    with worker.active_threads_lock:
        task = worker.active_threads.pop(thread)
    try:
        yield
    finally:
        with worker.active_threads_lock:
            worker.active_threads[thread] = task


def execute_remotely(
    release: tuple[str, int], parcel: bytes, dataset: Dataset, model_files: dict[str, bytes] | None
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """What a cluster's worker does with a run. It returns the outcome, and the run's other files by name."""
    if tuple(release) != (__version__, NUMERICS_REVISION):
        raise RunError(f"a worker has simfl {__version__}, and this machine {release[0]}. Install the same on both.")
    with _unprofiled(), _ONE_RUN_AT_A_TIME, repeatable_torch(), tempfile.TemporaryDirectory() as scratch:
        run, spec, hub, options = pickle.loads(parcel)
        cache, folder = ProcessCache(), Path(scratch, "run")
        cache.keep("dataset", spec, lambda: dataset)
        if model_files:
            for name, content in model_files.items():
                Path(scratch, name).write_bytes(content)
            cache.keep("pretrained", hub, replace(hub, name=scratch).load)
        outcome = execute_alone(cache, run, folder, options)
        files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        kept = (file for file in files if file.parts[0] not in (OUTCOME_FILE, CHECKPOINT_FOLDER))
        return outcome, {file.as_posix(): (folder / file).read_bytes() for file in kept}
