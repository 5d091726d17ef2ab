"""Tables for the terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from simfl.report.escaping import one_line
from simfl.report.sheets import summary_sheets
from simfl.results.tables import Results

_PIPE_WIDTH = 200


def print_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(
        title=Text(title), title_justify="left", box=box.SIMPLE_HEAD, min_width=len(title), collapse_padding=True
    )
    for header in headers:
        table.add_column(Text(header), overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))  # Text, so that a label is never read as markup.
    console = Console()
    (console if console.is_terminal else Console(width=_PIPE_WIDTH)).print(table)


def print_results(results: Results) -> None:
    main, staleness = summary_sheets(results)
    has_waste = (results.runs["wasted_time_share"] > 0).any()
    for sheet in [main, staleness] if results.is_plan or has_waste else [main]:
        print_table(sheet.title, sheet.headers, sheet.rows)
        print(*sheet.notes, sep="\n", end="\n\n")
    if len(results.devices):
        boards = (f"{device} ({evidence})" for device, evidence in results.devices.to_numpy())
        print("Step times:", one_line(", ".join(boards)))
