"""A discrete-event simulator for asynchronous federated learning on edge devices.

Each function imports what it needs on first use, so that `simfl --help` and the workers start quickly.
"""

import warnings
from collections.abc import Mapping, Sequence
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simfl.errors import InputError, RunError

if TYPE_CHECKING:
    from torch import nn

    from simfl.data.dataset import Dataset
    from simfl.results.reading import Results
    from simfl.runner.api import plan, run
    from simfl.runner.following import Evaluation

__version__ = "0.2.0"
__all__ = [
    "Evaluation",
    "InputError",
    "Results",
    "RunError",
    "build_model",
    "load",
    "load_data",
    "load_model",
    "plan",
    "run",
]

_HOMES = {
    "Evaluation": "simfl.runner.following",
    "Results": "simfl.results.reading",
    "plan": "simfl.runner.api",
    "run": "simfl.runner.api",
}


def load(
    folder: str | PathLike[str],
    *,
    target: float | None = None,
    baseline: str | Mapping[str, Any] | None = None,
    metric: str | None = None,
    final_evaluations: int | None = None,
) -> "Results":
    """Read the tables of a result folder. The other arguments take the place of the scenario's."""
    from simfl.results.reading import load_results

    if target is not None and not isinstance(target, int | float):
        raise InputError(f"a target is a number, and for an accuracy it is a fraction, not {target!r}.")
    if final_evaluations is not None and not (isinstance(final_evaluations, int) and final_evaluations > 0):
        raise InputError(f"final_evaluations is a whole number above 0, not {final_evaluations!r}.")
    # Absolute, because curves and updates are read on demand, perhaps from another working directory.
    results = load_results(Path(folder).expanduser().absolute(), target, baseline, metric, final_evaluations)
    if count := results.runs["status"].isin(["failed", "unfinished"]).sum():
        warnings.warn(f"{count} of {len(results.runs)} runs in {folder} failed or are unfinished.", stacklevel=2)
    return results


def load_data(data: str | PathLike[str] | Mapping[str, Any]) -> "Dataset":
    """Read a data set as a run would. `data` is what a scenario file may give for that key."""
    from simfl.data.sources import load_dataset
    from simfl.scenario.data import Data
    from simfl.scenario.document import Document

    settings = data if isinstance(data, Mapping) else {Data.key_of_bare(data): data}
    dataset = load_dataset(Document.of(settings).validate(Data))
    for message in dataset.warnings:
        warnings.warn(message, stacklevel=2)
    return dataset.in_own_units()


def build_model(
    name: str, input_shape: Sequence[int], classes: int, *, vocabulary: int | None = None, seed: int | None = None
) -> "nn.Module":
    """Build the model that a scenario would name so. For text, `vocabulary` is the number of different tokens.

    With `seed`, its weights are those that a run with that seed starts from.
    """
    from simfl.models.zoo import ModelSpec, initial_seed
    from simfl.scenario.document import Document
    from simfl.scenario.schema import Model

    name = Document.of({"name": name}).validate(Model).name
    spec = ModelSpec(name, tuple(input_shape), classes, vocabulary_size=vocabulary)
    return spec.build() if seed is None else spec.build(initial_seed(seed))


def load_model(
    run_folder: str | PathLike[str], *, client: int | None = None, network: "nn.Module | None" = None
) -> "nn.Module":
    """A run's final model with its scaling: it takes samples, and predicts quantities, in the data's own units."""
    from simfl.runner.export import load_model

    return load_model(Path(run_folder).expanduser().absolute(), client, network)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'simfl' has no attribute {name!r}")
