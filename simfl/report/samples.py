"""The few runs that are shown job by job, and their jobs cut into phases."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from simfl.results.folder import UPDATES_FILE
from simfl.results.jobs import read_jobs
from simfl.results.tables import Results

MOST_RUNS = 4
_MOST_JOBS = 2000


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    path: str
    jobs: pd.DataFrame
    """The first ones to start, in that order."""
    total_jobs: int


def sample_runs(results: Results) -> list[Sample]:
    """The first run of each of the first algorithms."""
    has_jobs = results.runs[[bool(results.records[path].jobs) for path in results.runs["path"]]]
    samples = []
    for run in has_jobs.drop_duplicates("algorithm").head(MOST_RUNS).to_dict("records"):
        is_a_parts = "overhead_s" in results.records[run["path"]].outcome.get(
            "columns", []
        )  # And means something else.
        jobs = read_jobs(results.folder / run["path"] / UPDATES_FILE, *([] if is_a_parts else ["overhead_s"]))
        first = jobs.sort_values("start_s", kind="stable").head(_MOST_JOBS)
        samples.append(Sample(results.run_name(run), run["path"], first, len(jobs)))
    return [sample for sample in samples if sample.total_jobs]


def phases(jobs: pd.DataFrame) -> pd.DataFrame:
    """A row per phase that took time. A job that was cut short ends in the phase that it had reached."""
    end_s = jobs["end_s"]
    downloaded_s, trained_s = jobs["downloaded_s"].fillna(end_s), jobs["trained_s"].fillna(end_s)
    ready_s = downloaded_s + jobs.get("overhead_s", 0.0)
    # The file's rounding must leave no sliver of training to a job that ended in its overhead.
    ready_s = ready_s.mask(np.isclose(ready_s, trained_s, rtol=1e-12, atol=0), trained_s)
    edges_s = [jobs["start_s"], downloaded_s, ready_s, trained_s, end_s, end_s + jobs["held_s"]]
    parts = [
        jobs[["client", "device", "outcome", "staleness"]].assign(phase=name, from_s=edges_s[at], to_s=edges_s[at + 1])
        for at, name in enumerate(["download", "overhead", "train", "upload", "held"])
    ]
    table = pd.concat(parts).assign(job_end_s=pd.concat([end_s] * len(parts)).to_numpy())
    table = table.assign(ends_job=table.pop("job_end_s") == table["to_s"])
    return table[table["to_s"] > table["from_s"]].sort_values(["from_s", "client"], kind="stable")
