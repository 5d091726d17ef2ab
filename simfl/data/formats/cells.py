"""One CSV file as columns of numbers and of words, a block of rows at a time."""

import math
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress, cycle, islice
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from simfl import limits
from simfl.data.dataset import as_texts
from simfl.data.formats.roles import Roles, label_columns, with_index_as_time
from simfl.errors import InputError
from simfl.reading.delimited import Row, Table, column_name, refuse_thousands, require_table
from simfl.reading.text import read_text
from simfl.scenario.data import Data

NO_VALUE = re.compile(r"|\?|nan|#?n/a|null|#[A-Z/0]+[!?]", re.IGNORECASE)
# These could be names, but are no numbers.
NO_NUMBER = re.compile(rf"{NO_VALUE.pattern}|<?na>?|n\.a\.|none|missing|\\N|\.|[-\u2013\u2014]+|[-+]?inf(inity)?", re.I)
_SWITCHES = {"true": 1.0, "false": 0.0}
_LARGEST = 1e38
_CELLS_PER_BLOCK, _LEAST_BLOCK_ROWS = 10_000, 50
_MOSTLY = 0.9
_END = "\0"  # Joins cells, since no text file holds it.
# A few cells are enough to tell which mark is the decimal one: a doubtful and a clear one with each.
_MARKS = {
    re.compile(rf"{_END}\s*[-+]?{pattern}\s*{_END}"): mark
    for mark in ".,"
    for doubtful in [rf"[1-9]\d{{0,2}}[{mark}]\d{{3}}"]
    for pattern in (doubtful, rf"(?!{doubtful}\s*{_END})\d*[{mark}]\d+")
}


@dataclass(frozen=True, eq=False)
class Cells:
    path: Path
    roles: Roles
    lines: NDArray[np.int64]
    """Where each row begins."""
    numbers: NDArray[np.float64]
    """A column for each feature and target, with NaN where a value is missing."""
    words: dict[str, NDArray[Any]]
    """The other columns that are used, as they are written."""

    def __getitem__(self, chosen: NDArray[Any]) -> Self:
        words = {name: cells[chosen] for name, cells in self.words.items()}
        return replace(self, lines=self.lines[chosen], numbers=self.numbers[chosen], words=words)

    def numbers_of(self, columns: list[str]) -> NDArray[np.float64]:
        places = {name: place for place, name in enumerate(self.roles.of_numbers)}
        return self.numbers.take([places[name] for name in columns], axis=1)

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {message}")


def read_cells(path: Path, data: Data, is_test: bool) -> Cells:
    hint = f" Name the column {'to predict' if data.is_regression else 'of classes'} as data.label."
    labels = label_columns(data)
    table = require_table(read_text(path, limits.DATA_FILE_BYTES), path, labels, hint)
    table = with_index_as_time(table, data)
    roles = Roles.of(table, data, is_test)
    lines: list[int] = []
    numbers = []
    words: dict[str, list[str]] = {name: [] for name in roles.of_words}
    marked: dict[re.Pattern[str], Row] = {}
    is_number = np.isin(table.names[: table.width], roles.of_numbers).tolist()
    for block in _blocks(table, roles):
        block.check_layout(labels[0])
        lines += block.lines
        numbers.append(block.numbers(is_number, marked, may_lack=data.missing is not None))
        if roles.time:
            block.note_marks(_END.join(["", *block.column(roles.time), ""]), 1, marked)
        for name, cells in words.items():
            cells += map(sys.intern, map(str.strip, block.column(name)))  # One copy of each name.
    if not lines:
        raise table.error("there are no rows below this header.")
    numeric = [*roles.of_numbers, *filter(None, [roles.time])]
    refuse_thousands(sorted(marked.values(), key=lambda row: row.line), numeric, table.delimiter)
    columns = {name: as_texts(cells) for name, cells in words.items()}
    return Cells(path=path, roles=roles, lines=np.array(lines), numbers=np.concatenate(numbers), words=columns)


