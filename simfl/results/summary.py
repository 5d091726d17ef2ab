"""From a row per run to a row per setting. A time that never came is NaN, and no statistic leaves a seed out."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from simfl.results.costs import COSTS
from simfl.results.folder import OUTCOMES
from simfl.results.jobs import staleness_columns
from simfl.results.records import MEASURES, RunRecord
from simfl.results.settings import NOT_SWEPT, Choice, choice_name, is_chosen, setting_name
from simfl.scenario.metrics import Metric

_ENERGIES = ["energy_j", "radio_energy_j", "fleet_energy_j"]
TOTALS = [*OUTCOMES, "bytes_down", "bytes_up", *_ENERGIES]
ENDING = ["end_s", "versions", "uploads"]
_MEANS = [*TOTALS, *ENDING, "wasted_update_share", "wasted_time_share", "held_s", "shut_out_clients"]

_Runs = list[dict[Any, Any]]
"""The rows of one setting."""


def summarise(
    runs: pd.DataFrame, records: Mapping[str, RunRecord], keys: list[str], baseline: Choice, metrics: Collection[Metric]
) -> pd.DataFrame:
    runs = runs.assign(was_evaluated=[records[path].curve is not None for path in runs["path"]])
    settings: list[_Runs] = [rows.to_dict("records") for _, rows in runs.groupby(["algorithm", *keys], sort=False)]
    baselines = [setting for setting in settings if is_chosen(setting[0], baseline)]
    free_keys = [key for key in ["algorithm", *keys] if key not in baseline]
    continual = [name for name in MEASURES if name in runs]
    first_with: dict[frozenset[str], str] = {}
    rows = []
    for setting in settings:
        name = setting_name(setting[0], keys)
        twin = first_with.setdefault(frozenset(run["identical_to"] or run["path"] for run in setting), name)
        rival = _rival(setting, baselines, free_keys)
        rows.append(
            {key: setting[0][key] for key in ["algorithm", *keys, "target"]}
            | {"seeds": len(setting), "reached": _count_known(setting, "time_to_target_s")}
            | _with_interval(setting, "time_to_target", "_s", (0, math.inf))
            | _with_interval(setting, "sustained_time_to_target", "_s", (0, math.inf))
            | _with_interval(setting, "final_accuracy")
            | {key: math.fsum(_numbers(setting, key)) / len(setting) for key in _MEANS}
            | _count_columns(setting)
            | {"baseline": choice_name(baseline)}
            | _paired_columns(setting, rival)
            | _job_columns([records[run["path"]] for run in setting])
            | {"identical_to": "" if twin == name else twin}
            | {"approximate": any(run["approximate"] for run in setting)}
            | {key: value for measure in continual for key, value in _with_interval(setting, measure).items()}
            | {"offline_time_share": math.fsum(_numbers(setting, "offline_time_share")) / len(setting)}
            | {"diverged_runs": sum(run["diverged"] for run in setting)}
            | _score_columns(setting, [records[run["path"]] for run in setting], metrics)
            | {key: math.fsum(_numbers(setting, key)) / len(setting) for key in COSTS}
            | {"baseline_setting": setting_name(rival[0], keys) if rival else ""}
            | _further_speedups(setting, rival)
            | _with_interval(setting, "versions_to_target", bounds=(0, math.inf))
        )
    return pd.DataFrame(rows)


def _numbers(runs: _Runs, column: str) -> list[float]:
    return [math.nan if pd.isna(run[column]) else float(run[column]) for run in runs]


def _count_known(runs: _Runs, column: str) -> int:
    return sum(not math.isnan(value) for value in _numbers(runs, column))


def _with_interval(runs: _Runs, stem: str, unit: str = "", bounds: tuple[float, float] = (0, 1)) -> dict[str, float]:
    bounds = (-1, 1) if stem.startswith("forgetting") else bounds  # Later tasks may also improve an earlier one.
    names = [stem + unit, f"{stem}_low{unit}", f"{stem}_high{unit}"]
    return dict(zip(names, mean_with_interval(_numbers(runs, stem + unit), *bounds), strict=True))


def _score_columns(runs: _Runs, records: Sequence[RunRecord], metrics: Iterable[Metric]) -> dict[str, Any]:
    groups = [record.jobs.shut_out_groups if record.jobs else [] for record in records]
    row: dict[str, Any] = {"metric": _metric_name(runs), "shut_out_groups": _in_some_seeds(groups)}
    for metric in metrics:
        row |= _with_interval(runs, f"final_{metric.name}", bounds=metric.bounds)
    if "lost_classes" in runs[0]:
        row["lost_classes"] = _in_some_seeds([record.classes.lost if record.classes else [] for record in records])
    return row


def _metric_name(runs: _Runs) -> str:
    """A run that failed may not say."""
    return str(max(run["metric"] for run in runs))


def _in_some_seeds(names_by_seed: Sequence[Iterable[str]]) -> str:
    """The names, each with its number of seeds unless it is in all."""
    counts, seeds = Counter(name for names in names_by_seed for name in names), len(names_by_seed)
    return "; ".join(name if n == seeds else f"{name} ({n} of {seeds} seeds)" for name, n in sorted(counts.items()))


def _count_columns(runs: _Runs) -> dict[str, float]:
    row: dict[str, float] = {"sustained": _count_known(runs, "sustained_time_to_target_s")}
    for stem in ("time_to_target", "sustained_time_to_target"):
        row[f"{stem}_median_s"] = median_time_s(_numbers(runs, f"{stem}_s")) if _is_timed(runs) else math.nan
    statuses = Counter(run["status"] for run in runs)
    return row | {f"{status}_runs": statuses[status] for status in ("failed", "stalled", "unfinished")}


def _is_timed(runs: _Runs) -> bool:
    """Whether a missing time means "never": there is a target, and something was evaluated against it."""
    return not math.isnan(runs[0]["target"]) and any(run["was_evaluated"] for run in runs)


def _rival(runs: _Runs, baselines: list[_Runs], keys: list[str]) -> _Runs:
    """The baseline's only setting, or else the one that agrees with these runs in `keys`. It must have their target.

    Where the baseline has a sweep of its own, its fastest setting counts, so that no speed-up is flattered.
    """
    run = runs[0]
    for key in keys if len(baselines) > 1 else ():
        same = [each for each in baselines if each[0][key] == run[key]]
        baselines = same or [each for each in baselines if NOT_SWEPT in (run[key], each[0][key])]
    if not baselines:
        return []
    rival = min(baselines, key=lambda each: lateness(_numbers(each, "time_to_target_s")))
    has_same_target = rival[0]["target"] == run["target"] or (pd.isna(rival[0]["target"]) and pd.isna(run["target"]))
    return rival if has_same_target and _metric_name(runs) in ("", _metric_name(rival)) else []


def lateness(times_s: Sequence[float]) -> tuple[float, float]:
    """Puts settings in order: by the share of their seeds that never reached the target, then by the others' mean."""
    reached_s = [each for each in times_s if not math.isnan(each)]
    return 1 - len(reached_s) / len(times_s), math.fsum(reached_s) / max(len(reached_s), 1)


