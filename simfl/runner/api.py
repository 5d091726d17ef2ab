"""`simfl.run` and `simfl.plan`, which also take models, data and parts as objects."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from simfl.data.formats.arrays import ARRAY_KEYS, as_arrays, from_objects
from simfl.errors import InputError, RunError, naming
from simfl.files import check_folder_destination, replacing
from simfl.models.seeding import seeded_globals
from simfl.parts import Preset
from simfl.results.folder import Kind
from simfl.results.reading import Results
from simfl.runner.following import Listener
from simfl.runner.options import DEFAULT_CHECKPOINT_EVERY_S, DEFAULT_MEMORY_BUDGET, Options
from simfl.runner.progress import Progress
from simfl.runner.study import conduct
from simfl.scenario.document import Document
from simfl.scenario.opening import ScenarioSource, default_folder, open_scenario
from simfl.usercode import OBJECT_PREFIX
from simfl.usercode.fingerprint import fingerprint

_INPUTS_FOLDER = "inputs"


def run(
    scenario: ScenarioSource,
    out: str | PathLike[str] | None = None,
    *,
    jobs: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    checkpoint_every_s: float = DEFAULT_CHECKPOINT_EVERY_S,
    memory_budget: str = DEFAULT_MEMORY_BUDGET,
    cluster: str | None = None,
    tensorboard: bool = False,
    on_evaluation: Listener | None = None,
) -> Results:
    """Do what `simfl run` does, and return the tables.

    `scenario` is a file, the name of a shipped scenario or a dict, and `overrides` maps dotted keys to
    values. In either, a model, data or a part may be an object in place of a name. Wrong input raises
    `InputError`. If a run fails, `RunError` is raised after the others have ended and the report is written.
    """
    options = Options(jobs, checkpoint_every_s, memory_budget, cluster, tensorboard)
    if not (on_evaluation is None or callable(on_evaluation)):
        raise InputError(f"on_evaluation must be a function of one argument, not {type(on_evaluation).__name__}.")
    return _conduct("run", scenario, out or default_folder(scenario), overrides or {}, options, on_evaluation)


def plan(
    scenario: ScenarioSource,
    out: str | PathLike[str] | None = None,
    *,
    jobs: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    checkpoint_every_s: float = DEFAULT_CHECKPOINT_EVERY_S,
    memory_budget: str = DEFAULT_MEMORY_BUDGET,
    cluster: str | None = None,
    tensorboard: bool = False,
    on_evaluation: Listener | None = None,
    sensitivity: bool = False,
) -> Results:
    """Do what `simfl plan` does: play out the timelines without training. It takes all the arguments of `run`."""
    options = Options(jobs, checkpoint_every_s, memory_budget, cluster, sensitivity=sensitivity)
    return _conduct("plan", scenario, out or default_folder(scenario, "-plan"), overrides or {}, options)


def _conduct(
    kind: Kind,
    scenario: ScenarioSource,
    out: str | PathLike[str],
    overrides: Mapping[str, Any],
    options: Options,
    on_evaluation: Listener | None = None,
) -> Results:
    check_folder_destination(folder := Path(out).expanduser())
    results = conduct(kind, open_with_objects(scenario, overrides, folder), folder, options, _Warner(), on_evaluation)
    failed = results.runs[results.runs["status"] == "failed"]
    if len(failed):
        causes = (f"{results.folder / run['path']}: {run['cause']}" for _, run in failed.iterrows())
        raise RunError("\n".join([f"{len(failed)} of {len(results.runs)} runs failed.", *causes]))
    return results


class _Warner(Progress):
    """Shows nothing but the warnings, each once, in Python's own way."""

    def warn(self, message: str) -> None:
        if self._is_news(message):
            warnings.warn(message, stacklevel=1)

    def end_run(self, title: str, outcome: dict[str, Any], is_copy: bool = False) -> None:
        super().end_run(title, outcome, is_copy)
        if outcome.get("diverged"):
            self.warn(f"{title} diverged.")


def open_with_objects(source: ScenarioSource, overrides: Mapping[str, Any], folder: Path) -> Document:
    """Each object becomes a name, so that all else stays the same."""
    objects: dict[str, Any] = {}

    def named(value: Any, depth: int = 0) -> Any:
        if depth > 8:  # No object belongs so deep.
            return value
        if isinstance(value, Mapping):
            return {key: named(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [named(item, depth + 1) for item in value]
        if not (callable(value) or isinstance(value, Preset)):
            return value
        own = value.rule if isinstance(value, Preset) else value
        name = f"{OBJECT_PREFIX}{getattr(own, '__name__', type(own).__name__)}@{fingerprint(value)}"
        objects[name] = value
        return name

    def converted(keys: Mapping[str, Any]) -> Any:
        return named({key: _saved(value, folder) if key == "data" else value for key, value in keys.items()})

    document = open_scenario(converted(source) if isinstance(source, Mapping) else source, converted(overrides))
    return replace(document, objects=objects)


def _saved(data: Any, folder: Path) -> Any:
    """As a file in the result folder, from which any worker reads it."""
    settings = {}
    if isinstance(data, Mapping):
        settings = {key: value for key, value in data.items() if key not in ARRAY_KEYS}
        data = {key: value for key, value in data.items() if key not in settings}
        if not data:
            return settings
    if isinstance(data, str | Path):
        return data
    with naming("data"), seeded_globals(0):
        given = as_arrays(from_objects(data() if callable(data) else data))
    arrays = {key: np.array(array.tolist()) if array.dtype.hasobject else array for key, array in given.items()}
    if odd := [key for key, array in arrays.items() if array.dtype.hasobject]:
        raise InputError(f"data: {odd[0]} must hold numbers alone, or text alone.")
    path = folder.resolve() / _INPUTS_FOLDER / f"data-{fingerprint(arrays)}.npz"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]
    return settings | {"path": path}
