"""FedScale's two device files: `client_device_capacity` and `client_behave_trace`."""

from pathlib import Path
from typing import Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    NonNegativeFloat,
    PositiveFloat,
    ValidationError,
    model_validator,
)

from simfl.devices.traces.rates import Trace
from simfl.devices.traces.unpickling import read_plain_pickle
from simfl.errors import InputError

TRAINING_S_PER_FORWARD_MS = 0.003
"""FedScale gives the forward pass in milliseconds, and charges three times that for training."""


class _Entry(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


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

    @model_validator(mode="after")
    def _windows_are_paired(self) -> Self:
        if len(self.active) != len(self.inactive):
            raise InputError("active and inactive differ in length")
        if any(end_s < start_s for start_s, end_s in zip(self.active, self.inactive, strict=True)):
            raise InputError("a window ends before it starts")
        return self

    def trace(self) -> Trace:
        steps = []
        for start_s, end_s in sorted(zip(self.active, self.inactive, strict=True)):
            steps += [(min(start_s, self.finish_time), 0.0), (min(end_s, self.finish_time), 1.0)]
        return Trace([*steps, (self.finish_time, 0.0)])


Entry = TypeVar("Entry", bound=_Entry)


def read_capacities(path: Path) -> list[Capacity]:
    return _read_entries(path, Capacity)


def read_behaviours(path: Path) -> list[Behaviour]:
    return _read_entries(path, Behaviour)


def _read_entries(path: Path, kind: type[Entry]) -> list[Entry]:
    """In order of client id."""
    content = read_plain_pickle(path)
    if not isinstance(content, dict) or not content:
        raise InputError(f"{path}: expected a dict from client id to {', '.join(kind.model_fields)}.")
    entries = []
    for client in sorted(content, key=lambda client: (len(str(client)), str(client))):
        try:
            entries.append(kind.model_validate(content[client]))
        except ValidationError as error:
            fault = error.errors()[0]
            where = [f"{path}, client {client}", ".".join(map(str, fault["loc"]))]
            message = fault["msg"].removeprefix("Value error, ")
            raise InputError(": ".join([*filter(None, where), f"{message}."])) from None
    return entries
