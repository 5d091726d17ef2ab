"""A plan's sensitivity, from each run's gains to a row for each setting, group and resource."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from simfl.results.records import RunRecord
from simfl.results.summary import speedup_with_interval

WHOLE_FLEET = ""
"""In place of a group, for a resource of all groups at once, or one that they share."""
OF_A_GROUP = ("compute", "up", "down")
"""The resources that each group has of its own."""
_COLUMNS = ["group", "resource", "gain", "gain_low", "gain_high", "saved_s", "plan_s", "seeds"]


def gains_table(runs: Sequence[tuple[dict[Any, Any], RunRecord]], keys: list[str]) -> pd.DataFrame:
    """A gain is a geometric mean over the seeds. A setting is left out unless all its seeds have gains."""
    settings = defaultdict(list)
    for run, record in runs:
        settings[tuple(run[key] for key in keys)].append(record.gains)
    rows = []
    for setting, seeds in settings.items():
        for alike in zip(*seeds, strict=True) if all(seeds) else ():
            gains = [math.nan if each["gain"] is None else each["gain"] for each in alike]
            gain, low, high = speedup_with_interval([1.0] * len(gains), gains)
            plan_s = float(np.mean([each["plan_s"] for each in alike]))
            place = [*setting, alike[0]["group"], alike[0]["resource"]]
            rows.append([*place, gain, low, high, plan_s - plan_s / gain, plan_s, len(alike)])
    return pd.DataFrame(rows, columns=[*keys, *_COLUMNS])
