"""Tables for the terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from simfl.console.formats import duration, percent
from simfl.results.tables import Results

_PIPE_WIDTH = 200


def print_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(title=Text(title), title_justify="left", box=box.SIMPLE_HEAD, min_width=len(title))
    for header in headers:
        table.add_column(Text(header), overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))  # Text, so that a label is never read as markup.
    console = Console()
    (console if console.is_terminal else Console(width=_PIPE_WIDTH)).print(table)


def print_results(results: Results) -> None:
    _print_summary(results)
    if len(results.devices):
        print("Step times:", ", ".join(f"{device} ({evidence})" for device, evidence in results.devices.to_numpy()))


def _print_summary(results: Results) -> None:
    keys = ["algorithm", *results.swept_keys]
    runs = results.runs
    if "approximate" in runs:
        columns = [*keys, "seed", "status", "versions", "applied", "dropped", "approximate"]
        rows = [[*run[columns], duration(run["end_s"])] for _, run in runs.iterrows()]
        print_table("Plan", [*columns, "simulated time"], rows)
        return
    headers = [*keys, "target", "reached", "time to target", "sustained", "final accuracy", "dropped"]
    rows = [
        [
            *row[keys],
            percent(row["target"]),
            f"{row['reached']} of {row['seeds']}" if row["target"] > 0 else "-",
            duration(row["time_to_target_s"]),
            duration(row["sustained_time_to_target_s"]),
            percent(row["final_accuracy"]),
            f"{row['dropped']:g}",
        ]
        for _, row in results.summary.iterrows()
    ]
    print_table("Means over seeds, in simulated time", headers, rows)
