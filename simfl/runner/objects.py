"""Models, data and parts that a program gives as objects. Each becomes a name, so that all else stays the same."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from simfl.data.formats.arrays import CLIENTS_KEY, NPZ_KEYS, from_objects
from simfl.errors import InputError
from simfl.files import replacing
from simfl.models.seeding import seeded_globals
from simfl.parts import Preset
from simfl.scenario.document import Document
from simfl.scenario.opening import ScenarioSource, open_scenario
from simfl.usercode import OBJECT_PREFIX
from simfl.usercode.fingerprint import fingerprint

_INPUTS_FOLDER = "inputs"


def open_with_objects(source: ScenarioSource, overrides: Mapping[str, Any], folder: Path) -> Document:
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
        settings = {key: value for key, value in data.items() if key not in (*NPZ_KEYS, CLIENTS_KEY)}
        data = {key: value for key, value in data.items() if key not in settings}
        if not data:
            return settings
    if isinstance(data, str | Path):
        return data
    try:
        with seeded_globals(0):
            train, test = from_objects(data() if callable(data) else data)
    except InputError as error:
        raise InputError(f"data: {error}") from None
    given = [train.inputs, train.labels, *([test.inputs, test.labels] if test else [None, None]), train.clients]
    arrays = {
        key: np.array(array.tolist()) if array.dtype.hasobject else array
        for key, array in zip([*NPZ_KEYS, CLIENTS_KEY], given, strict=True)
        if array is not None
    }
    if odd := [key for key, array in arrays.items() if array.dtype.hasobject]:
        raise InputError(f"data: {odd[0]} must hold numbers alone, or text alone.")
    path = folder.resolve() / _INPUTS_FOLDER / f"data-{fingerprint(arrays)}.npz"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]
    return settings | {"path": path}
