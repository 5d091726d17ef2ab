"""The bytes and the energy that a run had spent by some time, such as when it met its target."""

import math
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

COSTS = ["bytes_to_target", "bytes_down_to_target", "bytes_up_to_target", "energy_to_target_j"]

Floats = NDArray[np.float64]


def spent_by(jobs: pd.DataFrame, times_s: Floats) -> dict[str, Floats]:
    """`bytes_down`, `bytes_up` and `energy_j` by each of some rising times. Energy is NaN unless every job's is known.

    A job that is under way counts in part: its bytes evenly over each transfer, and its energy over the whole job.
    """
    start_s, end_s = jobs["start_s"].to_numpy(), jobs["end_s"].to_numpy()
    downloaded_s, trained_s = (jobs[name].fillna(jobs["end_s"]).to_numpy() for name in ("downloaded_s", "trained_s"))
    begun_s = np.nextafter(start_s, np.inf)  # An instant download is not part of what came before its job.
    spans_s = {"bytes_down": (start_s, downloaded_s), "bytes_up": (trained_s, end_s), "energy_j": (start_s, end_s)}
    spent = {
        name: _accrued(jobs[name].to_numpy(float), from_s, np.maximum(to_s, begun_s), times_s)
        for name, (from_s, to_s) in spans_s.items()
    }
    return spent | {name: spent[name].round() for name in ("bytes_down", "bytes_up")}


def _accrued(amounts: Floats, from_s: Floats, to_s: Floats, times_s: Floats) -> Floats:
    if np.isnan(amounts).any():
        return np.full(len(times_s), np.nan)
    first, whole = np.searchsorted(times_s, from_s, side="right"), np.searchsorted(times_s, to_s, side="left")
    totals = np.bincount(whole, amounts, len(times_s) + 1).cumsum()[:-1]
    counts = np.maximum(whole - first, 0)  # Of the times that fall inside each span.
    span = np.repeat(np.arange(len(amounts)), counts)
    time = first[span] + np.arange(len(span)) - (counts.cumsum() - counts)[span]
    shares = (times_s[time] - from_s[span]) / (to_s - from_s)[span]
    return np.asarray(totals + np.bincount(time, amounts[span] * shares, len(times_s)))


def costs_by_group(jobs: pd.DataFrame, groups: Iterable[str], time_s: float) -> dict[str, dict[str, float]]:
    if math.isnan(time_s):
        return {}
    costs = {}
    for group in groups:
        spent = spent_by(jobs[jobs["group"] == group], np.array([time_s]))
        down, up, energy_j = (float(spent[name][0]) for name in ("bytes_down", "bytes_up", "energy_j"))
        costs[group] = dict(zip(COSTS, [down + up, down, up, energy_j], strict=True))
    return costs


def total_costs(groups: Collection[Mapping[str, float]]) -> dict[str, float]:
    return {name: math.fsum(group[name] for group in groups) if groups else math.nan for name in COSTS}
