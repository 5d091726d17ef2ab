"""Reading a pickle of plain data without running anything that it names."""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from simfl.errors import InputError, describe


def read_plain_pickle(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return _PlainUnpickler(file, encoding="latin1").load()
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise InputError(f"{path} is not a pickle of plain data: {describe(error)}") from None


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            "collections.OrderedDict": OrderedDict,
            "_codecs.encode": _bytes,
            "numpy.dtype": _ScalarType,
            "numpy.core.multiarray.scalar": _scalar,
            "numpy._core.multiarray.scalar": _scalar,
        }
        if f"{module}.{name}" not in allowed:
            raise InputError(f"it asks for {module}.{name}. Save only dicts, lists, text and numbers.")
        return allowed[f"{module}.{name}"]


class _ScalarType:
    """Stands in for a dtype, whose own `__setstate__` trusts what it is given."""

    def __init__(self, code: str, *_flags: bool) -> None:
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.code = state[1] + self.code  # The byte order.


def _scalar(kind: _ScalarType, content: bytes | str) -> Any:
    dtype = np.dtype(kind.code)
    if dtype.kind not in "biufU":
        raise InputError(f"it holds a NumPy scalar of type {dtype}.")
    return np.frombuffer(_bytes(content), dtype).item()


def _bytes(content: bytes | str, _encoding: str = "latin1") -> bytes:
    return content.encode("latin1") if isinstance(content, str) else content
