"""NumPy's .npz, and the idx files of MNIST and its kin."""

import gzip
import math
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl import limits
from simfl.data.labelled import Labelled, Parts
from simfl.errors import InputError

NPZ_KEYS = ("x_train", "y_train", "x_test", "y_test")
CLIENTS_KEY = "client_train"
_IDX_NAME = re.compile(r"(train|t10k|test).*(images|labels).*idx\d", re.IGNORECASE)
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def read_npz(path: Path) -> Parts:
    try:
        if not zipfile.is_zipfile(path):
            raise InputError("this is not an .npz file. Write it with numpy.savez.")
        with np.load(path, allow_pickle=False) as archive:
            unpacked_bytes = sum(member.file_size for member in archive.zip.infolist())
            limits.check("it is too large. Its bytes, unpacked", unpacked_bytes, limits.DATA_BYTES)
            needed = NPZ_KEYS if {"x_test", "y_test"} & set(archive) else NPZ_KEYS[:2]
            if missing := [key for key in needed if key not in archive]:
                raise InputError(f"it lacks {', '.join(missing)}; it holds {', '.join(archive)}.")
            if others := [key for key in archive if len(needed) == 2 and re.search("test|val", key, re.IGNORECASE)]:
                raise InputError(f"it holds {others[0]}. A test set must be named x_test and y_test.")
            x_train, y_train, *test = (np.atleast_1d(archive[key]) for key in needed)
            if len(x_train) != len(y_train):
                raise InputError(f"y_train must hold one label for each of {len(x_train)} samples, not {len(y_train)}.")
            return Labelled(x_train, y_train, archive.get(CLIENTS_KEY)), Labelled(*test) if test else None
    except (OSError, EOFError, ValueError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(str(error)) from None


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

    return read(True), None if all(is_train for is_train, _ in files) else read(False)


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
