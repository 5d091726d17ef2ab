"""What a run's jobs say about staleness, and about the work that was done in vain."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from simfl.results.statistics import quantile_of_counts

_TEXTS = ["device", "outcome", "failure"]
_TIMES = ["start_s", "downloaded_s", "trained_s", "end_s", "held_s", "compute_s"]
_COLUMNS = {"client", "staleness", "bytes_down", "bytes_up", "energy_j", *_TEXTS, *_TIMES}
_MOST_CLIENTS_LISTED = 50


def read_jobs(path: Path, *further_columns: str) -> pd.DataFrame:
    """The columns of an updates.csv that reports use."""
    jobs = pd.read_csv(
        path,
        usecols=_COLUMNS.union(further_columns).__contains__,
        dtype=dict.fromkeys(_TEXTS, "object") | dict.fromkeys([*_TIMES, "staleness", "energy_j"], "float64"),
        keep_default_na=False,  # A device may be called "NA".
        na_values=[""],
    )
    return jobs.assign(held_s=jobs["held_s"].fillna(0.0) if "held_s" in jobs else 0.0)


@dataclass(frozen=True)
class JobStatistics:
    arrivals: Counter[tuple[str, int, str]]
    """The number of uploads by device, staleness and outcome."""
    wasted_update_share: float
    wasted_time_share: float
    offline_time_share: float
    """Of the jobs that were lost because their client went offline, which is not the server's doing."""
    held_s: float
    busy_s: float
    compute_s: float
    shut_out_clients: dict[int, str]
    """Each such client's device."""
    shut_out_devices: list[str]

    @classmethod
    def of(cls, jobs: pd.DataFrame) -> Self:
        outcome = jobs["outcome"].to_numpy()
        has_ended, is_applied = outcome != "unfinished", outcome == "applied"
        has_arrived = jobs["staleness"].notna().to_numpy()
        went_offline = jobs["failure"].to_numpy() == "went offline"
        is_wasted = has_ended & ~is_applied & ~went_offline
        has_tried = has_ended & (has_arrived | is_wasted)
        busy_s = (jobs["end_s"] - jobs["start_s"]).to_numpy()
        held_s = float(jobs["held_s"].sum())
        clients, devices = jobs["client"].to_numpy(), jobs["device"].to_numpy()
        staleness = jobs["staleness"].to_numpy()[has_arrived].astype(int).tolist()
        is_shut_out = has_tried & ~np.isin(clients, clients[is_applied])
        return cls(
            Counter(zip(devices[has_arrived], staleness, outcome[has_arrived], strict=True)),
            _share(is_wasted.sum(), has_ended.sum()),
            _share(busy_s[is_wasted].sum() + held_s, busy_s.sum() + held_s),
            _share(busy_s[went_offline].sum(), busy_s.sum() + held_s),
            held_s,
            float(busy_s.sum()),
            float(jobs["compute_s"].sum()) if "compute_s" in jobs else math.nan,
            dict(sorted(zip(clients[is_shut_out].tolist(), devices[is_shut_out], strict=True))),
            sorted(set(devices[has_tried]) - set(devices[is_applied])),
        )


def job_columns(jobs: JobStatistics | None) -> dict[str, Any]:
    """A run's cells in runs.csv."""
    numbers = [str(client) for client in jobs.shut_out_clients] if jobs else []
    listed = numbers[:_MOST_CLIENTS_LISTED] + ["..."] * (len(numbers) > _MOST_CLIENTS_LISTED)
    return staleness_columns([jobs] if jobs else []) | {
        "wasted_update_share": jobs.wasted_update_share if jobs else math.nan,
        "wasted_time_share": jobs.wasted_time_share if jobs else math.nan,
        "held_s": jobs.held_s if jobs else math.nan,
        "shut_out_clients": len(numbers) if jobs else None,
        "shut_out_client_numbers": " ".join(listed),
        "shut_out_devices": "; ".join(jobs.shut_out_devices if jobs else []),
    }


def staleness_columns(runs: Iterable[JobStatistics]) -> dict[str, float]:
    """The distribution over all uploads of these runs, the dropped ones too."""
    pooled: Counter[int] = Counter()
    for run in runs:
        for (_, staleness, _), count in run.arrivals.items():
            pooled[staleness] += count
    counts = pd.Series(pooled, dtype=int)
    return {
        "staleness_mean": _share(sum(value * count for value, count in pooled.items()), pooled.total()),
        "staleness_median": quantile_of_counts(counts, 0.5),
        "staleness_p95": quantile_of_counts(counts, 0.95),
        "staleness_max": max(pooled, default=math.nan),
    }


def spent_by(jobs: pd.DataFrame, times_s: "pd.Series[float]") -> dict[str, Any]:
    """The bytes and energy of the jobs that had ended by each time. Energy is NaN unless every job's is known."""
    jobs = jobs.sort_values("end_s", kind="stable")
    ended = np.searchsorted(jobs["end_s"].to_numpy(), times_s.to_numpy(), side="right")
    size_bytes, energy_j = jobs["bytes_down"] + jobs["bytes_up"], jobs["energy_j"]
    return {
        "bytes": np.cumsum([0, *size_bytes.tolist()])[ended],
        "energy_j": math.nan if energy_j.hasnans else np.cumsum([0.0, *energy_j.tolist()])[ended],
    }


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan
