"""A table's column of times: numbers in any one unit, or dates, in ISO 8601 or in a given format."""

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


def read_times(cells: Cells, column: str, time_format: str | None) -> Times:
    written = cells.words[column].tolist()
    distinct = list(dict.fromkeys(written))
    # As numbers, 20240131 and 20240201 would be 70 days apart.
    are_dates = bool(time_format) or not _NUMBER.fullmatch(written[0]) or all(map(_COMPACT_DATE.fullmatch, distinct))
    first_has_zone, values = None, {}
    for cell in distinct:
        try:
            if are_dates:
                moment = _formatted(cell, time_format) if time_format else _date(cell)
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
        raise ValueError("The first time is a number, so write a plain number like 1250.5, with no mark for thousands.")
    return value


def _date(cell: str) -> datetime:
    plain = re.sub(r"\s*UTC$", "Z", " ".join(cell.upper().split())).replace("/", "-")
    try:
        return datetime.fromisoformat(plain + "-01" if re.fullmatch(r"\d{4}-\d\d", plain) else plain)
    except ValueError:
        raise ValueError(_advice(cell)) from None


def _formatted(cell: str, time_format: str) -> datetime:
    try:
        return datetime.strptime(cell, time_format)
    except (ValueError, re.error):  # The latter is for a code that is given twice.
        raise ValueError(f"That does not fit data.time_format, {time_format!r}. Correct one of them.") from None


def _advice(cell: str) -> str:
    if match := re.match(r"\d\d?([-./])\d\d?\1(\d{4}|\d\d)", cell):
        date = match[1].join(["%d", "%m", "%Y" if len(match[2]) == 4 else "%y"])
        example = date + ["", " %H:%M", " %H:%M:%S"][min(2, cell.count(":"))]
        return f"The day and the month could be mixed up. Set data.time_format, such as to {example!r} for day first."
    if re.match(r"\d\d?:\d\d", cell):
        return (
            "A time of day needs its date, like 2024-03-01 14:30:00. Or, to take the rows in the file's order, "
            "list the column under data.ignore and leave data.time out."
        )
    return "Write a plain number, or a time like 2024-03-01 14:30:00. For other dates, set data.time_format."
