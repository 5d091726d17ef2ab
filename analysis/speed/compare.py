"""Run simfl, pfl and a plain loop in turn on the same work, as whole processes. Keep the machine idle."""

import argparse
import json
import os
import sys
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.speed.job import JOBS, Job
from analysis.speed.processes import Usage, measure, measure_simfl

SEEDS = (0, 1, 2)
TRIAL_SHARE = 0.2
WITH_RUNNING_STATISTICS = ("resnet20", "resnet18")
"""pfl does not average those, so it would not be doing the same work."""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", choices=JOBS)
parser.add_argument("--data", help="a data set's name or an .npz file; by default fashion-mnist, or cifar10")
parser.add_argument("--pfl-python", default=sys.executable, help="a Python that has pfl and simfl")
options = parser.parse_args()
cores = len(os.sched_getaffinity(0))


def run_peer(peer: str, job: Job, settings: dict[str, Any]) -> Usage:
    python = options.pfl_python if peer == "pfl_fedavg" else sys.executable
    return measure(python, "-m", f"analysis.speed.{peer}", json.dumps(asdict(job)), json.dumps(settings))


def fastest_settings(peer: str, job: Job) -> dict[str, Any]:
    """The layout first, and then the number of threads."""
    trial = replace(job, rounds=round(TRIAL_SHARE * job.rounds))

    @cache
    def wall_s(threads: int, channels_last: bool) -> float:
        return run_peer(peer, trial, {"threads": threads, "channels_last": channels_last}).wall_s

    channels_last = min((False, True), key=lambda last: wall_s(cores, last))
    return {"threads": min((1, cores), key=lambda count: wall_s(count, channels_last)), "channels_last": channels_last}


def figures(usage: Usage, accuracy: float) -> dict[str, float]:
    return {"wall_s": usage.wall_s, "peak_mb": max(usage.memory_mb), "accuracy": accuracy}


job = replace(JOBS[options.model], data=options.data or JOBS[options.model].data)
names = ["plain_loop", *([] if options.model in WITH_RUNNING_STATISTICS else ["pfl_fedavg"])]
peers = {peer: fastest_settings(peer, job) for peer in names}
rows = []
for seed in SEEDS:
    for peer, settings in peers.items():
        usage = run_peer(peer, replace(job, seed=seed), settings)
        rows.append({"tool": peer, "seed": seed, **settings, **figures(usage, float(usage.output.split()[-1]))})
    usage, run = measure_simfl("run", replace(job, seed=seed).scenario(), "-j", cores)
    rows.append({"tool": "simfl", "seed": seed, "threads": cores, **figures(usage, run["final_accuracy"])})
table = pd.DataFrame(rows).assign(**json.loads(measure(sys.executable, "-m", "analysis.speed.processor").output))
table.to_csv(Path(__file__).with_name(f"compare_{options.model}.csv"), index=False, float_format="%.4g")
summary = table.groupby("tool").agg({"wall_s": "mean", "peak_mb": "max", "accuracy": ["mean", "min", "max"]})
summary["wall_s", "times_simfl"] = summary["wall_s", "mean"] / summary["wall_s", "mean"]["simfl"]
print(table.round(3).to_string(index=False), summary.round(3).to_string(), sep="\n\n")
