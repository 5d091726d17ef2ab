"""Whether a run diverged, from its files alone. docs/reports.md gives the rule."""

import csv
import math
from pathlib import Path
from typing import Any

from simfl.results.folder import CURVE_FILE, UPDATES_FILE

EXPLOSION_FACTOR = 100
"""Over-fitting raises a test loss some tenfold, and too high a learning rate by many orders of magnitude."""
_LEAST_FIRST_LOSS = 1.0
"""A pretrained model may start near 0, and a hundred times that is an ordinary loss."""


def why_diverged(run_folder: Path, outcome: dict[str, Any]) -> str:
    """The signs of divergence in words, or "" if there are none."""
    losses = [float(loss or math.nan) for loss in _column(run_folder / CURVE_FILE, "loss")]
    signs = []
    if any(map(math.isnan, losses)):
        signs.append("the test loss became NaN")
    elif losses and max(losses) > EXPLOSION_FACTOR * max(losses[0], _LEAST_FIRST_LOSS) and losses[-1] >= losses[0]:
        signs.append(f"the test loss rose from {losses[0]:.3g} to {max(losses):.3g}")
    if outcome.get("failed") and (count := _column(run_folder / UPDATES_FILE, "failure").count("non-finite upload")):
        signs.append(f"{count} of the uploads were not finite")
    return ", and ".join(signs)


def _column(path: Path, name: str) -> list[str]:
    # Not with pandas, which the workers that close a run's folder do not import.
    if not path.exists():
        return []
    with path.open(encoding="utf-8", newline="") as file:
        return [row[name] for row in csv.DictReader(file) if name in row]
