"""One run's files, read once and boiled down to its measures, so that a large study fits in memory."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from simfl.charts import PartChart
from simfl.errors import InputError, describe
from simfl.files import content_digest
from simfl.results import folder as files
from simfl.results.older import check_totals, undeclared_charts

_TEXTS = ["device", "outcome", "failure"]
_TIMES = ["start_s", "downloaded_s", "trained_s", "end_s", "held_s", "compute_s"]
_COLUMNS = {"client", "staleness", "bytes_down", "bytes_up", "energy_j", *_TEXTS, *_TIMES}
_MOST_CLIENTS_LISTED = 50
MODES = ("known", "unknown")
MEASURES = [f"{measure}_{mode}" for measure in ("final_mean", "forgetting") for mode in MODES]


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
            arrivals=Counter(zip(devices[has_arrived], staleness, outcome[has_arrived], strict=True)),
            wasted_update_share=_share(is_wasted.sum(), has_ended.sum()),
            wasted_time_share=_share(busy_s[is_wasted].sum() + held_s, busy_s.sum() + held_s),
            offline_time_share=_share(busy_s[went_offline].sum(), busy_s.sum() + held_s),
            held_s=held_s,
            busy_s=float(busy_s.sum()),
            compute_s=float(jobs["compute_s"].sum()) if "compute_s" in jobs else math.nan,
            shut_out_clients=dict(sorted(zip(clients[is_shut_out].tolist(), devices[is_shut_out], strict=True))),
            shut_out_devices=sorted(set(devices[has_tried]) - set(devices[is_applied])),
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


def continual_measures(scores: pd.DataFrame, outcome: dict[str, Any]) -> dict[str, float]:
    """Means over the clients and tasks of a tasks.csv. They are missing unless every client finished its stream."""
    is_last = scores["after_task"] == outcome["tasks"]
    if scores.loc[is_last, "client"].nunique() < outcome["clients"]:
        return dict.fromkeys(MEASURES, math.nan)
    found: dict[str, Any] = {}
    for mode in MODES:
        accuracy = scores.set_index(["client", "task"])[f"accuracy_{mode}"]
        final, best_earlier = accuracy[is_last.to_numpy()], accuracy[~is_last.to_numpy()].groupby(level=[0, 1]).max()
        found |= {f"final_mean_{mode}": final.mean(), f"forgetting_{mode}": (best_earlier - final).mean()}
    return {name: float(found[name]) for name in MEASURES}


def crossing_s(curve: pd.DataFrame, target: float, in_a_row: int = 1) -> float:
    """The time of the first of `in_a_row` evaluations at or above the target, or NaN."""
    has_held = (curve["accuracy"] >= target).rolling(in_a_row).sum() == in_a_row
    return float(curve["time_s"].shift(in_a_row - 1)[has_held].min())


def quantile_of_counts(counts: "pd.Series[Any]", share: float) -> float:
    """The least value of the index that has at least `share` of the counts at or below it."""
    running = counts.sort_index().cumsum()
    if running.empty:
        return math.nan
    return float(running.index[running >= round(share * running.iloc[-1], 6)][0])


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan


@dataclass(frozen=True, eq=False)
class RunRecord:
    outcome: dict[str, Any]
    jobs: JobStatistics | None = None
    """None if the run failed or is unfinished."""
    curve: pd.DataFrame | None = None
    """The evaluations, with the `bytes` and `energy_j` spent by then. None for a plan, too."""
    fingerprint: tuple[str, str] | None = None
    """Equal for runs that came out identical."""
    continual: dict[str, float] = field(default_factory=dict)
    """The measures of a run with task streams."""
    divergence: str = ""
    """The signs of it in words, if the run diverged."""
    charts: list[PartChart] = field(default_factory=list)
    """The charts that its parts declared."""

    @classmethod
    def read(cls, run_folder: Path) -> Self:
        outcome = files.read_outcome(run_folder) or {"status": "unfinished"}
        if outcome["status"] in ("failed", "unfinished"):
            return cls(outcome)
        try:
            if "checksums" not in outcome:
                check_totals(run_folder, outcome)
            jobs, curve = read_jobs(run_folder / files.UPDATES_FILE), None
            if (run_folder / files.CURVE_FILE).exists():
                curve = pd.read_csv(run_folder / files.CURVE_FILE, usecols=["time_s", "accuracy"], dtype="float64")
                curve = curve.assign(**spent_by(jobs, curve["time_s"]))
            statistics = JobStatistics.of(jobs)
            tasks_file = run_folder / files.TASKS_FILE
            continual = continual_measures(pd.read_csv(tasks_file), outcome) if "tasks" in outcome else {}
            divergence = files.why_diverged(run_folder, outcome)
        except files.DamagedRun:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise files.DamagedRun(run_folder, f"a table cannot be read ({describe(error)})") from None
        family = outcome.get("family")
        return cls(
            outcome={"cancelled": 0} | outcome,  # Older runs had no such outcome.
            jobs=statistics,
            curve=curve,
            fingerprint=(family, content_digest(run_folder / files.UPDATES_FILE)) if family else None,
            continual=continual,
            divergence=divergence,
            charts=files.read_charts(run_folder) or undeclared_charts(outcome),
        )


def read_records(folder: Path, paths: Iterable[str]) -> dict[str, RunRecord]:
    """By their paths from `folder`. All damaged runs are refused at once, so that one repair is enough."""
    records, damaged = {}, []
    for path in paths:
        try:
            # Resolved, because the paths of a comparison climb out of a folder that may not exist yet.
            records[path] = RunRecord.read((folder / path).resolve())
        except files.DamagedRun as damage:
            damaged.append(damage)
    if not damaged:
        return records
    if any(files.numerics_revision(damage.run_folder) == 1 for damage in damaged):
        repair = "This simfl cannot repeat the runs of simfl 0.1, so restore the files from a copy."
    else:
        repair = "Repeat the command that made the folder: it does only the damaged runs again."
    give_up = f"Or delete a damaged run's {files.OUTCOME_FILE}, and it counts as unfinished."
    raise InputError("\n".join([*map(str, damaged), f"{repair} {give_up}"]))
