"""Run the comparison's jobs on a GPU and on all cores in turn, as whole processes. Keep the machine idle."""

import argparse
import os
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch

from analysis.speed.job import JOBS
from analysis.speed.processes import measure_simfl

TURNS = ("cuda", "cpu", "cuda", "cpu")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("models", nargs="+", choices=JOBS)
parser.add_argument("--data", required=True, help="a data set's name or an .npz file")
options = parser.parse_args()

rows = []
for model in options.models:
    scenario = replace(JOBS[model], data=options.data).scenario()
    for accelerator in TURNS:
        usage, run = measure_simfl("run", scenario, "--accelerator", accelerator)
        figures = {name: run[name] for name in ("run_s", "end_s", "final_accuracy", "final_loss")}
        rows.append({"model": model, "accelerator": accelerator, "wall_s": round(usage.wall_s, 1), **figures})
machine = {"gpu": torch.cuda.get_device_name(), "cores": len(os.sched_getaffinity(0)), "torch": torch.__version__}
table = pd.DataFrame([row | machine for row in rows])
table.to_csv(Path(__file__).with_suffix(".csv"), index=False)
print(table.to_string(index=False))
