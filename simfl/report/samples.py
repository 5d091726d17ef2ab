"""The few runs that are shown job by job: their jobs cut into phases, and a trace of those."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from simfl.report.view import View
from simfl.results.folder import UPDATES_FILE
from simfl.results.jobs import read_jobs

MOST_RUNS = 4
_MOST_JOBS = 2000
TRACE_FILE = "trace.json"


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    """As tables write it."""
    title: str
    path: str
    jobs: pd.DataFrame
    """The first ones to start, in that order."""
    total_jobs: int


def sample_runs(view: View) -> list[Sample]:
    """The first run of each of the first settings that the figures feature."""
    results, samples = view.results, []
    firsts = [(each, run) for each in view.featured for run in each.runs[:1] if results.records[run["path"]].jobs]
    for setting, run in firsts[:MOST_RUNS]:
        # A part's column of this name means something else.
        is_a_parts = "overhead_s" in (outcome := results.records[run["path"]].outcome).get("columns", [])
        jobs = read_jobs(results.folder / run["path"] / UPDATES_FILE, outcome, *([] if is_a_parts else ["overhead_s"]))
        first = jobs.sort_values("start_s", kind="stable").head(_MOST_JOBS)
        samples.append(Sample(view.run_name(run), view.run_title(setting), run["path"], first, len(jobs)))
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
        jobs[["client", "group", "device", "outcome", "staleness"]].assign(
            phase=name, from_s=edges_s[at], to_s=edges_s[at + 1]
        )
        for at, name in enumerate(["download", "overhead", "train", "upload", "held"])
    ]
    table = pd.concat(parts).assign(job_end_s=pd.concat([end_s] * len(parts)).to_numpy())
    table = table.assign(ends_job=table.pop("job_end_s") == table["to_s"])
    return table[table["to_s"] > table["from_s"]].sort_values(["from_s", "client"], kind="stable")


def trace_text(samples: Sequence[Sample]) -> str:
    """In Chrome's JSON format, which Perfetto opens: a process per run, and a thread per client."""
    events = [event for process, sample in enumerate(samples, 1) for event in _trace_events(sample, process)]
    content = {"displayTimeUnit": "ms", "otherData": {"shows": trace_note(samples)}, "traceEvents": events}
    return json.dumps(content, separators=(",", ":"), allow_nan=False) + "\n"


def trace_note(samples: Sequence[Sample]) -> str:
    return " ".join(f"{_process_name(sample)}, from {sample.path}." for sample in samples)


def _process_name(sample: Sample) -> str:
    shown = "all" if len(sample.jobs) == sample.total_jobs else f"the first {len(sample.jobs)} of"
    return f"{sample.name} ({shown} {sample.total_jobs} jobs)"


def _trace_events(sample: Sample, process: int) -> Iterator[dict[str, Any]]:
    yield {"ph": "M", "pid": process, "name": "process_name", "args": {"name": _process_name(sample)}}
    # Perfetto takes thread 0 for the idle task, and a thread's number to be unique across processes.
    first_thread = process * 10_000_000
    for client, group, device in sorted(set(sample.jobs[["client", "group", "device"]].itertuples(index=False))):
        name = {"name": f"client {client} ({device if group == device else f'{group}, {device}'})"}
        yield {"ph": "M", "pid": process, "tid": first_thread + client, "name": "thread_name", "args": name}
    for phase in phases(sample.jobs).to_dict("records"):
        # Whole microseconds, so that rounding cannot make neighbours overlap.
        from_us, to_us = round(phase["from_s"] * 1e6), round(phase["to_s"] * 1e6)
        staleness = {} if math.isnan(phase["staleness"]) else {"staleness": int(phase["staleness"])}
        yield {
            "ph": "X",
            "pid": process,
            "tid": first_thread + phase["client"],
            "name": phase["phase"] + ("" if phase["outcome"] == "applied" else f" ({phase['outcome']})"),
            "ts": from_us,
            "dur": to_us - from_us,
            "args": {"outcome": phase["outcome"], **staleness},
        }
