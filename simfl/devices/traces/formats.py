"""Trace files: simfl's own CSV, and the formats in which bandwidth is published, which are recognised by content."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import accumulate, pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

from simfl.devices.traces.fedscale import Behaviour, Capacity
from simfl.devices.traces.rates import Bursts, Trace
from simfl.errors import InputError
from simfl.files import ReadOnce
from simfl.reading.delimited import Row, Table, find_table, is_comment, refuse_thousands, require_table
from simfl.reading.text import parse_json, read_text
from simfl.scenario.document import Document
from simfl.scenario.fleet import Group

_BYTES_PER_KBIT = 125
_BYTES_PER_MBIT = 125_000
_PACKET_BYTES = 1500
_LINK_COLUMNS = ("time_s", "mbit_per_s")
_UCC_COLUMNS = ("timestamp", "dl_bitrate")
_CLOCK_STEP_S = 60  # A phone sets its clock back by a second or so. Far more means a second recording.
_UNKNOWN = (
    "this is no known bandwidth trace. Give a CSV file with the header time_s,mbit_per_s, "
    "or a Mahimahi, Ghent, Norway, Sabre, Pensieve, UCC or iperf3 --json file."
)


def read_bandwidth(path: Path) -> Trace:
    """In bytes per second."""
    text = read_text(path)
    if table := find_table(text, path, _LINK_COLUMNS):
        rows = _rows(table, _LINK_COLUMNS)
        return _held(rows, [row.amount("mbit_per_s") * _BYTES_PER_MBIT for row in rows])
    if table := find_table(text, path, _UCC_COLUMNS):
        return _ucc(_rows(table, _UCC_COLUMNS))
    return _parse_json(text, path) if text.lstrip().startswith(("[", "{")) else _parse_columns(text, path)


def read_speed(path: Path) -> Trace:
    rows = _read_rows(path, ("time_s", "speed"))
    return _held(rows, [row.amount("speed") for row in rows])


def read_availability(path: Path) -> Trace:
    rows = _read_rows(path, ("time_s", "online"))
    for row in rows:
        if row.number("online") not in (0, 1):
            raise row.error(f"online is {row.text('online')}. Write 1 or 0.")
    return _held(rows, [row.number("online") for row in rows])


def _read_rows(path: Path, columns: Sequence[str]) -> list[Row]:
    return _rows(require_table(read_text(path), path, columns), columns)


def _rows(table: Table, columns: Sequence[str]) -> list[Row]:
    if rows := table.rows(columns):
        return rows
    raise table.error("the trace is empty. Add rows below the header.")


def _held(rows: list[Row], values: list[float]) -> Trace:
    """Each value holds until the next row, and the last as long as the one before it."""
    times_s = [row.number("time_s") for row in rows]
    _require_order(rows, times_s)
    last_span_s = times_s[-1] - times_s[-2] if len(rows) > 1 else 1.0
    ends_s = [time_s - times_s[0] for time_s in times_s]
    return _usable(rows, zip([*ends_s[1:], ends_s[-1] + last_span_s], values, strict=True))


def _ucc(rows: list[Row]) -> Trace:
    """Rows of one second are averaged, wherever they stand, and hold until the next second that has any."""
    first, latest_s = _timestamp(rows[0]), 0.0
    seconds: dict[float, list[float]] = {}
    for row in rows:
        time_s = (_timestamp(row) - first).total_seconds()
        if (step_s := latest_s - time_s) > _CLOCK_STEP_S:
            raise row.error(f"this time is {step_s:g} s before one above it. Give each recording a file of its own.")
        latest_s = max(latest_s, time_s)
        seconds.setdefault(time_s, []).append(row.amount("dl_bitrate") * _BYTES_PER_KBIT)
    starts_s = sorted(seconds)
    ends_s = [time_s - starts_s[0] for time_s in [*starts_s[1:], latest_s + 1]]
    return _usable(rows, zip(ends_s, (fmean(seconds[time_s]) for time_s in starts_s), strict=True))


def _timestamp(row: Row) -> datetime:
    try:
        return datetime.strptime(row.text("timestamp"), "%Y.%m.%d_%H.%M.%S")
    except ValueError:
        raise row.error(f"{row.text('timestamp')!r} is not a time like 2020.01.31_23.59.00.") from None


def _parse_columns(text: str, path: Path) -> Trace:
    """The formats without a header, which differ in their number of columns."""
    formats = {
        1: (_mahimahi, ["the millisecond"]),
        2: (_pensieve, ["the time", "the rate"]),
        6: (_ghent, ["clock", "elapsed", "latitude", "longitude", "the byte count", "the interval"]),
    }
    split = enumerate(map(str.split, text.split("\n")), 1)
    lines = [(line, cells) for line, cells in split if cells and not is_comment(cells[0])]
    if not lines:
        raise InputError(f"{path}, line 1: the trace is empty.")
    first_line, first = lines[0]
    if len(first) not in formats or not re.fullmatch(r"[-+.\deE]+", first[0]):
        raise InputError(f"{path}, line {first_line}: {_UNKNOWN}")
    parse, names = formats[len(first)]
    for line, cells in lines:
        if len(cells) != len(names):
            raise InputError(f"{path}, line {line}: {len(cells)} columns, but line {first_line} has {len(names)}.")
    rows = [Row(path, line, dict(zip(names, cells, strict=True))) for line, cells in lines]
    refuse_thousands(rows, names, delimiter=" ")
    return parse(rows)


def _mahimahi(rows: list[Row]) -> Trace:
    """Each line lets one packet cross in the millisecond that ends there. 0 wraps round to the end."""
    times_ms = [row.amount("the millisecond") for row in rows]
    for row in rows:
        if not row.text("the millisecond").isdecimal():
            raise row.error("a Mahimahi trace holds whole milliseconds. For rates, use time_s,mbit_per_s.")
    _require_order(rows, times_ms, may_repeat=True)
    steps = []
    for end_ms, packets in sorted(Counter(time_ms or times_ms[-1] for time_ms in times_ms).items()):
        steps += [((end_ms - 1) / 1000, 0.0), (end_ms / 1000, packets * _PACKET_BYTES * 1000.0)]
    trace = _usable(rows, steps)
    return Bursts(zip(trace.edges_s[1:], trace.values, strict=True))


def _pensieve(rows: list[Row]) -> Trace:
    """A rate belongs to the interval that ends at its row."""
    times_s = [row.number("the time") for row in rows]
    _require_order(rows, times_s, may_repeat=True)
    ends_s = [time_s - times_s[0] for time_s in times_s] if len(rows) > 1 else [1.0]
    return _usable(rows, zip(ends_s, [row.amount("the rate") * _BYTES_PER_MBIT for row in rows], strict=True))


def _ghent(rows: list[Row]) -> Trace:
    return _intervals(rows, [(row.amount("the interval") / 1000, row.amount("the byte count")) for row in rows])


def _intervals(rows: list[Row], intervals: list[tuple[float, float]]) -> Trace:
    """From (seconds, bytes) pairs that follow one another."""
    ends_s = accumulate(span_s for span_s, _ in intervals)
    return _usable(rows, zip(ends_s, (span_s and size / span_s for span_s, size in intervals), strict=True))


def _parse_json(text: str, path: Path) -> Trace:
    content = parse_json(text, str(path))
    if isinstance(content, list):
        return _sabre(_json_rows(content, _lines_of(r"\{", text), path))
    if not isinstance(content.get("intervals"), list):
        raise InputError(f"{path}, line 1: {_UNKNOWN}")
    if not content["intervals"] and "error" in content:
        raise InputError(f"{path}, line 1: the trace is empty, because iperf3 failed: {content['error']}.")
    sums = [interval.get("sum") if isinstance(interval, dict) else None for interval in content["intervals"]]
    return _iperf3(_json_rows(sums, _lines_of(r'"sum"\s*:', text), path))


def _sabre(rows: list[Row]) -> Trace:
    ends_s = (end_ms / 1000 for end_ms in accumulate(row.amount("duration_ms") for row in rows))
    return _usable(rows, zip(ends_s, (row.amount("bandwidth_kbps") * _BYTES_PER_KBIT for row in rows), strict=True))


def _iperf3(rows: list[Row]) -> Trace:
    kept = [row for row in rows if row.text("omitted") != "True"]
    return _intervals(rows, [(row.amount("seconds"), row.amount("bytes")) for row in kept])


def _json_rows(entries: list[Any], lines: Iterator[int], path: Path) -> list[Row]:
    if not entries:
        raise InputError(f"{path}, line 1: the trace is empty.")
    rows, line = [], 1
    for index, entry in enumerate(entries):
        if not isinstance(entry, dict):
            raise InputError(f"{path}, line {line}: entry {index + 1} is not an interval of Sabre or iperf3.")
        line = next(lines, line)
        rows.append(Row(path, line, {key: str(value) for key, value in entry.items()}))
    return rows


def _lines_of(pattern: str, text: str) -> Iterator[int]:
    """The line of each match. The json module keeps no positions."""
    for line, content in enumerate(text.split("\n"), 1):
        for _ in re.finditer(pattern, content):
            yield line


def _require_order(rows: Sequence[Row], times: Sequence[float], may_repeat: bool = False) -> None:
    for (above, row), (earlier, later) in zip(pairwise(rows), pairwise(times), strict=True):
        if later < earlier or (later == earlier and not may_repeat):
            fault = "is before" if later < earlier else "repeats"
            raise row.error(f"this time {fault} that of line {above.line}. Times must increase.")


def _usable(rows: Sequence[Row], steps: Iterable[tuple[float, float]]) -> Trace:
    """The trace of these steps, unless nothing could ever finish on it."""
    trace = Trace(steps)
    if not trace.values:
        raise rows[0].error("the trace covers no time.")
    if not math.isfinite(trace.total):
        raise rows[0].error("the trace's numbers are too large.")
    if not trace.total:
        raise rows[0].error("the trace is zero from here to its end, so no job could ever finish.")
    return trace


class TraceLibrary:
    """Reads each file once, so that all clients share it and a later edit cannot slip into a run."""

    def __init__(self) -> None:
        self.bandwidth = ReadOnce(read_bandwidth)
        self.speed = ReadOnce(read_speed)
        self.availability = ReadOnce(read_availability)
        self.capacities = ReadOnce(Capacity.read_all)
        self.behaviours = ReadOnce(Behaviour.read_all)

    def load(self, group: Group, document: Document, *keys: str) -> None:
        """Read all that a group names. `keys` lead to it in `document`."""
        up, down, speed, availability = group.link.up, group.link.down, group.speed, group.availability
        named: list[tuple[str, Callable[[Path], object], Path | None]] = [
            ("device.fedscale", self.capacities, group.device.fedscale),
            ("link.up.trace", self.bandwidth, up.trace if up else None),
            ("link.down.trace", self.bandwidth, down.trace if down else None),
            ("speed.trace", self.speed, speed.trace if speed else None),
            ("availability.trace", self.availability, availability.trace if availability else None),
            ("availability.fedscale", self.behaviours, availability.fedscale if availability else None),
        ]
        for key, read, path in named:
            if path:
                with document.blame(*keys, *key.split(".")):
                    read(path)
