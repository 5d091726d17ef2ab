"""Times, rates and sizes as people write them."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

from pydantic import BeforeValidator, Field, PlainSerializer, WithJsonSchema

from simfl.errors import InputError, unknown_name
from simfl.scenario.settings import NUMBER, with_point

_QUANTITY = re.compile(rf"({NUMBER})\s*([^\d\s.,].*)?")
_PREFIXES = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}


@dataclass(frozen=True)
class Dimension:
    name: str
    units: dict[str, Decimal]
    usual_unit: str

    def parse(self, written: object) -> float:
        """The quantity in the base unit: seconds, bytes, bytes per second or watts."""
        match = _QUANTITY.fullmatch(str(written).strip())
        if match is None:
            raise InputError(f"{written!r} is not a {self.name}. Write it like '2.5 {self.usual_unit}'.")
        number, unit = match.groups()
        if unit is None:
            raise InputError(f"a {self.name} needs a unit. Write it like '{number} {self.usual_unit}'.")
        value = float(Decimal(with_point(number)) * self._scale(re.sub(r"\s*/\s*", "/", unit)))
        if not math.isfinite(value):
            raise InputError(f"{written!r} is too large.")
        return value

    def format(self, value: float) -> str:
        """Text that parses back to exactly `value`."""
        number = Decimal(repr(float(value))) / self.units[self.usual_unit]
        return f"{number.normalize():f} {self.usual_unit}"

    def _scale(self, unit: str) -> Decimal:
        if unit in self.units:
            return self.units[unit]
        alike = {name: scale for name, scale in self.units.items() if name.lower() == unit.lower()}
        if len(set(alike.values())) > 1:
            raise InputError(f"{unit!r} could mean bits or bytes. Write {' or '.join(map(repr, alike))}.")
        if not alike:
            raise InputError(unknown_name(f"unit of {self.name}", unit, self.units))
        return next(iter(alike.values()))


def _spelt(scale: str, *names: str) -> dict[str, Decimal]:
    return dict.fromkeys(names, Decimal(scale))


def _prefixed(scale: str, *names: str) -> dict[str, Decimal]:
    return {prefix + name: Decimal(scale) * size for prefix, size in _PREFIXES.items() for name in names}


TIME = Dimension(
    "time",
    _spelt("1e-6", "us", "µs", "\N{GREEK SMALL LETTER MU}s")
    | _spelt("1e-3", "ms", "msec")
    | _spelt("1", "s", "sec", "secs", "second", "seconds")
    | _spelt("60", "min", "mins", "minute", "minutes")
    | _spelt("3600", "h", "hr", "hrs", "hour", "hours")
    | _spelt("86400", "d", "day", "days"),
    usual_unit="s",
)
RATE = Dimension(
    "rate",
    _prefixed("0.125", "bit/s", "bits/s", "bit/sec", "bits/sec", "bps", "b/s")
    | _prefixed("1", "B/s", "Bps")
    | _spelt("125", "Kb/s", "Kbps")
    | _spelt("1000", "KB/s"),
    usual_unit="Mbit/s",
)
SIZE = Dimension("size", _prefixed("1", "B"), usual_unit="MB")
POWER = Dimension("power", _spelt("1", "W") | _spelt("1e-3", "mW"), usual_unit="W")

_WITH_UNIT = WithJsonSchema({"type": "string", "pattern": r"^\s*[-+.,0-9]+([eE][-+]?[0-9]+)?\s*[^0-9\s.,]"})

Seconds = Annotated[float, BeforeValidator(TIME.parse), PlainSerializer(TIME.format), _WITH_UNIT]
Duration = Annotated[Seconds, Field(ge=1e-6)]
BytesPerSecond = Annotated[float, BeforeValidator(RATE.parse), PlainSerializer(RATE.format), _WITH_UNIT]
Bytes = Annotated[float, BeforeValidator(SIZE.parse), PlainSerializer(SIZE.format), _WITH_UNIT]
Watts = Annotated[float, BeforeValidator(POWER.parse), PlainSerializer(POWER.format), _WITH_UNIT]


def parse_time_s(written: object, what: str, words: Collection[str] = ()) -> float:
    """A time of 0 or more. Messages call it `what`, and offer the `words` that may stand in its place."""
    try:
        time_s = TIME.parse(written)
    except InputError as error:
        raise InputError(f"{error} Or write {' or '.join(map(repr, words))}." if words else str(error)) from None
    if time_s < 0:
        raise InputError(f"{what} cannot be negative.")
    return time_s


def approximate_size(size_bytes: float) -> str:
    return f"{size_bytes / 1e9:.2f} GB" if size_bytes >= 1e9 else f"{size_bytes / 1e6:.3g} MB"
