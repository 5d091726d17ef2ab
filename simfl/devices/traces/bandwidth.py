"""Bandwidth traces in bytes per second, with the format recognised by content."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from simfl.devices.traces.rates import Bursts, Trace
from simfl.devices.traces.tables import (
    BYTES_PER_KBIT,
    BYTES_PER_MBIT,
    LINK_COLUMNS,
    UCC_COLUMNS,
    amount,
    parse_link_csv,
    parse_ucc,
    require_order,
    usable,
)
from simfl.errors import InputError
from simfl.files import read_text
from simfl.scenario.table import Row, has_columns, is_comment, refuse_thousands

_PACKET_BYTES = 1500
_UNKNOWN = (
    "this is no known bandwidth trace. Give a CSV file with the header time_s,mbit_per_s, "
    "or a Mahimahi, Ghent, Norway, Sabre, Pensieve, UCC or iperf3 --json file."
)


def read_bandwidth(path: Path) -> Trace:
    text = read_text(path)
    if has_columns(text, LINK_COLUMNS):
        return parse_link_csv(text, path)
    if has_columns(text, UCC_COLUMNS):
        return parse_ucc(text, path)
    if text.lstrip().startswith(("[", "{")):
        return _parse_json(text, path)
    return _parse_columns(text, path)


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
    rows = [Row(str(path), line, dict(zip(names, cells, strict=True))) for line, cells in lines]
    refuse_thousands(rows, names, delimiter=" ")
    return parse(rows)


def _mahimahi(rows: list[Row]) -> Trace:
    """Each line lets one packet cross in the millisecond that ends there. 0 wraps round to the end."""
    times_ms = [amount(row, "the millisecond") for row in rows]
    for row in rows:
        if not row.text("the millisecond").isdecimal():
            raise row.error("a Mahimahi trace holds whole milliseconds. For rates, use time_s,mbit_per_s.")
    require_order(rows, times_ms, may_repeat=True)
    steps = []
    for end_ms, packets in sorted(Counter(time_ms or times_ms[-1] for time_ms in times_ms).items()):
        steps += [((end_ms - 1) / 1000, 0.0), (end_ms / 1000, packets * _PACKET_BYTES * 1000.0)]
    trace = usable(rows, steps)
    return Bursts(zip(trace.edges_s[1:], trace.values, strict=True))


def _pensieve(rows: list[Row]) -> Trace:
    """A rate belongs to the interval that ends at its row."""
    times_s = [row.number("the time") for row in rows]
    require_order(rows, times_s, may_repeat=True)
    ends_s = [time_s - times_s[0] for time_s in times_s] if len(rows) > 1 else [1.0]
    return usable(rows, zip(ends_s, [amount(row, "the rate") * BYTES_PER_MBIT for row in rows], strict=True))


def _ghent(rows: list[Row]) -> Trace:
    return _intervals(rows, [(amount(row, "the interval") / 1000, amount(row, "the byte count")) for row in rows])


def _intervals(rows: list[Row], intervals: list[tuple[float, float]]) -> Trace:
    """From (seconds, bytes) pairs that follow one another."""
    ends_s = accumulate(span_s for span_s, _ in intervals)
    return usable(rows, zip(ends_s, (span_s and size / span_s for span_s, size in intervals), strict=True))


def _parse_json(text: str, path: Path) -> Trace:
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this is not valid JSON: {error.msg}.") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path}, line 1: {_UNKNOWN}") from None
    if isinstance(content, list):
        return _sabre(_json_rows(content, _lines_of(r"\{", text), path))
    if not isinstance(content.get("intervals"), list):
        raise InputError(f"{path}, line 1: {_UNKNOWN}")
    if not content["intervals"] and "error" in content:
        raise InputError(f"{path}, line 1: the trace is empty, because iperf3 failed: {content['error']}.")
    sums = [interval.get("sum") if isinstance(interval, dict) else None for interval in content["intervals"]]
    return _iperf3(_json_rows(sums, _lines_of(r'"sum"\s*:', text), path))


def _sabre(rows: list[Row]) -> Trace:
    ends_s = (end_ms / 1000 for end_ms in accumulate(amount(row, "duration_ms") for row in rows))
    return usable(rows, zip(ends_s, (amount(row, "bandwidth_kbps") * BYTES_PER_KBIT for row in rows), strict=True))


def _iperf3(rows: list[Row]) -> Trace:
    kept = [row for row in rows if row.text("omitted") != "True"]
    return _intervals(rows, [(amount(row, "seconds"), amount(row, "bytes")) for row in kept])


def _json_rows(entries: list[Any], lines: Iterator[int], path: Path) -> list[Row]:
    if not entries:
        raise InputError(f"{path}, line 1: the trace is empty.")
    rows, line = [], 1
    for index, entry in enumerate(entries):
        if not isinstance(entry, dict):
            raise InputError(f"{path}, line {line}: entry {index + 1} is not an interval of Sabre or iperf3.")
        line = next(lines, line)
        rows.append(Row(str(path), line, {key: str(value) for key, value in entry.items()}))
    return rows


def _lines_of(pattern: str, text: str) -> Iterator[int]:
    """The line of each match. The json module keeps no positions."""
    for line, content in enumerate(text.split("\n"), 1):
        for _ in re.finditer(pattern, content):
            yield line
