"""Comparisons between settings, seed by seed. Each gives a row per setting, with a 95% t interval."""

import math

import numpy as np
import pandas as pd
from scipy import stats

import simfl

LATE_EVALUATIONS = 5


def by_seed(runs: pd.DataFrame, column: str) -> pd.DataFrame:
    """A row per seed, and a column per algorithm in the scenario's order."""
    return runs.pivot(index="seed", columns="algorithm", values=column)[list(runs["algorithm"].unique())]


def mean_by_seed(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    return by_seed(rows.groupby(["algorithm", "seed"], sort=False)[column].mean().reset_index(), column)


def at_crossing(results: simfl.Results, accuracy: float, column: str) -> pd.DataFrame:
    """The curve's column where each run first reached that accuracy. It is missing for one that never did."""
    curves = results.curves
    first = curves[curves["accuracy"] >= accuracy].drop_duplicates(["algorithm", "seed"])
    return by_seed(results.runs[["algorithm", "seed"]].merge(first, how="left"), column)


def late_accuracy(results: simfl.Results) -> pd.DataFrame:
    """In per cent, as the mean of the last evaluations: a single one is noisy."""
    late = results.curves.groupby(["algorithm", "seed"], sort=False).tail(LATE_EVALUATIONS)
    return mean_by_seed(late, "accuracy") * 100


def means(name: str, values: pd.DataFrame) -> pd.DataFrame:
    return _table(name, {label: _mean_with_interval(values[label].tolist()) for label in values})


def gains(name: str, values: pd.DataFrame, baseline: str) -> pd.DataFrame:
    return means(name, values.sub(values[baseline], axis=0))


def speedups(name: str, times: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """The geometric mean of baseline / time. Each pair needs two times above 0."""
    times = times.where(times > 0)
    return means(name, times.rdiv(times[baseline], axis=0).apply(np.log)).apply(np.exp)


def to_target(runs: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """The times to the target, and the speed-ups for the first and for the sustained crossing."""
    first, sustained = (by_seed(runs, f"{kind}time_to_target_s") for kind in ("", "sustained_"))
    counts = pd.DataFrame({"seeds": len(first), "reached": first.count(), "sustained": sustained.count()})
    counts["median_s"] = first.fillna(math.inf).median()
    ratios = [speedups("speedup", first, baseline), speedups("sustained_speedup", sustained, baseline)]
    return side_by_side(counts, means("time_s", first), *ratios)


def to_target_and_late(results: simfl.Results, baseline: str) -> pd.DataFrame:
    """For runs of a fixed length: also their accuracy and duration."""
    accuracy = late_accuracy(results)
    late = [means("accuracy", accuracy), gains("points", accuracy, baseline)]
    duration = speedups("run_speedup", by_seed(results.runs, "end_s"), baseline)
    return side_by_side(to_target(results.runs, baseline).set_index("algorithm"), *late, duration)


def side_by_side(*tables: pd.DataFrame) -> pd.DataFrame:
    return pd.concat(tables, axis=1).rename_axis("algorithm").reset_index()


def _mean_with_interval(values: list[float]) -> tuple[float, float, float]:
    """One missing value leaves all three missing."""
    mean, margin = float(np.mean(values)), float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
    return mean, mean - margin, mean + margin


def _table(name: str, rows: dict[object, tuple[float, float, float]]) -> pd.DataFrame:
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=[name, f"{name}_low", f"{name}_high"])
