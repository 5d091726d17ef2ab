"""The clock outside any scenario: reading measured steps, fitting profiles to them, and predicting them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from os import PathLike, fspath
from pathlib import Path
from typing import NamedTuple

from simfl.calibration.fit import Fit
from simfl.calibration.steps import Timing
from simfl.calibration.timings import TimingTable
from simfl.devices.profiles import load_data_sheet, load_profile, profile_file_name, save_profile
from simfl.errors import InputError, unknown_name

__all__ = ["JointFit", "Prediction", "Timing", "predict", "read_timings"]


class Prediction(NamedTuple):
    """A step's time, and the interval that holds it in 80% of laboratories."""

    step_s: float
    step_low_s: float
    step_high_s: float


def predict(timing: Timing, device: str | PathLike[str]) -> Prediction:
    """Price a timing's step, with its software and loading, on a shipped board or a profile file."""
    pricing = timing.pricing(load_profile(fspath(device)))
    low_s, high_s = pricing.interval_s(timing.counts)
    return Prediction(step_s=pricing.seconds(timing.counts), step_low_s=low_s, step_high_s=high_s)


def read_timings(table: str | PathLike[str]) -> dict[str, list[Timing]]:
    """Read a table of step times, as `simfl fit` takes it, into each board's timings."""
    rows = TimingTable(Path(table).expanduser())
    return {board: rows.timings(board) for board in rows.devices}


class JointFit:
    """One fit of several boards' profiles, in which a board with few timings borrows from the others."""

    def __init__(self, timings: Mapping[str, Sequence[Timing]], data_sheets: Sequence[str | PathLike[str]]) -> None:
        """`timings` go by the board's name. Each data sheet is a file, or the name of a shipped board."""
        sheets = [load_data_sheet(fspath(each)) for each in data_sheets]
        self._timings = {sheet.name: timings.get(sheet.name, ()) for sheet in sheets}
        if not sheets or len(self._timings) < len(sheets):
            raise InputError("give one data sheet for each board, each with a name of its own.")
        if lacking := [board for board, own in timings.items() if own and board not in self._timings]:
            raise InputError(f"{unknown_name('board', lacking[0], self._timings)} Or give its data sheet too.")
        self._fit = Fit(sheets, self._timings)

    @property
    def spreads(self) -> dict[str, float]:
        """Standard deviations of the logarithm of time, between laboratories."""
        return asdict(self._fit.laboratories.spreads)

    def seconds_at_its_source(self, board: str, timing: Timing) -> float:
        """Predict a timing for its own laboratory, going by that source's fitted timings."""
        if board not in self._timings:
            raise InputError(unknown_name("board", board, self._timings))
        return self._fit.seconds_at_its_source(board, timing)

    def save(self, folder: str | PathLike[str]) -> dict[str, Path]:
        """Write each board's profile as BOARD.yaml, in place of any such file, and return the paths."""
        (folder := Path(folder).expanduser()).mkdir(parents=True, exist_ok=True)
        paths = {board: folder / profile_file_name(board) for board in self._timings}
        if len(set(paths.values())) < len(paths):
            raise InputError("two boards would have the same file. Give them names that differ in a letter or a digit.")
        for board, timings in self._timings.items():
            profile, sources = self._fit.profile(board), sorted({each.source or "its owner" for each in timings})
            evidence = f"timed by {', '.join(sources)}" if sources else "no timing of this one is published"
            credits = {"seconds_per": f"one fit of all boards; {evidence}"} | profile.sources
            save_profile(profile.model_copy(update={"sources": credits}), paths[board])
        return paths
