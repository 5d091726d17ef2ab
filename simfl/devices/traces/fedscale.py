"""FedScale's two device files: `client_device_capacity` and `client_behave_trace`."""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeFloat, PositiveFloat, ValidationError

from simfl.devices.traces.rates import Trace
from simfl.errors import InputError, describe

TRAINING_S_PER_FORWARD_MS = 0.003
"""FedScale gives the forward pass in milliseconds, and charges three times that for training."""


class _Entry(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def read_all(cls, path: Path) -> list[Self]:
        """The entries of a file, in order of client id."""
        content = _read_plain_pickle(path)
        if not isinstance(content, dict) or not content:
            raise InputError(f"{path}: expected a dict from client id to {', '.join(cls.model_fields)}.")
        entries = []
        for client in sorted(content, key=lambda client: (len(str(client)), str(client))):
            try:
                entries.append(cls.model_validate(content[client]))
            except ValidationError as error:
                fault = error.errors()[0]
                where = [f"{path}, client {client}", ".".join(map(str, fault["loc"]))]
                message = fault["msg"].removeprefix("Value error, ")
                raise InputError(": ".join([*filter(None, where), f"{message}."])) from None
        return entries


class Capacity(_Entry):
    computation: PositiveFloat
    communication: PositiveFloat

    @property
    def bytes_per_s(self) -> float:
        return self.communication * 1024 / 8


class Behaviour(_Entry):
    active: list[NonNegativeFloat]
    inactive: list[NonNegativeFloat]
    finish_time: PositiveFloat

    def model_post_init(self, context: Any) -> None:
        if len(self.active) != len(self.inactive):
            raise InputError("active and inactive differ in length")
        if any(end_s < start_s for start_s, end_s in zip(self.active, self.inactive, strict=True)):
            raise InputError("a window ends before it starts")

    def trace(self) -> Trace:
        steps = []
        for start_s, end_s in sorted(zip(self.active, self.inactive, strict=True)):
            steps += [(min(start_s, self.finish_time), 0.0), (min(end_s, self.finish_time), 1.0)]
        return Trace([*steps, (self.finish_time, 0.0)])


def _read_plain_pickle(path: Path) -> Any:
    """The plain data in a pickle. Nothing that the file names is run."""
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
