"""How far each setting's final scores lie from its baseline's, paired by seed."""

from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from simfl.results.records import MEASURES
from simfl.results.settings import setting_name
from simfl.results.summary import mean_with_interval, paired_by_seed

INTERVAL = ("difference", "difference_low", "difference_high")


def differences_table(runs: pd.DataFrame, summary: pd.DataFrame, keys: list[str], names: Iterable[str]) -> pd.DataFrame:
    """A row for each setting and metric. A run that stopped at the target has no final score to compare."""
    columns = {name: f"final_{name}" for name in names} | {name: name for name in MEASURES if name in runs}
    by_setting = defaultdict(list)
    for run in runs.to_dict("records"):
        by_setting[setting_name(run, keys)].append(run)
    rows = []
    for setting in summary.to_dict("records"):
        ours, theirs = by_setting[setting_name(setting, keys)], by_setting[setting["baseline_setting"]]
        pairs = list(zip(*paired_by_seed(ours, theirs), strict=True))
        if ours is theirs or not pairs or any(run["cause"] == "target" for pair in pairs for run in pair):
            continue
        for name, column in columns.items():
            interval = mean_with_interval([run[column] - baseline[column] for run, baseline in pairs])
            rows.append(
                [*(setting[key] for key in ["algorithm", *keys, "baseline_setting"]), name, len(pairs), *interval]
            )
    return pd.DataFrame(rows, columns=["algorithm", *keys, "baseline_setting", "metric", "paired", *INTERVAL])
