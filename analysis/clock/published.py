"""The published timings, and fits of all boards to some of them."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from simfl.calibration.fit import Fit
from simfl.calibration.steps import Timing
from simfl.calibration.timing_table import TimingTable
from simfl.devices.profiles import load_data_sheet, save_profile

HERE = Path(__file__).parent
SHEETS = [load_data_sheet(str(path)) for path in sorted((HERE / "boards").glob("*.yaml"))]


@cache
def published_timings() -> dict[str, list[Timing]]:
    """By board. Counting their steps takes two minutes."""
    table = TimingTable(HERE / "device_timings.csv")
    return {sheet.name: table.timings(sheet.name) for sheet in SHEETS}


def fit_to(is_kept: Callable[[Timing], bool]) -> Fit:
    return Fit(SHEETS, {board: list(filter(is_kept, own)) for board, own in published_timings().items()})


def profiles_without(family: str, folder: Path) -> dict[str, Path]:
    fit, paths = fit_to(lambda timing: timing.family != family), {}
    for sheet in SHEETS:
        paths[sheet.name] = folder / f"{sheet.name}.yaml"
        save_profile(fit.profile(sheet.name), paths[sheet.name])
    return paths
