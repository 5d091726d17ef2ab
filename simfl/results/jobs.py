"""A run's updates.csv, boiled down to staleness, waste and what each group contributed."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from simfl.results.folder import OUTCOMES

_TEXTS = ["device", "outcome", "failure"]
_TIMES = ["start_s", "downloaded_s", "trained_s", "end_s", "held_s", "compute_s"]
_COLUMNS = {"client", "staleness", "weight", "bytes_down", "bytes_up", "energy_j", *_TEXTS, *_TIMES}
_MOST_CLIENTS_LISTED = 50


def read_jobs(path: Path, outcome: Mapping[str, Any], *further_columns: str) -> pd.DataFrame:
    """The columns of an updates.csv that reports use. In a run that recorded no groups, each device stands for one."""
    jobs = pd.read_csv(
        path,
        usecols=_COLUMNS.union(further_columns).__contains__,
        dtype=dict.fromkeys(_TEXTS, "object") | dict.fromkeys([*_TIMES, "staleness", "weight", "energy_j"], "float64"),
        keep_default_na=False,  # A device may be called "NA".
        na_values=[""],
    )
    # Not the file's own column, which a part may have taken for something else.
    groups = groups_of(jobs["client"], outcome) if "groups" in outcome else jobs["device"]
    return jobs.assign(held_s=jobs["held_s"].fillna(0.0) if "held_s" in jobs else 0.0, group=groups)


def groups_of(clients: "pd.Series[int]", outcome: Mapping[str, Any]) -> NDArray[Any]:
    ends = np.cumsum([group["clients"] for group in outcome["groups"]])
    names = np.array([group["name"] for group in outcome["groups"]], dtype=object)
    return names[np.searchsorted(ends, clients.to_numpy(), side="right")]


def group_title(group: str, device: str) -> str:
    """A group with no name of its own is easier to know by its board."""
    return f"{group} ({device})" if group.startswith("fleet.") else group


@dataclass(frozen=True)
class JobStatistics:
    arrivals: Counter[tuple[str, str, int, str]]
    """The number of uploads by group, device, staleness and outcome."""
    wasted_update_share: float
    wasted_time_share: float
    offline_time_share: float
    """Of the jobs that were lost because their client went offline, which is not the server's doing."""
    held_s: float
    busy_s: float
    compute_s: float
    shut_out_clients: dict[int, tuple[str, str]]
    """Each such client's device and group."""
    shut_out_devices: list[str]
    shut_out_groups: list[str]
    groups: list[dict[str, Any]]
    """The run's rows of groups.csv."""

    @classmethod
    def of(cls, jobs: pd.DataFrame, run_outcome: Mapping[str, Any]) -> Self:
        outcome = jobs["outcome"].to_numpy()
        has_ended, is_applied = outcome != "unfinished", outcome == "applied"
        has_arrived = jobs["staleness"].notna().to_numpy()
        went_offline = jobs["failure"].to_numpy() == "went offline"
        is_wasted = has_ended & ~is_applied & ~went_offline
        has_tried = has_ended & (has_arrived | is_wasted)
        busy_s = (jobs["end_s"] - jobs["start_s"]).to_numpy()
        held_s = float(jobs["held_s"].sum())
        clients, devices, groups = (jobs[name].to_numpy() for name in ("client", "device", "group"))
        staleness = jobs["staleness"].to_numpy()[has_arrived].astype(int).tolist()
        is_shut_out = has_tried & ~np.isin(clients, clients[is_applied])
        places = zip(devices[is_shut_out], groups[is_shut_out], strict=True)
        shut_out = dict(sorted(zip(clients[is_shut_out].tolist(), places, strict=True)))
        arrivals = zip(groups[has_arrived], devices[has_arrived], staleness, outcome[has_arrived], strict=True)
        return cls(
            arrivals=Counter(arrivals),
            wasted_update_share=_share(is_wasted.sum(), has_ended.sum()),
            wasted_time_share=_share(busy_s[is_wasted].sum() + held_s, busy_s.sum() + held_s),
            offline_time_share=_share(busy_s[went_offline].sum(), busy_s.sum() + held_s),
            held_s=held_s,
            busy_s=float(busy_s.sum()),
            compute_s=float(jobs["compute_s"].sum()) if "compute_s" in jobs else math.nan,
            shut_out_clients=shut_out,
            shut_out_devices=sorted(set(devices[has_tried]) - set(devices[is_applied])),
            shut_out_groups=sorted(set(groups[has_tried]) - set(groups[is_applied])),
            groups=_group_rows(jobs, run_outcome, Counter(group for _, group in shut_out.values())),
        )


def _group_rows(jobs: pd.DataFrame, outcome: Mapping[str, Any], shut_out: Counter[str]) -> list[dict[str, Any]]:
    groups = outcome.get("groups") or [{"name": name, "device": name} for name in sorted(set(jobs["device"]))]
    names, outcomes, staleness = (jobs[name].to_numpy() for name in ("group", "outcome", "staleness"))
    weights = jobs["weight"].to_numpy() if "weight" in jobs else np.zeros(len(jobs))
    all_samples, rows = sum(group.get("samples", 0) for group in groups), []
    for group in groups:
        is_own = names == group["name"]
        counts = Counter(outcomes[is_own])
        row = {"group": group["name"], "device": group["device"]}
        if "samples" in group:
            row |= {key: group[key] for key in ("clients", "samples")} | {"data_share": group["samples"] / all_samples}
        row |= {"weight_share": _share(np.nansum(weights[is_own]), np.nansum(weights))}
        row |= {name: counts[name] for name in OUTCOMES}
        row |= {"staleness_mean": _share(np.nansum(staleness[is_own]), np.isfinite(staleness[is_own]).sum())}
        scores = {name: math.nan if score is None else score for name, score in group.get("scores", {}).items()}
        rows.append(row | {"shut_out_clients": shut_out[group["name"]]} | scores)
    return rows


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
        for (_, _, staleness, _), count in run.arrivals.items():
            pooled[staleness] += count
    counts = pd.Series(pooled, dtype=int)
    return {
        "staleness_mean": _share(sum(value * count for value, count in pooled.items()), pooled.total()),
        "staleness_median": quantile_of_counts(counts, 0.5),
        "staleness_p95": quantile_of_counts(counts, 0.95),
        "staleness_max": max(pooled, default=math.nan),
    }


def quantile_of_counts(counts: "pd.Series[Any]", share: float) -> float:
    """The least value of the index that has at least `share` of the counts at or below it."""
    running = counts.sort_index().cumsum()
    if running.empty:
        return math.nan
    return float(running.index[running >= round(share * running.iloc[-1], 6)][0])


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan
