"""Tables as people and spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from simfl.errors import InputError
from simfl.files import read_text

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 30


@dataclass(frozen=True, slots=True)
class Row:
    origin: str
    line: int
    cells: dict[str, str]
    """By column name in lower case, without the spaces around them."""

    def error(self, message: str) -> InputError:
        return InputError(f"{self.origin}, line {self.line}: {message}")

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


def read_table(
    source: Path | str, columns: Sequence[str], origin: str = "the table", optional: Sequence[str] = ()
) -> list[Row]:
    """The rows of a file, or of text that `origin` names. `columns` are required, in lower case."""
    text, origin = (read_text(source), str(source)) if isinstance(source, Path) else (source, origin)
    header = _find_header(text, columns)
    if header is None:
        raise InputError(f"{origin}, line 1: expected a header with the columns {', '.join(columns)}.")
    header_line, delimiter, names = header
    if twice := [column for column in columns if names.count(column) > 1]:
        raise InputError(f"{origin}, line {header_line}: the column {twice[0]} appears twice.")
    rows = []
    for line, cells in _records(text, header_line, delimiter, origin):
        row = Row(origin, line, dict(zip(names, cells, strict=False)))
        if any(cells[len(names) :]):
            raise row.error("this row has more cells than the header. Write numbers like 1250.5.")
        rows.append(row)
    refuse_thousands(rows, [*columns, *optional], delimiter)
    return rows


def has_columns(text: str, columns: Sequence[str]) -> bool:
    return _find_header(text, columns) is not None


def is_comment(text: str) -> bool:
    """Whether it starts with #, and is not a spreadsheet's error such as #N/A or #DIV/0!."""
    return text.startswith("#") and not re.match(r"#[A-Z][A-Z/0]+([!?]|\s|$)", text)


def _find_header(text: str, columns: Sequence[str]) -> tuple[int, str, list[str]] | None:
    for line, content in enumerate(text.split("\n", _LINES_ABOVE_HEADER)[:_LINES_ABOVE_HEADER], 1):
        if len(content) > csv.field_size_limit():
            continue
        for delimiter in _DELIMITERS:
            names = list(map(_name, next(csv.reader([content], delimiter=delimiter, skipinitialspace=True))))
            if set(columns) <= set(names):
                return line, delimiter, names
    return None


def _name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip(" \t\xa0\ufeff#").lower())


def _records(text: str, header_line: int, delimiter: str, origin: str) -> Iterator[tuple[int, list[str]]]:
    body = "".join(text.split("\n", header_line)[header_line:])
    reader = csv.reader(io.StringIO(body), delimiter=delimiter, skipinitialspace=True)
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any(cells) and not is_comment(cells[0]):
                yield header_line + reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{origin}, line {header_line + reader.line_num}: {error}.") from None


def refuse_thousands(rows: list[Row], columns: Sequence[str], delimiter: str) -> None:
    """Refuse a number such as 1,200 unless the table shows which mark is its decimal one."""
    marked = [
        (row, column, row.text(column))
        for row in rows
        for column in columns
        if re.fullmatch(r"[-+]?\d*[.,]\d+", row.text(column))
    ]
    unclear = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
    shown = {"," if "," in cell else "." for _, _, cell in marked if not unclear.fullmatch(cell)}
    decimal = shown or {"," if delimiter == ";" else "."}
    for row, column, cell in marked:
        if not any(mark in cell for mark in decimal):
            whole, fraction = re.split("[.,]", cell)
            raise row.error(f"{column} is {cell!r}. Write {whole}{fraction} or {cell.replace(',', '.')}0.")
