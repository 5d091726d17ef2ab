"""Run simfl, pfl and a plain loop in turn on the same work, as whole processes. Keep the machine idle."""

import argparse
import os
import sys
from dataclasses import astuple, replace
from pathlib import Path

import pandas as pd

from analysis.speed.job import Job
from analysis.speed.processes import Usage, measure, measure_simfl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", choices=["lenet5", "resnet20"])
parser.add_argument("--data", help="a data set's name or an .npz file; by default fashion-mnist, or cifar10")
parser.add_argument("--pfl-python", default=sys.executable, help="a Python that has pfl and simfl")
options = parser.parse_args()

if options.model == "lenet5":
    job, trial_rounds, peers = Job(options.data or "fashion-mnist", "lenet5", 100, 100), 5, ["pfl_fedavg", "plain_loop"]
else:  # pfl does not average batch-norm statistics, so it would not be doing the same work.
    job, trial_rounds, peers = Job(options.data or "cifar10", "resnet20", 40, 10), 1, ["plain_loop"]
cores = len(os.sched_getaffinity(0))


def run_peer(peer: str, job: Job, threads: int) -> Usage:
    python = options.pfl_python if peer == "pfl_fedavg" else sys.executable
    return measure(python, "-m", f"analysis.speed.{peer}", *astuple(job), threads)


def row(tool: str, threads: int, usage: Usage, accuracy: float) -> dict[str, object]:
    return {
        "tool": tool,
        "threads": threads,
        "wall_s": usage.wall_s,
        "peak_mb": max(usage.memory_mb),
        "accuracy": accuracy,
    }


rows = []
for peer in peers:
    trials = {count: run_peer(peer, replace(job, rounds=trial_rounds), count).wall_s for count in {1, cores}}
    best = min(trials, key=trials.__getitem__)
    usage = run_peer(peer, job, best)
    rows.append(row(peer, best, usage, float(usage.output.split()[-1])))
usage, result = measure_simfl("run", job.scenario(), "-j", cores)
rows.append(row("simfl", cores, usage, result["final_accuracy"]))
table = pd.DataFrame(rows)
table["times_simfl"] = table["wall_s"] / usage.wall_s
table.to_csv(Path(__file__).with_name(f"compare_{job.model}.csv"), index=False, float_format="%.4g")
print(table.round(3).to_string(index=False))
