"""Crossings of a target, and intervals over seeds."""

import math
from collections.abc import Sequence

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


def mean_with_interval(values: Sequence[float]) -> tuple[float, float, float]:
    """The mean and its 95% Student-t interval. One missing value leaves all three missing."""
    mean = float(np.mean(values))
    if len(values) < 2:
        return mean, math.nan, math.nan
    margin = float(stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / math.sqrt(len(values)))
    return mean, mean - margin, mean + margin
