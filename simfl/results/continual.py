"""The measures of continual learning, from a run's tasks.csv."""

import math
from typing import Any

import pandas as pd

MODES = ("known", "unknown")
MEASURES = [f"{measure}_{mode}" for measure in ("final_mean", "forgetting") for mode in MODES]


def measures(scores: pd.DataFrame, outcome: dict[str, Any]) -> dict[str, float]:
    """Means over clients and tasks. They are missing unless every client finished its stream."""
    is_last = scores["after_task"] == outcome["tasks"]
    if scores.loc[is_last, "client"].nunique() < outcome["clients"]:
        return dict.fromkeys(MEASURES, math.nan)
    found: dict[str, Any] = {}
    for mode in MODES:
        accuracy = scores.set_index(["client", "task"])[f"accuracy_{mode}"]
        final, best_earlier = accuracy[is_last.to_numpy()], accuracy[~is_last.to_numpy()].groupby(level=[0, 1]).max()
        found |= {f"final_mean_{mode}": final.mean(), f"forgetting_{mode}": (best_earlier - final).mean()}
    return {name: float(found[name]) for name in MEASURES}
