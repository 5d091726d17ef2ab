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
from simfl.results.folder import CURVE_FILE, SCENARIO_FILE
from simfl.scenario.stopping import Evaluate

_GRID = re.compile(r"^evaluate:.*\n(?: .*\n)*", re.MULTILINE)
"""To parse each run's whole scenario would slow the report of a large study."""


def final_weights(run_folder: Path, outcome: Mapping[str, Any], evaluations: int) -> Floats:
    """For each row of the curve, how many of the grid's last points it stands for.

    An unchanged model gets no new row, so the last rows of a run with few versions would reach much further back than
    another run's. The untrained model counts only if there is no other.
    """
    curve = pd.read_csv(run_folder / CURVE_FILE)
    points = np.ones(len(curve))
    if evaluations > 1:
        grid = _read_grid(run_folder)
        for spacing, column, end in [(grid.every_s, "time_s", "end_s"), (grid.uploads, "uploads", "uploads")]:
            if spacing:
                points += _skipped_points(curve[column].to_numpy(float) / spacing, outcome[end] / spacing)
    points[0] *= len(points) == 1
    later_points = points.sum() - points.cumsum()
    return np.asarray(np.clip(evaluations - later_points, 0, points))


def final_mean(scores: "pd.Series[float]", weights: Floats) -> float:
    counts = weights > 0  # An earlier NaN must not spoil the mean.
    return float(np.average(scores.to_numpy(float)[counts], weights=weights[counts]))


def _skipped_points(rows: Floats, end: float) -> Floats:
    """After each row, and before the next or up to the end. Both are in spacings of the grid."""
    rows = rows.round(6)
    before_next = np.append(np.ceil(rows[1:]) - 1, np.floor(round(end, 6)))
    return np.asarray(np.maximum(before_next - np.floor(rows), 0))


def _read_grid(run_folder: Path) -> Evaluate:
    path = run_folder / SCENARIO_FILE
    if not (block := _GRID.search(read_text(path))):
        raise InputError(f"{path} has no key evaluate, which a mean of several final evaluations needs.")
    return Evaluate.model_validate(parse_yaml(block[0], str(path)).content["evaluate"])
