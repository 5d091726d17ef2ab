"""How far a study has come, and how long it may still take, as the terminal shows it."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from simfl.console.printing import duration
from simfl.report.names import counted
from simfl.runner.progress import Progress, Standing
from simfl.scenario.metrics import Metric, main_metric

_LIVE_INTERVAL_S = 0.2
_PLAIN_INTERVAL_S = 5.0
_WAITING_INTERVAL_S = 15.0


def _main_score(scores: Mapping[str, Any], metric: Metric | None = None) -> str:
    metric = metric if metric and metric.name in scores else main_metric(scores)
    return "" if scores.get(metric.name) is None else f", {metric.title} {metric.text(scores[metric.name])}"


def _roughly(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, seconds):.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 10 * 3600 else f"{seconds / 3600:.0f} h"


class _Display(Progress):
    """A live line on a terminal, and plain lines in a pipe or a log."""

    def __init__(self, console: Console, live: Live | None) -> None:
        self._console = console
        self._live = live
        self._interval_s = _LIVE_INTERVAL_S if live else _PLAIN_INTERVAL_S
        self._to_do = self._ended = 0
        self._latest: dict[str, Standing] = {}
        self._began_s = self._shown_s = time.monotonic()
        self._trained = self._fewest_to_train = self._most_to_train = 0
        self._side_by_side = 0
        self._replayed = 0.0
        """What had been done when the last replay ended, in runs."""

    def begin(self, runs_to_do: int, runs_in_all: int) -> None:
        self._to_do = runs_to_do
        self._began_s = self._shown_s = time.monotonic()
        if runs_to_do < runs_in_all:
            self.note(f"{runs_in_all - runs_to_do} of {runs_in_all} runs are already done")

    def expect(self, fewest_to_train: int, most_to_train: int) -> None:
        self._fewest_to_train, self._most_to_train = fewest_to_train, most_to_train

    def advance(self, standing: Standing) -> None:
        self._latest[standing.title] = standing
        now_s = time.monotonic()
        if standing.is_replaying:  # It costs next to no time, and would flatter the estimate.
            self._began_s, self._replayed = now_s, self._trained + self._under_way()
        elif now_s - self._shown_s >= self._interval_s:
            self._shown_s = now_s
            line = f"{standing.title}: {duration(standing.time_s)} simulated"
            self._show_line(line + _main_score(standing.scores, standing.metric) + self._time_left(now_s))

    def wait_for(self, run_count: int) -> None:
        self._side_by_side = max(self._side_by_side, run_count)
        now_s = time.monotonic()
        if not self._side_by_side:  # The wait for a cluster's first worker says nothing of the pace.
            self._began_s = now_s
        elif now_s - self._shown_s >= (self._interval_s if self._live else _WAITING_INTERVAL_S):
            self._shown_s = now_s
            self._show_line(f"{counted(run_count, 'run')} under way, {duration(now_s - self._began_s)} after the start")

    def end_run(self, title: str, outcome: dict[str, Any], is_copy: bool = False) -> None:
        was_watched = self._latest.pop(title, None) is not None
        self._ended += 1
        self._trained += not is_copy
        if is_copy:
            result = "the same as a finished run"
        elif outcome["status"] == "done":
            result = f"done at {duration(outcome['end_s'])} simulated{_main_score(outcome)}"
        else:
            result = f"{outcome['status']}: {outcome['cause']}"
        result += ", diverged" if outcome.get("diverged") else ""
        super().end_run(title, outcome, is_copy)
        # Until each worker has ended a run, most of the work so far is unseen, and the pace would seem far too slow.
        if not was_watched and not is_copy and self._fewest_to_train and self._trained >= self._side_by_side:
            result += self._time_left(time.monotonic())
        self.note(f"[{self._ended}/{self._to_do}] {title}: {result}")
        if self._live:
            self._live.update("", refresh=True)

    def note(self, message: str) -> None:
        self._console.print(Text(message), soft_wrap=True)

    def _under_way(self) -> float:
        return sum(min(1.0, standing.fraction) for standing in self._latest.values())

    def _time_left(self, now_s: float) -> str:
        """Copies and replays take next to no time, so they count neither as done nor as still to do."""
        done = self._trained + self._under_way() - self._replayed
        if done <= 0:
            return ""
        run_s = (now_s - self._began_s) / done
        least, most = (
            _roughly(run_s * (count - self._under_way())) for count in (self._fewest_to_train, self._most_to_train)
        )
        return f", about {least} left" if least == most else f", about {least} to {most} left"

    def _show_line(self, line: str) -> None:
        if self._live:
            row = Table.grid(padding=(0, 1))
            done, total = self._trained + self._under_way(), self._trained + self._fewest_to_train
            row.add_row(ProgressBar(total=total, completed=done, width=12), Text(line))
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
