"""A trace in Chrome's JSON format, which Perfetto opens: a process per run, and a thread per client."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

from simfl.report.samples import Sample, phases

TRACE_FILE = "trace.json"


def trace_text(samples: Sequence[Sample]) -> str:
    events = [event for process, sample in enumerate(samples, 1) for event in _events(sample, process)]
    content = {"displayTimeUnit": "ms", "otherData": {"shows": trace_note(samples)}, "traceEvents": events}
    return json.dumps(content, separators=(",", ":"), allow_nan=False) + "\n"


def trace_note(samples: Sequence[Sample]) -> str:
    return " ".join(f"{_title(sample)}, from {sample.path}." for sample in samples)


def _title(sample: Sample) -> str:
    shown = "all" if len(sample.jobs) == sample.total_jobs else f"the first {len(sample.jobs)} of"
    return f"{sample.name} ({shown} {sample.total_jobs} jobs)"


def _events(sample: Sample, process: int) -> Iterator[dict[str, Any]]:
    yield {"ph": "M", "pid": process, "name": "process_name", "args": {"name": _title(sample)}}
    # Perfetto takes thread 0 for the idle task, and a thread's number to be unique across processes.
    first_thread = process * 10_000_000
    for client, device in sorted(set(zip(sample.jobs["client"].tolist(), sample.jobs["device"], strict=True))):
        name = {"name": f"client {client} ({device})"}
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
