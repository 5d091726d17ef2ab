"""Sending whole runs to a Dask cluster. Inputs and results travel with them, so no file system is shared."""

import pickle
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cloudpickle

from simfl import __version__
from simfl.data.dataset import Dataset
from simfl.data.sources import DataSpec
from simfl.errors import InputError, RunError
from simfl.files import write_bytes
from simfl.results.folder import CHECKPOINT_FOLDER, OUTCOME_FILE
from simfl.runner.execute import begin_folder, complete_folder, record_failure
from simfl.runner.expand import Run
from simfl.runner.hosts import Outcomes, execute_alone
from simfl.runner.identity import NUMERICS_REVISION
from simfl.runner.options import Options
from simfl.runner.progress import Progress
from simfl.training.workspace import Workspace

_CONNECT_TIMEOUT_S = 10
_ONE_RUN_AT_A_TIME = threading.Lock()  # A worker's threads would share PyTorch's generator.


@contextmanager
def open_cluster(options: Options, workspace: Workspace, progress: Progress) -> Iterator["ClusterHost"]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--cluster needs the dask extra. Install it with: pip install 'dask[distributed]'") from None
    try:
        client = Client(options.cluster, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"--cluster: no Dask scheduler answers at {options.cluster}: {error}") from None
    with client:
        if not client.nthreads():
            progress.note("The cluster has no worker yet. Waiting for one")
        yield ClusterHost(client, options, workspace)


class ClusterHost:
    def __init__(self, client: Any, options: Options, workspace: Workspace) -> None:
        self._client = client
        self._options = options
        self._workspace = workspace
        self._datasets: dict[DataSpec, Any] = {}

    def carry_out(self, runs: dict[Path, Run]) -> Outcomes:
        from distributed import as_completed

        paths = {self._submit(run): path for path, run in runs.items()}
        for future in as_completed(list(paths)):
            path = paths.pop(future)
            begin_folder(runs[path], path)
            try:
                outcome, files = future.result()
            except Exception as error:  # Dask has already tried it on other workers.
                yield path, record_failure(runs[path], path, error)
                continue
            future.release()
            for name, content in files.items():
                (path / name).parent.mkdir(parents=True, exist_ok=True)
                write_bytes(path / name, content)
            yield path, complete_folder(runs[path], path, outcome)

    def _submit(self, run: Run) -> Any:
        spec = DataSpec.of(run.scenario, run.inputs)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            if spec not in self._datasets:
                # A task and not scattered data, so that the scheduler can send it again if its holders die.
                content = pickle.dumps(self._workspace.dataset(spec))
                self._datasets[spec] = self._client.submit(pickle.loads, content, pure=False)
            parcel = cloudpickle.dumps((run, spec, self._options))
            release = (__version__, NUMERICS_REVISION)
            return self._client.submit(_execute_remotely, release, parcel, self._datasets[spec], pure=False)


def _execute_remotely(release: tuple[str, int], parcel: bytes, dataset: Dataset) -> tuple[Any, dict[str, bytes]]:
    if tuple(release) != (__version__, NUMERICS_REVISION):
        raise RunError(f"a worker has simfl {__version__}, and this machine {release[0]}. Install the same on both.")
    run, spec, options = pickle.loads(parcel)
    workspace = Workspace()
    workspace.keep("dataset", spec, lambda: dataset)
    with _ONE_RUN_AT_A_TIME, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        outcome = execute_alone(workspace, run, folder, options)
        files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        kept = (file for file in files if file.parts[0] not in (OUTCOME_FILE, CHECKPOINT_FOLDER))
        return outcome, {file.as_posix(): (folder / file).read_bytes() for file in kept}
