"""What the terminal shows: numbers, tables and summaries, and a study's progress."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from simfl.report.cells import MISSING, Sheet
from simfl.report.sheets import summary_sheets, trust_sheet
from simfl.results.reading import Results
from simfl.runner.progress import Progress, Standing
from simfl.scenario.metrics import main_metric

_PIPE_WIDTH = 200
_LIVE_INTERVAL_S = 0.2
_PLAIN_INTERVAL_S = 5.0
_WAITING_INTERVAL_S = 15.0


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
    for sheet in summary_sheets(results):
        if sheet.is_worth_printing:
            _print_sheet(sheet)
            print(*sheet.notes, *sheet.warnings, sep="\n", end="\n\n")
    if (trust := trust_sheet(results)).rows:
        _print_sheet(trust)
        print(*trust.notes, sep="\n")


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


def _main_score(scores: Mapping[str, Any]) -> str:
    metric = main_metric(scores)
    return "" if scores.get(metric.name) is None else f", {metric.title} {metric.text(scores[metric.name])}"


def _console() -> Console:
    console = Console()
    return console if console.is_terminal else Console(width=_PIPE_WIDTH)


class _Display(Progress):
    """A live line on a terminal, and plain lines in a pipe or a log."""

    def __init__(self, console: Console, live: Live | None) -> None:
        self._console = console
        self._live = live
        self._interval_s = _LIVE_INTERVAL_S if live else _PLAIN_INTERVAL_S
        self._to_do = self._ended = 0
        self._latest: dict[str, Standing] = {}
        self._began_s = self._shown_s = time.monotonic()
        self._free = 0.0
        """The runs, and the share of one, that were copied or replayed."""

    def begin(self, runs_to_do: int, runs_in_all: int) -> None:
        self._to_do = runs_to_do
        self._began_s = self._shown_s = time.monotonic()
        if runs_to_do < runs_in_all:
            self.note(f"{runs_in_all - runs_to_do} of {runs_in_all} runs are already done")

    def advance(self, standing: Standing) -> None:
        self._latest[standing.title] = standing
        now_s = time.monotonic()
        if standing.is_replaying:  # It costs next to no time, and would flatter the estimate.
            self._began_s, self._free = now_s, self._runs_done()
        elif now_s - self._shown_s >= self._interval_s:
            self._shown_s = now_s
            line = f"{standing.title}: {duration(standing.time_s)} simulated{_main_score(standing.scores)}"
            self._show_line(line + self._time_left(now_s))

    def wait_for(self, run_count: int) -> None:
        if (now_s := time.monotonic()) - self._shown_s >= (self._interval_s if self._live else _WAITING_INTERVAL_S):
            self._shown_s = now_s
            self._show_line(f"Waiting for {run_count} of the runs, {duration(now_s - self._began_s)} after the start")

    def end_run(self, title: str, outcome: dict[str, Any], is_copy: bool = False) -> None:
        was_watched = self._latest.pop(title, None) is not None
        self._ended += 1
        self._free += is_copy
        if is_copy:
            result = "the same as a finished run"
        elif outcome["status"] == "done":
            result = f"done at {duration(outcome['end_s'])} simulated{_main_score(outcome)}"
        else:
            result = f"{outcome['status']}: {outcome['cause']}"
        result += ", diverged" if outcome.get("diverged") else ""
        super().end_run(title, outcome, is_copy)
        if not was_watched and not is_copy and self._ended < self._to_do:
            result += self._time_left(time.monotonic())
        self.note(f"[{self._ended}/{self._to_do}] {title}: {result}")
        if self._live:
            self._live.update("", refresh=True)

    def note(self, message: str) -> None:
        self._console.print(Text(message), soft_wrap=True)

    def _runs_done(self) -> float:
        return self._ended + sum(min(1.0, standing.fraction) for standing in self._latest.values())

    def _time_left(self, now_s: float) -> str:
        done = self._runs_done()
        if done <= self._free:
            return ""
        left_s = (now_s - self._began_s) * (self._to_do - done) / (done - self._free)
        return f", about {duration(max(1, left_s))} left"

    def _show_line(self, line: str) -> None:
        if self._live:
            row = Table.grid(padding=(0, 1))
            row.add_row(ProgressBar(total=self._to_do, completed=self._runs_done(), width=12), Text(line))
            self._live.update(row, refresh=True)
        else:
            self.note(line)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    console = Console(stderr=True)
    if console.is_terminal and not console.is_dumb_terminal:
        with Live(console=console, auto_refresh=False, transient=True) as live:
            yield _Display(console, live)
    else:
        yield _Display(console, None)
