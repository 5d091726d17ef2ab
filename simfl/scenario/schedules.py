"""Settings that follow the version, such as `lr: {0: 0.1, 20: 0.01}`."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import (
    GetJsonSchemaHandler,
    SerializerFunctionWrapHandler,
    ValidatorFunctionWrapHandler,
    WrapSerializer,
    WrapValidator,
)

from simfl.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Schedule:
    """Each value holds from its version up to the next."""

    versions: tuple[int, ...]
    values: tuple[Any, ...]

    def at(self, version: int) -> Any:
        return self.values[bisect_right(self.versions, version) - 1]


def _parse(written: Any, check: ValidatorFunctionWrapHandler) -> Any:
    if not isinstance(written, dict):
        return check(written)
    if not all(str(key).isdecimal() for key in written) or 0 not in map(int, written):
        raise InputError("a schedule maps versions, from 0, to values, like {0: 5, 20: 1}.")
    steps = sorted((int(version), check(value)) for version, value in written.items())
    return Schedule(versions=tuple(version for version, _ in steps), values=tuple(value for _, value in steps))


def _format(value: Any, write: SerializerFunctionWrapHandler) -> Any:
    return dict(zip(value.versions, value.values, strict=True)) if isinstance(value, Schedule) else write(value)


class _OrSchedule:
    @staticmethod
    def __get_pydantic_json_schema__(core: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        value = handler(core)
        schedule = {"type": "object", "patternProperties": {"^[0-9]+$": value}, "additionalProperties": False}
        return {"anyOf": [value, schedule]}


Scheduled = Annotated[T, WrapValidator(_parse), WrapSerializer(_format), _OrSchedule]
"""Read such a field only from the copy that `Settings.at_version` returns, in which it is a plain value."""
