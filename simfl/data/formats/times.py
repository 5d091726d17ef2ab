"""A table's column of times: numbers in any one unit, or ISO 8601 dates."""

import math
import re
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfl.data.formats.cells import Cells
from simfl.scenario.settings import NUMBER

_NUMBER = re.compile(NUMBER.replace("[-+]", "[-+\N{MINUS SIGN}]", 1))
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")


class Times(NamedTuple):
    values: NDArray[np.float64]
    are_dates: bool
    """Then the values are seconds."""


def read_times(cells: Cells, column: str) -> Times:
    written = cells.words[column].tolist()
    distinct = list(dict.fromkeys(written))
    # As numbers, 20240131 and 20240201 would be 70 days apart.
    are_dates = not _NUMBER.fullmatch(written[0]) or all(map(_COMPACT_DATE.fullmatch, distinct))
    first_has_zone, values = None, {}
    for cell in distinct:
        try:
            if are_dates:
                moment = _date(cell)
                first_has_zone = bool(moment.tzinfo) if first_has_zone is None else first_has_zone
                if bool(moment.tzinfo) != first_has_zone:
                    raise ValueError(f"Line {cells.lines[0]} has {written[0]!r}. Give all times a zone, or none.")
                values[cell] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
            else:
                values[cell] = _number(cell)
        except ValueError as error:
            raise cells.error(written.index(cell), f"{column} is {cell!r}. {error}") from None
    return Times(np.fromiter(map(values.__getitem__, written), np.float64, len(written)), are_dates)


def _number(cell: str) -> float:
    value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")) if _NUMBER.fullmatch(cell) else math.nan
    if not math.isfinite(value):
        raise ValueError("The first time is a number, so write a plain number here too, like 1250.5.")
    return value


def _date(cell: str) -> datetime:
    plain = re.sub(r"\s*UTC$", "Z", " ".join(cell.upper().split())).replace("/", "-")
    try:
        return datetime.fromisoformat(plain + "-01" if re.fullmatch(r"\d{4}-\d\d", plain) else plain)
    except ValueError:
        raise ValueError(f"{_fault(cell)} Write a time like 2024-03-01 14:30:00, or as a plain number.") from None


def _fault(cell: str) -> str:
    if re.match(r"\d\d?[-./]\d\d?[-./]\d\d", cell):
        return "Where the year is not first, the day and the month could be mixed up."
    if re.match(r"\d\d?:\d\d", cell):
        return "A time of day needs its date."
    return "That is no date in ISO 8601."
