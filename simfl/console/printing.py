"""What the terminal shows: numbers, tables and summaries."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from simfl.report.answer import answer
from simfl.report.cells import MISSING, Sheet
from simfl.report.sheets import summary_sheets, trust_sheet
from simfl.report.view import View
from simfl.results.reading import Results

_PIPE_WIDTH = 200
_LINE_WIDTH = 110


def duration(seconds: float) -> str:
    if math.isnan(seconds):
        return "-"
    if abs(seconds) < 1:
        return f"{seconds * 1000:.3g} ms"
    if seconds < 600:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 3 * 3600 else f"{seconds / 3600:.1f} h"


def print_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(
        title=Text(title), title_justify="left", box=box.SIMPLE_HEAD, min_width=len(title), collapse_padding=True
    )
    for header in headers:
        table.add_column(Text(header), overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))  # Text, so that a label is never read as markup.
    _console().print(table)


def print_results(results: Results) -> None:
    for sheet in summary_sheets(view := View(results)):
        if sheet.is_worth_printing:
            _print_sheet(sheet)
            print(*sheet.notes, *sheet.warnings, sep="\n", end="\n\n")
    if (trust := trust_sheet(results)).rows:
        _print_sheet(trust)
        print(*trust.notes, sep="\n", end="\n\n")
    is_seen = (console := _console()).is_terminal  # A log keeps whole lines, in which one can search.
    for paragraph in ["The answer", *answer(view)]:  # Last, since that is what a terminal leaves in sight.
        print(textwrap.fill(paragraph, min(console.width, _LINE_WIDTH)) if is_seen else paragraph, end="\n\n")


def _print_sheet(sheet: Sheet) -> None:
    """A sheet that is too wide comes in parts, each with the key columns, rather than with split words."""
    keys = sheet.key_count
    for number, columns in enumerate(_parts(sheet, keys)):
        rows = [row for row in sheet.rows if number == 0 or any(row[column] != MISSING for column in columns)]
        shown = [*range(keys), *columns]
        headers = [sheet.headers[column].replace(" ", "\n", 1) for column in shown]
        print_table("" if number else sheet.title, headers, ([row[column] for column in shown] for row in rows))


def _parts(sheet: Sheet, keys: int) -> Iterator[list[int]]:
    columns = zip(sheet.headers, *sheet.rows, strict=True)
    widths = [2 + max(map(cell_len, [*header.split(" ", 1), *cells])) for header, *cells in columns]
    room = _console().width - 2 - sum(widths[:keys])
    part: list[int] = []
    for column in range(keys, len(widths)):
        if part and sum(widths[each] for each in [*part, column]) > room:
            yield part
            part = []
        part.append(column)
    yield part


def _console() -> Console:
    console = Console()
    return console if console.is_terminal else Console(width=_PIPE_WIDTH)
