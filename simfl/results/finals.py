"""Final scores, as means over the last points of a run's evaluation grid."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from simfl.errors import InputError
from simfl.reading.text import read_text
from simfl.reading.yaml import parse_yaml
from simfl.results.costs import Floats
from simfl.results.folder import SCENARIO_FILE, UPDATES_FILE
from simfl.scenario.stopping import Evaluate

_SAME_INSTANT = 1 + 1e-9
"""The files round their times."""
_GRID = re.compile(r"^evaluate:.*\n(?: .*\n)*", re.MULTILINE)
"""To parse each run's whole scenario would slow the report of a large study."""


def final_weights(curve: pd.DataFrame, run_folder: Path, outcome: Mapping[str, Any], evaluations: int) -> Floats:
    """For each row of the curve, how many of the grid's last points it stands for.

    An unchanged model gets no new row, so the last rows of a run with few versions would reach much further back than
    another run's. The untrained model counts only if there is no other.
    """
    rows_s = curve["time_s"].to_numpy(float)
    grid_s = _last_points_s(run_folder, outcome["end_s"], evaluations) if evaluations > 1 else np.zeros(0)
    rows = np.searchsorted(rows_s, grid_s * _SAME_INSTANT, side="right") - 1
    is_off_grid = ~np.isin(np.arange(len(rows_s)), rows[grid_s <= rows_s[rows] * _SAME_INSTANT])
    points = np.bincount(rows, minlength=len(rows_s)) + is_off_grid
    points[0] *= len(points) == 1
    later_points = points.sum() - points.cumsum()
    return np.asarray(np.clip(evaluations - later_points, 0, points))


def final_mean(scores: "pd.Series[float]", weights: Floats) -> float:
    counts = weights > 0  # An earlier NaN must not spoil the mean.
    return float(np.average(scores.to_numpy(float)[counts], weights=weights[counts]))


def _last_points_s(run_folder: Path, end_s: float, count: int) -> Floats:
    """Of the grids of time and of uploads. A point of the grid of versions always has a row."""
    grid = _read_grid(run_folder)
    ticks_s = uploads_s = np.zeros(0)
    if grid.every_s:
        last = int(end_s * _SAME_INSTANT / grid.every_s)
        ticks_s = np.arange(max(last - count, 0), last + 1, dtype=np.float64) * grid.every_s
    if grid.uploads:
        arrivals_s = pd.read_csv(run_folder / UPDATES_FILE, usecols=["arrival_s"])["arrival_s"].dropna().to_numpy(float)
        uploads_s = np.sort(arrivals_s)[grid.uploads - 1 :: grid.uploads][-count:]
    is_on_both = np.isclose(ticks_s[:, None], uploads_s, rtol=_SAME_INSTANT - 1, atol=0).any(axis=1)
    return np.concatenate([ticks_s[~is_on_both], uploads_s])


def _read_grid(run_folder: Path) -> Evaluate:
    path = run_folder / SCENARIO_FILE
    if not (block := _GRID.search(read_text(path))):
        raise InputError(f"{path} has no key evaluate, which a mean of several final evaluations needs.")
    return Evaluate.model_validate(parse_yaml(block[0], str(path)).content["evaluate"])
