"""Data that comes as arrays: NumPy's .npz, the idx files of MNIST and its kin, and Python's Datasets and tensors."""

import gzip
import math
import re
import zipfile
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, float64
from torch.utils.data import DataLoader, Dataset

from simfl import limits
from simfl.data.dataset import as_texts
from simfl.data.labelled import Labelled, Parts
from simfl.errors import InputError

_SETS = ("x_train", "y_train", "x_test", "y_test")
_CLIENTS = ("client_train", "client_test")
_VALIDATION, _SHORT_VALIDATION = ("x_validation", "y_validation"), ("x_val", "y_val")
ARRAY_KEYS = (*_SETS, *_CLIENTS, *_VALIDATION, *_SHORT_VALIDATION)
_IDX_NAME = re.compile(r"(train|t10k|test).*(images|labels).*idx\d", re.IGNORECASE)
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_EXPECTED = (
    "give a Dataset, a pair of them for training and test, or a dict of x_train, y_train, x_test and y_test. "
    "A list of Datasets in place of the first gives each client its own."
)


def read_npz(path: Path) -> Parts:
    try:
        if not zipfile.is_zipfile(path):
            raise InputError("this is not an .npz file. Write it with numpy.savez.")
        with np.load(path, allow_pickle=False) as archive:
            unpacked_bytes = sum(member.file_size for member in archive.zip.infolist())
            limits.check("it is too large. Its bytes, unpacked", unpacked_bytes, limits.DATA_BYTES)
            has_test = bool({"x_test", "y_test"} & set(archive))
            validation = _validation_keys(archive)
            needed = _SETS if has_test else (*_SETS[:2], *validation)
            if missing := [key for key in needed if key not in archive]:
                raise InputError(f"it lacks {', '.join(missing)}; it holds {', '.join(archive)}.")
            others = [key for key in archive if key not in needed and re.search("test|val", key, re.IGNORECASE)]
            if others and not has_test:
                raise InputError(
                    f"it holds {others[0]}. A test set must be named x_test and y_test, "
                    "and a validation set x_validation and y_validation."
                )
            arrays = {key: np.atleast_1d(archive[key]) for key in needed}
            arrays |= {key: archive[key] for key in _CLIENTS[:1] if key in archive}
            warnings = []
            for keys in (validation, _CLIENTS[1:]) if has_test else ():
                try:  # Beside a test set, the file may hold any other arrays.
                    arrays |= {key: np.atleast_1d(archive[key]) for key in keys if set(keys) & set(archive)}
                except (KeyError, ValueError) as error:
                    warnings.append(f"{path.name} gives no usable {' and '.join(keys)}: {error.args[0]}.")
            return _parts(arrays)._replace(warnings=tuple(warnings))
    except (OSError, EOFError, ValueError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(str(error)) from None


def _validation_keys(keys: Collection[str]) -> tuple[str, ...]:
    return next((pair for pair in (_VALIDATION, _SHORT_VALIDATION) if set(pair) & set(keys)), ())


def _parts(arrays: Mapping[str, Any]) -> Parts:
    def part(name: str) -> Labelled:
        return Labelled(inputs=arrays[f"x_{name}"], labels=arrays[f"y_{name}"], clients=arrays.get(f"client_{name}"))

    validation = next((part(name) for name in ("validation", "val") if f"x_{name}" in arrays), None)
    return Parts(train=part("train"), test=part("test") if "x_test" in arrays else None, validation=validation)


def as_arrays(parts: Parts) -> dict[str, NDArray[Any]]:
    """Under the names that they have in an .npz."""
    sets = {"train": parts.train, "test": parts.test, "validation": parts.validation}
    arrays = {
        f"{prefix}_{name}": array
        for name, part in sets.items()
        if part
        for prefix, array in [("x", part.inputs), ("y", part.labels), ("client", part.clients)]
    }
    return {key: array for key in ARRAY_KEYS if (array := arrays.get(key)) is not None}


def idx_files(folder: Path) -> dict[tuple[bool, str], Path]:
    """By whether they are for training, and whether they hold images or labels."""
    found: dict[tuple[bool, str], Path] = {}
    for path in sorted(folder.iterdir()):
        if path.is_file() and not path.name.startswith(".") and (match := _IDX_NAME.search(path.name)):
            other = found.setdefault((match[1].lower() == "train", match[2].lower()), path)
            if other.name != path.name.removesuffix(".gz") and other != path:
                raise InputError(f"it holds both {other.name} and {path.name}. Keep one set of idx files in a folder.")
    return found


def read_idx_folder(folder: Path) -> Parts:
    files = idx_files(folder)

    def read(is_train: bool) -> Labelled:
        if missing := [kind for kind in ("images", "labels") if (is_train, kind) not in files]:
            raise InputError(f"it lacks an idx file of {'training' if is_train else 'test'} {missing[0]}.")
        images, labels = (_read_idx(files[is_train, kind]) for kind in ("images", "labels"))
        if len(images) != len(labels):
            raise InputError(f"{files[is_train, 'labels'].name} has {len(labels)} labels for {len(images)} images.")
        return Labelled(images, labels)

    return Parts(read(True), None if all(is_train for is_train, _ in files) else read(False))


def _read_idx(path: Path) -> NDArray[Any]:
    try:
        with path.open("rb") as raw:
            file = gzip.open(raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw  # noqa: SIM115
            *_, code, dimensions = file.read(4)
            if not dimensions:
                raise ValueError("it has no dimensions")
            kind, shape = np.dtype(_IDX_TYPES[code]), np.frombuffer(file.read(4 * dimensions), ">u4").tolist()
            limits.check("its bytes, unpacked", size_bytes := math.prod(shape) * kind.itemsize, limits.DATA_BYTES)
            return np.frombuffer(file.read(size_bytes + 1), kind).reshape(shape)
    except (OSError, EOFError, KeyError, ValueError, MemoryError, zlib.error) as error:
        raise InputError(f"{path.name} is damaged, or no idx file: {error}") from None


def from_objects(given: Any) -> Parts:
    if isinstance(given, Mapping):
        needed = {*(_SETS if given.keys() & {*_SETS[2:], "client_test"} else _SETS[:2]), *_validation_keys(given)}
        if given.keys() - set(_CLIENTS) != needed:
            raise InputError(
                f"{_EXPECTED} A dict may also hold client_train, client_test, and x_validation with y_validation. "
                f"This one holds {', '.join(map(str, given))}."
            )
        return _parts({key: _array(values, is_label=key.startswith("y_")) for key, values in given.items()})
    if isinstance(given, tuple) and len(given) == 4:
        return from_objects(dict(zip(_SETS, given, strict=True)))
    if isinstance(given, tuple) and len(given) == 2 and isinstance(given[0], Tensor | np.ndarray):
        return from_objects(dict(zip(_SETS, given, strict=False)))
    if isinstance(given, list) and len(given) == 2:  # As random_split gives.
        raise InputError("a list of two is unclear. Give (train, test), or ([one, other], None) for two clients.")
    train, test = given if isinstance(given, tuple) and len(given) == 2 else (given, None)
    parts = Parts(_gather(train), None if test is None else _gather(test))
    if parts.test and (parts.train.clients is None or not isinstance(test, list) or len(test) != len(train)):
        return parts._replace(test=replace(parts.test, clients=None))  # Only lists of one length pair up.
    return parts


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
    return Labelled(_array([x for x, _ in samples]), _array([y for _, y in samples], is_label=True), clients)


def _samples(source: Any) -> Any:
    return (source[index] for index in range(len(source))) if hasattr(source, "__len__") else source


def _array(values: Any, is_label: bool = False) -> NDArray[Any]:
    if isinstance(values, Tensor):
        is_kept = not values.is_floating_point() or (is_label and values.dtype == float64)  # Targets keep every digit.
        return (values if is_kept else values.float()).numpy(force=True)
    if isinstance(values, Sequence) and len(values):
        if isinstance(values[0], str):
            return as_texts(values)
        arrays = [_array(each, is_label) if isinstance(each, Tensor) else np.asarray(each) for each in values]
        if len(shapes := {each.shape for each in arrays}) > 1:
            raise InputError(f"the samples differ in shape: {' and '.join(map(str, sorted(shapes)[:2]))}.")
        return np.stack(arrays)
    return np.asarray(values)
