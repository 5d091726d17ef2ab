"""Tables of delimited text, as people and spreadsheets save them."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from simfl.errors import InputError

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 30
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@dataclass(frozen=True, slots=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]
    """By column name in lower case, without the spaces around them."""

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {message}")

    def text(self, column: str) -> str:
        """The cell, which is empty if the table has no such column."""
        return self.cells.get(column, "")

    def number(self, column: str) -> float:
        """The cell as a finite number, with a decimal point or a decimal comma."""
        written = self.text(column)
        if not written:
            raise self.error(f"{column} is empty. Give a number, or remove the row.")
        try:
            value = float(written.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            value = math.nan
        if not math.isfinite(value) or "_" in written:
            raise self.error(f"{column} is {written!r}. Write a plain number, like 1250.5.")
        return value

    def amount(self, column: str) -> float:
        """The cell as a number that is not negative."""
        if (value := self.number(column)) < 0:
            raise self.error(f"{column} is {self.text(column)}, but cannot be negative.")
        return value


@dataclass(frozen=True)
class Table:
    text: str
    path: Path
    header_line: int
    delimiter: str
    names: list[str]

    @cached_property
    def width(self) -> int:
        """The number of columns, up to the last that has a name."""
        return max(place + 1 for place, name in enumerate(self.names) if name)

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}, line {self.header_line}: {message}")

    def require_distinct(self, columns: Sequence[str]) -> None:
        counts = Counter(self.names)
        if twice := [column for column in columns if counts[column] > 1]:
            raise self.error(f"the column {twice[0]} appears twice. Rename one: case does not tell columns apart.")

    def row(self, line: int, cells: Iterable[str]) -> Row:
        return Row(self.path, line, dict(zip(self.names, map(str.strip, cells), strict=False)))

    def rows(self, columns: Sequence[str]) -> list[Row]:
        """All rows, once it is clear how to read `columns`, of which some may be absent."""
        self.require_distinct(columns)
        rows = [self.row(line, cells) for line, cells in self.records()]
        refuse_thousands(rows, columns, self.delimiter)
        return rows

    def records(self, is_data: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Each row's line and cells. In data any cell may be text, so a row may begin with #, and must be whole.

        pandas would pad a short row, and would let a stray quote swallow the rows below it.
        """
        body = "".join(self.text.split("\n", self.header_line)[self.header_line :])
        quoting: Any = csv.QUOTE_NONE if is_data and self._never_quotes(body) else csv.QUOTE_MINIMAL
        reader = csv.reader(
            io.StringIO(body), delimiter=self.delimiter, quoting=quoting, skipinitialspace=True, strict=is_data
        )
        width = self.width if is_data else len(self.names)
        line = first_line = self.header_line + 1
        try:
            for cells in reader:
                first = cells[0].strip() if cells else ""
                if (first and first[0] != "#") or not _is_skipped(first, cells[1:], is_data):
                    yield line, cells if len(cells) == width else self._trimmed(line, cells, width, is_data)
                line = first_line + reader.line_num
        except csv.Error as error:
            raise InputError(f"{self.path}, line {line}: {error}. Is a quote left open?") from None

    def _trimmed(self, line: int, cells: list[str], width: int, is_data: bool) -> list[str]:
        if "".join(cells[width:]).strip():
            fault = "this row has more cells than the header. Quote text, and write numbers like 1250.5."
        elif is_data and len(cells) < width:
            fault = "this row has fewer cells than the header."
        else:
            return cells[:width]
        raise self.row(line, cells).error(fault)

    def _never_quotes(self, body: str) -> bool:
        """Many files with tabs have a row to a line, and quotation marks that are only part of a text."""
        if self.delimiter != "\t" or '"' not in body:
            return False
        lines = [line for line in body.split("\n") if line.strip()]
        if any(line.count("\t") != len(self.names) - 1 for line in lines):
            return False
        try:
            return sum(1 for _ in csv.reader(lines, delimiter="\t", skipinitialspace=True, strict=True)) < len(lines)
        except csv.Error:
            return True


def find_table(text: str, path: Path, columns: Sequence[str]) -> Table | None:
    """The table under the first line that names all of `columns`, which are in lower case.

    Its delimiter is the one that sets those names apart. `csv.Sniffer` would guess, and is misled by titles and names.
    """
    for line, content in enumerate(text.split("\n", _LINES_ABOVE_HEADER)[:_LINES_ABOVE_HEADER], 1):
        if len(content) > csv.field_size_limit():
            continue
        for delimiter in _DELIMITERS:
            names = list(map(column_name, next(csv.reader([content], delimiter=delimiter, skipinitialspace=True))))
            if set(columns) <= set(names) and len(names) > 1:
                return Table(text=text, path=path, header_line=line, delimiter=delimiter, names=names)
    return None


def require_table(text: str, path: Path, columns: Sequence[str], hint: str = "") -> Table:
    if table := find_table(text, path, columns):
        return table
    raise InputError(f"{path}, line 1: expected a header with the columns {', '.join(columns)}.{hint}")


def is_comment(text: str) -> bool:
    """Whether it starts with #, and is not a spreadsheet's error such as #N/A or #DIV/0!."""
    return text.startswith("#") and not re.match(r"#[A-Z][A-Z/0]+([!?]|\s|$)", text)


def _is_skipped(first: str, others: list[str], is_data: bool) -> bool:
    """Whether a row of these cells is blank, or a comment."""
    is_alone = not "".join(others).strip()
    return (is_alone and not first) or (is_comment(first) and (is_alone or not is_data))


def column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip(" \t\xa0\ufeff#").lower())


def spreadsheet(cell: object) -> object:
    """An apostrophe goes before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def refuse_thousands(rows: list[Row], columns: Sequence[str], delimiter: str) -> None:
    """Refuse a number such as 1,200 unless the table shows which mark is its decimal one."""
    marked = [
        (row, column, cell)
        for row in rows
        for column in columns
        if not (cell := row.text(column)).isdecimal() and re.fullmatch(r"[-+]?\d*[.,]\d+", cell)
    ]
    unclear = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
    shown = {"," if "," in cell else "." for _, _, cell in marked if not unclear.fullmatch(cell)}
    decimal = shown or (set() if delimiter == ";" else {"."})
    for row, column, cell in marked:
        is_doubtful = len(decimal) > 1 and "," in cell and unclear.fullmatch(cell)
        if is_doubtful or not any(mark in cell for mark in decimal):
            whole, fraction = re.split("[.,]", cell)
            raise row.error(f"{column} is {cell!r}. Write {whole}{fraction} or {cell.replace(',', '.')}0.")
