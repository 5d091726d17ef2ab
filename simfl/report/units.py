"""One unit for a whole axis or column."""

import math
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Unit:
    name: str
    size: float
    """In the unit of the result files."""
    used_from: float


TIME = [Unit("ms", 1e-3, 0), Unit("s", 1, 1), Unit("min", 60, 1200), Unit("h", 3600, 36_000)]
SIZE = [Unit(f"{prefix}B", 1000**power, 2 * 1000**power) for power, prefix in enumerate(["", "k", "M", "G", "T"])]
ENERGY = [Unit(f"{prefix}J", 1000**power, 2 * 1000**power) for power, prefix in enumerate(["", "k", "M", "G"])]


def amount(value: float, units: list[Unit]) -> str:
    """One value with its unit, to three digits or as a whole number."""
    unit = unit_for([abs(value)], units)
    unit = units[min(units.index(unit) + 1, len(units) - 1)] if abs(value) >= 1000 * unit.size else unit
    return f"{value / unit.size:{'.0f' if abs(value) >= 100 * unit.size else '.3g'}} {unit.name}"


def unit_for(values: Iterable[float], units: list[Unit]) -> Unit:
    largest = max(filter(math.isfinite, values), default=0) or 1
    return next((unit for unit in reversed(units) if largest >= unit.used_from), units[0])
