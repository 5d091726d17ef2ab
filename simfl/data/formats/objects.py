"""Data that Python gives: torch Datasets, or arrays and tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from simfl.data.formats.arrays import CLIENTS_KEY, NPZ_KEYS
from simfl.data.labelled import Labelled, Parts, as_texts
from simfl.errors import InputError

_EXPECTED = (
    "give a Dataset, a pair of them for training and test, or a dict of x_train, y_train, x_test and y_test. "
    "A list of Datasets in place of the first gives each client its own."
)


def from_objects(given: Any) -> Parts:
    if isinstance(given, Mapping):
        if not {*NPZ_KEYS[:2]} <= given.keys() <= {*NPZ_KEYS, CLIENTS_KEY} or ("x_test" in given) != (
            "y_test" in given
        ):
            raise InputError(_EXPECTED)
        x_train, y_train, x_test, y_test = (_array(given.get(key, [])) for key in NPZ_KEYS)
        clients = _array(given[CLIENTS_KEY]) if CLIENTS_KEY in given else None
        return Labelled(x_train, y_train, clients), Labelled(x_test, y_test) if "x_test" in given else None
    if isinstance(given, tuple) and len(given) == 4:
        return from_objects(dict(zip(NPZ_KEYS, given, strict=True)))
    if isinstance(given, tuple) and len(given) == 2 and isinstance(given[0], Tensor | np.ndarray):
        return from_objects(dict(zip(NPZ_KEYS, given, strict=False)))
    if isinstance(given, list) and len(given) == 2:  # As random_split gives.
        raise InputError("a list of two is unclear. Give (train, test), or ([one, other], None) for two clients.")
    train, test = given if isinstance(given, tuple) and len(given) == 2 else (given, None)
    return _gather(train), None if test is None else _gather(test)


def _gather(source: Any) -> Labelled:
    by_client = isinstance(source, list) and all(isinstance(each, Dataset) for each in source)
    if not isinstance(source, Dataset | list):
        raise InputError(
            ("this is a DataLoader. Give its .dataset: " if isinstance(source, DataLoader) else "") + _EXPECTED
        )
    sources: Any = source if by_client else [source]
    parts = [list(_samples(each)) for each in sources]
    samples = [sample for part in parts for sample in part]
    if not all(parts) or not parts or not all(isinstance(each, tuple | list) and len(each) == 2 for each in samples):
        raise InputError("each Dataset must hold samples, and each sample must be an input and a label.")
    clients = np.repeat(np.arange(len(parts)), list(map(len, parts))) if by_client else None
    return Labelled(_array([x for x, _ in samples]), _array([y for _, y in samples]), clients)


def _samples(source: Any) -> Any:
    return (source[index] for index in range(len(source))) if hasattr(source, "__len__") else source


def _array(values: Any) -> NDArray[Any]:
    if isinstance(values, Tensor):
        return (values.float() if values.is_floating_point() else values).numpy(force=True)
    if isinstance(values, Sequence) and len(values):
        if isinstance(values[0], str):
            return as_texts(values)
        arrays = [_array(each) if isinstance(each, Tensor) else np.asarray(each) for each in values]
        if len(shapes := {each.shape for each in arrays}) > 1:
            raise InputError(f"the samples differ in shape: {' and '.join(map(str, sorted(shapes)[:2]))}.")
        return np.stack(arrays)
    return np.asarray(values)
