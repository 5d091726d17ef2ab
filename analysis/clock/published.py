"""The published timings, and fits of all boards to some of them."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from simfl.clock import JointFit, Timing, read_timings

HERE = Path(__file__).parent
DATA_SHEETS = sorted((HERE / "boards").glob("*.yaml"))


@cache
def published_timings() -> dict[str, list[Timing]]:
    """By board, in the order of the alphabet. Counting their steps takes two minutes."""
    return dict(sorted(read_timings(HERE / "device_timings.csv").items()))


def fit_to(is_kept: Callable[[Timing], bool]) -> JointFit:
    return JointFit({board: list(filter(is_kept, own)) for board, own in published_timings().items()}, DATA_SHEETS)
