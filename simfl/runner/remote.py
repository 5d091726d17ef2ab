"""What a cluster's worker does with a run."""

import pickle
import tempfile
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

from simfl import __version__
from simfl.data.dataset import Dataset
from simfl.errors import RunError
from simfl.results.folder import CHECKPOINT_FOLDER, OUTCOME_FILE
from simfl.runner.hosts import execute_alone
from simfl.runner.identity import NUMERICS_REVISION
from simfl.training.host import repeatable_torch
from simfl.training.workspace import Workspace

_ONE_RUN_AT_A_TIME = threading.Lock()  # A worker's threads would share PyTorch's generator.


def execute_remotely(
    release: tuple[str, int], parcel: bytes, dataset: Dataset, model_files: dict[str, bytes] | None
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Return the run's outcome, and its other files by name."""
    if tuple(release) != (__version__, NUMERICS_REVISION):
        raise RunError(f"a worker has simfl {__version__}, and this machine {release[0]}. Install the same on both.")
    with _ONE_RUN_AT_A_TIME, repeatable_torch(), tempfile.TemporaryDirectory() as scratch:
        run, spec, hub, options = pickle.loads(parcel)
        workspace, folder = Workspace(), Path(scratch, "run")
        workspace.keep("dataset", spec, lambda: dataset)
        if model_files:
            for name, content in model_files.items():
                Path(scratch, name).write_bytes(content)
            workspace.keep("pretrained", hub, replace(hub, name=scratch).load)
        outcome = execute_alone(workspace, run, folder, options)
        files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        kept = (file for file in files if file.parts[0] not in (OUTCOME_FILE, CHECKPOINT_FOLDER))
        return outcome, {file.as_posix(): (folder / file).read_bytes() for file in kept}