def paired_by_seed(runs: _Runs, rival: _Runs) -> tuple[_Runs, _Runs]:
    rivals = {run["seed"]: run for run in rival}
    ours = [run for run in runs if run["seed"] in rivals]
    return ours, [rivals[run["seed"]] for run in ours]


def _speedup_columns(stem: str, ours: _Runs, theirs: _Runs, column: str) -> dict[str, float]:
    interval = speedup_with_interval(_numbers(ours, column), _numbers(theirs, column))
    return dict(zip([stem, f"{stem}_low", f"{stem}_high"], interval, strict=True))


def _paired_columns(runs: _Runs, rival: _Runs) -> dict[str, float]:
    ours, theirs = paired_by_seed(runs, rival if rival and _is_timed(rival) else [])
    times_s, baseline_s = _numbers(ours, "time_to_target_s"), _numbers(theirs, "time_to_target_s")
    to_beat_s = [_time_to_beat_s(run, time_s) for run, time_s in zip(theirs, baseline_s, strict=True)]
    row = _speedup_columns("speedup", ours, theirs, "time_to_target_s")
    return row | {"faster": count_faster(times_s, to_beat_s), "paired": len(ours)}


def _further_speedups(runs: _Runs, rival: _Runs) -> dict[str, float]:
    pairs = paired_by_seed(runs, rival)
    of_equal_work = pairs if all(map(_did_equal_work, *pairs)) else ([], [])
    sustained = _speedup_columns("sustained_speedup", *pairs, "sustained_time_to_target_s")
    return sustained | _speedup_columns("stop_speedup", *of_equal_work, "end_s")


def _did_equal_work(run: dict[Any, Any], baseline: dict[Any, Any]) -> bool:
    """Whether both stopped at the same count, or at the end of their task streams."""
    limit = run["cause"]
    is_counted = limit in ("versions", "uploads") and run[limit] == baseline[limit]
    return bool(limit == baseline["cause"] and (is_counted or limit == "tasks"))


def _time_to_beat_s(baseline: Any, time_s: float) -> float:
    """A baseline that crashed, or was stopped at a lower target, says nothing of what came after."""
    if not baseline["was_evaluated"]:
        return 0.0
    return float(baseline["end_s"]) if math.isnan(time_s) and baseline["cause"] == "target" else time_s


def _job_columns(records: Sequence[RunRecord]) -> dict[str, Any]:
    known = [record.jobs for record in records if record.jobs]
    devices = _in_some_seeds([record.jobs.shut_out_devices if record.jobs else [] for record in records])
    return staleness_columns(known if len(known) == len(records) else []) | {"shut_out_devices": devices}


def mean_with_interval(
    values: Sequence[float], lowest: float = -math.inf, highest: float = math.inf
) -> tuple[float, float, float]:
    """The mean and its 95% Student-t interval, cut to what is possible. One missing value leaves all three missing."""
    mean = float(np.mean(values))
    if len(values) < 2 or not math.isfinite(mean):
        return mean, math.nan, math.nan
    from scipy.special import stdtrit  # Slow to import, and one seed has no interval.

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


def _late_if_never(times_s: Sequence[float]) -> list[float]:
    return [math.inf if math.isnan(each) else each for each in times_s]
