"""Traces in CSV: our own format, and the UCC 4G and 5G logs."""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from simfl.devices.traces.rates import Trace
from simfl.errors import InputError
from simfl.files import read_text
from simfl.scenario.table import Row, read_table

BYTES_PER_KBIT = 125
BYTES_PER_MBIT = 125_000
LINK_COLUMNS = ("time_s", "mbit_per_s")
UCC_COLUMNS = ("timestamp", "dl_bitrate")
_CLOCK_STEP_S = 60  # A phone sets its clock back by a second or so. Far more means a second recording.


def read_speed(path: Path) -> Trace:
    rows = _rows(read_text(path), path, ("time_s", "speed"))
    return _held(rows, [amount(row, "speed") for row in rows])


def read_availability(path: Path) -> Trace:
    rows = _rows(read_text(path), path, ("time_s", "online"))
    for row in rows:
        if row.number("online") not in (0, 1):
            raise row.error(f"online is {row.text('online')}. Write 1 or 0.")
    return _held(rows, [row.number("online") for row in rows])


def parse_link_csv(text: str, path: Path) -> Trace:
    rows = _rows(text, path, LINK_COLUMNS)
    return _held(rows, [amount(row, "mbit_per_s") * BYTES_PER_MBIT for row in rows])


def parse_ucc(text: str, path: Path) -> Trace:
    """Rows of one second are averaged, wherever they stand, and hold until the next second that has any."""
    rows = _rows(text, path, UCC_COLUMNS)
    first, latest_s = _timestamp(rows[0]), 0.0
    seconds: dict[float, list[float]] = {}
    for row in rows:
        time_s = (_timestamp(row) - first).total_seconds()
        if (step_s := latest_s - time_s) > _CLOCK_STEP_S:
            raise row.error(f"this time is {step_s:g} s before one above it. Give each recording a file of its own.")
        latest_s = max(latest_s, time_s)
        seconds.setdefault(time_s, []).append(amount(row, "dl_bitrate") * BYTES_PER_KBIT)
    starts_s = sorted(seconds)
    ends_s = [time_s - starts_s[0] for time_s in [*starts_s[1:], latest_s + 1]]
    return usable(rows, zip(ends_s, (fmean(seconds[time_s]) for time_s in starts_s), strict=True))


def amount(row: Row, column: str) -> float:
    value = row.number(column)
    if value < 0:
        raise row.error(f"{column} is {row.text(column)}, but cannot be negative.")
    return value


def require_order(rows: Sequence[Row], times: Sequence[float], may_repeat: bool = False) -> None:
    for (above, row), (earlier, later) in zip(pairwise(rows), pairwise(times), strict=True):
        if later < earlier or (later == earlier and not may_repeat):
            fault = "is before" if later < earlier else "repeats"
            raise row.error(f"this time {fault} that of line {above.line}. Times must increase.")


def usable(rows: Sequence[Row], steps: Iterable[tuple[float, float]]) -> Trace:
    """The trace of these steps, unless nothing could ever finish on it."""
    trace = Trace(steps)
    if not trace.values:
        raise rows[0].error("the trace covers no time.")
    if not math.isfinite(trace.total):
        raise rows[0].error("the trace's numbers are too large.")
    if not trace.total:
        raise rows[0].error("the trace is zero from here to its end, so no job could ever finish.")
    return trace


def _rows(text: str, path: Path, columns: Sequence[str]) -> list[Row]:
    if rows := read_table(text, columns, str(path)):
        return rows
    last_line = text.rstrip().count("\n") + 1
    raise InputError(f"{path}, line {last_line}: the trace is empty. Add rows below the header.")


def _held(rows: list[Row], values: list[float]) -> Trace:
    """Each value holds until the next row, and the last as long as the one before it."""
    times_s = [row.number("time_s") for row in rows]
    require_order(rows, times_s)
    last_span_s = times_s[-1] - times_s[-2] if len(rows) > 1 else 1.0
    ends_s = [time_s - times_s[0] for time_s in times_s]
    return usable(rows, zip([*ends_s[1:], ends_s[-1] + last_span_s], values, strict=True))


def _timestamp(row: Row) -> datetime:
    try:
        return datetime.strptime(row.text("timestamp"), "%Y.%m.%d_%H.%M.%S")
    except ValueError:
        raise row.error(f"{row.text('timestamp')!r} is not a time like 2020.01.31_23.59.00.") from None