@dataclass(frozen=True)
class _Block:
    table: Table
    roles: Roles
    lines: list[int]
    cells: list[str]
    """Row after row."""

    def row(self, index: int) -> Row:
        width = self.table.width
        return self.table.row(self.lines[index], self.cells[index * width : (index + 1) * width])

    def column(self, name: str) -> list[str]:
        return self.cells[self.table.names.index(name) :: self.table.width]

    def check_layout(self, label: str) -> None:
        names = self.table.names[: self.table.width]
        for place in (place for place, name in enumerate(names) if place and not name):
            for index, cell in enumerate(self.cells[place :: len(names)]):
                if cell.strip():
                    raise self.row(index).error("this row has a value in a column without a name. Name it.")
        labels = self.column(label)
        if like_header := {cell for cell in set(labels) if column_name(cell) == label}:
            for row in (self.row(index) for index, cell in enumerate(labels) if cell in like_header):
                if all(column_name(row.text(name)) == name for name in names[-3:] if name):
                    raise row.error("this row repeats the header. Remove it.")

    def note_marks(self, joined: str, cells_per_row: int, marked: dict[re.Pattern[str], Row]) -> None:
        """`marked` gains the first row that shows each use of a point or a comma."""
        for pattern, mark in _MARKS.items():
            if pattern not in marked and mark in joined and (match := pattern.search(joined)):
                marked[pattern] = self.row(joined.count(_END, 0, match.start()) // cells_per_row)

    def numbers(self, is_number: list[bool], marked: dict[re.Pattern[str], Row], may_lack: bool) -> NDArray[Any]:
        written = list(compress(self.cells, cycle(is_number)))
        joined, count = _END.join(["", *written, ""]), sum(is_number)
        self.note_marks(joined, count, marked)
        plain = joined.replace(",", ".").replace("\N{MINUS SIGN}", "-").replace("_", "?")  # To Python, 1_0 is ten.
        numbers = _numbers(written if plain == joined else plain.split(_END)[1:-1])
        faulty = np.flatnonzero(~(abs(numbers) < _LARGEST)).tolist()
        slips = {cell for cell in {written[at] for at in faulty} if not NO_NUMBER.fullmatch(cell.strip())}
        if slips or (faulty and not may_lack):
            index, place = divmod(next(at for at in faulty if not slips or written[at] in slips), count)
            raise self._no_number(index, self.roles.of_numbers[place], slips)
        numbers[faulty] = math.nan
        return numbers.reshape(len(self.lines), count)

    def _no_number(self, index: int, name: str, slips: set[str]) -> InputError:
        """`slips` are the cells that are neither numbers nor a sign of a missing value."""
        row, column = self.row(index), self.column(name)
        if not slips:
            return row.error(missing_cell(name, row.text(name), can_be_filled=name not in self.roles.targets))
        if abs(_number(row.text(name))) >= _LARGEST:
            return row.error("a number here is too large.")
        message = f"{name} is {row.text(name)!r}. Write a plain number, like 1250.5."
        if not any(map(str.isalpha, row.text(name))) and any(math.isfinite(_number(cell)) for cell in column):
            return row.error(f"{message} Leave out any unit, brackets and marks for thousands.")
        if sum(cell not in slips for cell in column) >= _MOSTLY * len(column):
            return row.error(f"{message} If the value is not known, leave the cell empty and set data.missing.")
        if name in self.roles.targets:
            return row.error(f"{message} Leave out any unit and marks for thousands. For classes, leave data.task out.")
        keys = "data.time, data.recording" if self.roles.is_long else "data.text"
        message += f" A column that is no number goes under data.categories, {keys} or data.ignore."
        if self.roles.is_long:
            message += " Join a date and a time of day in one column, and give each sensor a column of its own."
        return row.error(message)


def missing_cell(column: str, cell: str, can_be_filled: bool) -> str:
    fill = ", or to mean or median to fill such cells in" if can_be_filled else ""
    return (
        f"{column} is {f'{cell!r}, which is no value' if cell else 'empty'}. "
        f"Write one in, or set data.missing to drop to leave such rows out{fill}."
    )


def _blocks(table: Table, roles: Roles) -> Iterator[_Block]:
    """Cells take many times their numbers' memory, so only a few are held at once."""
    records = table.records(is_data=True)
    while True:
        lines, cells = [], []
        for line, record in islice(records, max(_LEAST_BLOCK_ROWS, _CELLS_PER_BLOCK // table.width)):
            lines.append(line)
            cells += record
        if not lines:
            return
        yield _Block(table, roles, lines, cells)


def _numbers(cells: list[str]) -> NDArray[np.float64]:
    """With NaN for whatever is no number."""
    try:
        return np.fromiter(map(float, cells), np.float64, len(cells))
    except ValueError:
        return np.fromiter(map(cache(_number), cells), np.float64, len(cells))


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return _SWITCHES.get(cell.strip().lower(), math.nan)
