"""A log of real jobs: one row for each, with its client and the times of its phases."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from statistics import median
from typing import Literal, NamedTuple

from simfl.errors import InputError, unknown_name
from simfl.reading.delimited import Row, require_table
from simfl.reading.text import read_text
from simfl.scenario.schema import Scenario
from simfl.scenario.settings import find_key

Phase = Literal["download", "train", "upload"]
PHASES: tuple[Phase, ...] = ("download", "train", "upload")

_COLUMNS = ("client", "train_s")
_OPTIONAL_COLUMNS = ("download_s", "upload_s")
_SLOW_FIRST_JOB = 1.2
_LONGEST_S = 1e8  # Three years. A time since 1970 is larger.


class Target(NamedTuple):
    """One phase of the jobs of one group, which is given by its place in the fleet."""

    group: int
    phase: Phase


@dataclass(frozen=True)
class JobLog:
    times_s: dict[Target, dict[int | None, list[float]]] = field(default_factory=dict)
    """By client, in the log's order. None stands for the rows that name only the group."""
    notes: list[str] = field(default_factory=list)


def read_log(path: Path, scenario: Scenario) -> JobLog:
    hint = " Times are in seconds, and download_s and upload_s may be added."
    table = require_table(read_text(path), path, _COLUMNS, hint)
    log, ends = JobLog(), list(accumulate(group.count for group in scenario.fleet))
    for row in table.rows(_COLUMNS + _OPTIONAL_COLUMNS):
        group, client = _client(row, scenario, ends)
        if "train_s" not in row.cells:
            raise row.error("this row ends before train_s. Keep the commas of the times that are not known.")
        for phase in PHASES:
            if row.text(f"{phase}_s"):
                log.times_s.setdefault(Target(group, phase), {}).setdefault(client, []).append(_time_s(row, phase))
    if not log.times_s:
        raise table.error("there is no job with a time under this header.")
    for phase in PHASES:
        alike = [name for name in table.names if re.match(rf"{phase.removesuffix('load')}(load)?(_|$)", name)]
        if alike and f"{phase}_s" not in table.names:
            log.notes.append(f"The column {alike[0]} is ignored. If it is a time, give it in seconds, as {phase}_s.")
    _drop_warm_up(log, scenario)
    return log


def _client(row: Row, scenario: Scenario, group_ends: list[int]) -> tuple[int, int | None]:
    """Its group's place in the fleet, and its number if the row gives that."""
    written, names, count = row.text("client"), scenario.group_names, group_ends[-1]
    if (name := find_key(written, names)) in names:
        return names.index(name), None
    wanted = f"Give a number from 0 to {count - 1}, in the order of the fleet, or a group's name"
    if not written:
        raise row.error(f"client is empty. {wanted}.")
    try:
        number = row.number("client")
    except InputError:
        raise row.error(f"client is {written!r}. {wanted}: {unknown_name('group', written, names)}") from None
    if not (number.is_integer() and 0 <= number < count):
        raise row.error(f"the scenario has no client {written}. {wanted}.")
    return bisect_right(group_ends, number), int(number)


def _time_s(row: Row, phase: Phase) -> float:
    time_s, written = row.number(column := f"{phase}_s"), row.text(column)
    if time_s < 0:
        cause = "" if phase == "train" else " Do the clocks of the client and the server agree?"
        raise row.error(f"{column} is {written}, and a time cannot be negative.{cause}")
    if phase == "train" and time_s < 1e-6:
        raise row.error(f"{column} is {written}, but training takes time. Leave the cell empty if it is not known.")
    if time_s > _LONGEST_S:
        raise row.error(f"{column} is {written}, which is years. Give how long the phase took, in seconds.")
    return time_s


def _drop_warm_up(log: JobLog, scenario: Scenario) -> None:
    """A first job also loads code and fills caches, and a median of two or three jobs would feel that."""
    for (group, phase), clients in log.times_s.items():
        repeated = [times_s for client, times_s in clients.items() if client is not None and len(times_s) > 1]
        if phase == "train" and repeated:
            factor = median(first_s / median(later_s) for first_s, *later_s in repeated)
            if factor > _SLOW_FIRST_JOB:
                for times_s in repeated:
                    del times_s[0]
                log.notes.append(
                    f"In {scenario.group_names[group]}, a client's first job trains {factor:.1f} times as long as its "
                    "later ones, so it is left out."
                )
