"""What Oort adds to the host time of a plan's job, among 100,000 clients. Keep the machine idle."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from analysis.speed.processes import measure_simfl

CLIENTS = 100_000
CASES = [("fedavg", 100, 50_000), ("fedbuff", 100, 50_000), ("fedbuff", 10, 50_000), ("fedavg", 10, 500_000)]
"""The rule, the concurrency and the jobs. Oort scores all tried clients each round, and the last case tries all."""


def ms_per_job(data: Path, rule: str, concurrency: int, jobs: int, selection: str) -> float:
    scenario: dict[str, Any] = {
        "data": {"path": str(data)},
        "model": "mlp",
        "fleet": [{"count": CLIENTS, "device": "raspberry-pi-4", "link": "lte", "slowdown": {"uniform": [1, 5]}}],
        "server": {"concurrency": concurrency},
        "algorithms": [{"name": rule, "selection": selection}],
        "stop": {"uploads": jobs},
    }
    return float(1000 * measure_simfl("plan", scenario)[1]["run_s"] / jobs)


with TemporaryDirectory() as folder:
    inputs, labels = np.zeros((5 * CLIENTS, 4), np.float32), np.arange(5 * CLIENTS) % 2
    np.savez(path := Path(folder, "data.npz"), x_train=inputs, y_train=labels, x_test=inputs[:9], y_test=labels[:9])
    rows = [[*case, ms_per_job(path, *case, "uniform"), ms_per_job(path, *case, "oort")] for case in CASES]
table = pd.DataFrame(rows, columns=["rule", "concurrency", "jobs", "uniform_ms", "oort_ms"])
table["ratio"] = table["oort_ms"] / table["uniform_ms"]
table.to_csv(Path(__file__).with_suffix(".csv"), index=False, float_format="%.3g")
print(table.round(2).to_string(index=False))
