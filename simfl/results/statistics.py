"""Crossings of a target, and statistics over seeds. A time that never came is NaN."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from simfl.scenario.schema import SUSTAINED_EVALUATIONS


def crossing_s(curve: pd.DataFrame, target: float, in_a_row: int = 1) -> float:
    """The time of the first of `in_a_row` evaluations at or above the target, or NaN."""
    streak = 0
    for row, accuracy in enumerate(curve["accuracy"]):
        streak = streak + 1 if accuracy >= target else 0
        if streak == in_a_row:
            return float(curve["time_s"].iloc[row - in_a_row + 1])
    return math.nan


def sustained_crossing_s(curve: pd.DataFrame, target: float) -> float:
    return crossing_s(curve, target, SUSTAINED_EVALUATIONS)


def mean_with_interval(
    values: Sequence[float], lowest: float = -math.inf, highest: float = math.inf
) -> tuple[float, float, float]:
    """The mean and its 95% Student-t interval, cut to what is possible. One missing value leaves all three missing."""
    mean = float(np.mean(values))
    if len(values) < 2 or math.isnan(mean):
        return mean, math.nan, math.nan
    margin = float(stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / math.sqrt(len(values)))
    return mean, max(mean - margin, lowest), min(mean + margin, highest)


def median_time_s(times_s: Sequence[float]) -> float:
    """The median, with a time that never came as infinitely late."""
    return float(np.median(_late_if_never(times_s)))


def speedup_with_interval(times_s: Sequence[float], baseline_s: Sequence[float]) -> tuple[float, float, float]:
    """The geometric mean of baseline / time over pairs, and its interval. Each pair needs two times above 0."""
    if not times_s or not all(each > 0 for each in [*times_s, *baseline_s]):
        return math.nan, math.nan, math.nan
    mean, low, high = np.exp(mean_with_interval(np.log(np.divide(baseline_s, times_s)).tolist()))
    return float(mean), float(low), float(high)


def count_faster(times_s: Sequence[float], baseline_s: Sequence[float]) -> int:
    """In how many pairs the first came sooner. Any time beats never, and a tie is no win."""
    return int(np.sum(np.less(_late_if_never(times_s), _late_if_never(baseline_s))))


def quantile_of_counts(counts: "pd.Series[Any]", share: float) -> float:
    """The least value of the index that has at least `share` of the counts at or below it."""
    running = counts.sort_index().cumsum()
    if running.empty:
        return math.nan
    return float(running.index[running >= round(share * running.iloc[-1], 6)][0])


def _late_if_never(times_s: Sequence[float]) -> list[float]:
    return [math.inf if math.isnan(each) else each for each in times_s]
