"""Numbers, tables and summaries, as the terminal shows them."""

import math
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from simfl.report.sheets import MISSING, Sheet, summary_sheets, trust_sheet
from simfl.results.reading import Results

_PIPE_WIDTH = 200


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
    *main, staleness = summary_sheets(results)
    has_waste = (results.runs[["wasted_update_share", "wasted_time_share", "offline_time_share"]] > 0).any(axis=None)
    for sheet in [*main, staleness] if results.is_plan or has_waste else main:
        _print_sheet(sheet, len(results.setting_keys))
        print(*sheet.notes, *sheet.warnings, sep="\n", end="\n\n")
    if (trust := trust_sheet(results)).rows:
        _print_sheet(trust, 1)
        print(*trust.notes, sep="\n")


def _print_sheet(sheet: Sheet, keys: int) -> None:
    """A sheet that is too wide comes in parts, each with the first `keys` columns, rather than with split words."""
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
