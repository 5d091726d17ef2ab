"""How many jobs a second a plan does, against simfl 0.1.0, and what a million of them need. Keep the machine idle."""

import argparse
import io
import resource
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from analysis.speed.processes import Usage, measure

RELEASE = "79a1a4e"
CHECKOUT = Path(__file__).parents[2]
FEW_JOBS, MANY_JOBS = 5000, 105_000
TURNS = 3
MILLION = 1_000_000

PIS = {"device": "raspberry-pi-4", "slowdown": {"uniform": [1, 5]}}
BASE = {"data": "fashion-mnist", "model": "lenet5"}
EVERYDAY = BASE | {"fleet": [PIS | {"count": 100, "link": "wifi"}]}
SHARED = {"concurrency": 1000, "ingress": "100 Mbit/s", "egress": "100 Mbit/s"}
LARGE = BASE | {"fleet": [PIS | {"count": 50_000, "link": "lte"}], "server": SHARED, "algorithms": ["fedasync"]}
CASES: dict[str, dict[str, Any]] = {
    "FedAsync, 50,000 clients, 1,000 in flight on shared server links": LARGE,
    "FedAvg, 100 Pis on Wi-Fi": EVERYDAY | {"algorithms": ["fedavg"]},
    "FedBuff, 100 Pis on Wi-Fi": EVERYDAY | {"algorithms": ["fedbuff"]},
}


def plan(code: Path, scenario: dict[str, Any], jobs: int, folder: Path) -> Usage:
    """With the simfl in `code`, since `python -m` looks in the current folder first."""
    YAML().dump(scenario | {"stop": {"uploads": jobs}}, file := folder / "scenario.yaml")
    with chdir(code):
        return measure(sys.executable, "-m", "simfl", "plan", file, "-o", folder / "out")


def cpu_s(code: Path, scenario: dict[str, Any], jobs: int) -> float:
    """Of the whole process, with its report."""
    with TemporaryDirectory() as folder:
        before_s = children_cpu_s()
        plan(code, scenario, jobs, Path(folder))
        return children_cpu_s() - before_s


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def jobs_per_s(code: Path, scenario: dict[str, Any]) -> float:
    """From the slope between two lengths, which leaves out what either version pays only once."""
    return (MANY_JOBS - FEW_JOBS) / (cpu_s(code, scenario, MANY_JOBS) - cpu_s(code, scenario, FEW_JOBS))


def unpack_release(folder: Path) -> None:
    archive = subprocess.check_output(["git", "archive", RELEASE, "simfl", "device_profiles"], cwd=CHECKOUT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    (folder / "device_profiles").rename(folder / "simfl" / "device_profiles")  # As an installer would.


def speed(folder: Path) -> Iterator[dict[str, Any]]:
    unpack_release(folder)
    for code in (folder, CHECKOUT):
        cpu_s(code, LARGE, 1)  # Python compiles the modules on their first use.
    for name, scenario in CASES.items():
        turns = [(jobs_per_s(folder, scenario), jobs_per_s(CHECKOUT, scenario)) for _ in range(TURNS)]
        ratios = [today / release for release, today in turns]
        yield {
            "case": name,
            "release_jobs_per_s": median(release for release, _ in turns),
            "jobs_per_s": median(today for _, today in turns),
            "ratio": median(ratios),
            "lowest_ratio": min(ratios),
            "highest_ratio": max(ratios),
        }


def million(folder: Path) -> Iterator[dict[str, Any]]:
    """The clients are taken in turn, since uniform draws would leave 1/e of them unused."""
    inputs, labels = np.zeros((5 * MILLION, 4), np.float32), np.arange(5 * MILLION) % 2
    np.savez(data := folder / "data.npz", x_train=inputs, y_train=labels, x_test=inputs[:9], y_test=labels[:9])
    scenario = LARGE | {"data": {"path": str(data)}, "model": "mlp", "fleet": [PIS | {"count": MILLION, "link": "lte"}]}
    rule = {"name": "fedasync", "selection": f"{Path(__file__).with_name('turns.py')}:InTurn"}
    usage = plan(CHECKOUT, scenario | {"algorithms": [rule]}, MILLION, folder)
    clients = pd.read_csv(next(folder.glob("out/plans/*/clients.csv")))
    yield {
        "clients_with_an_upload": (clients["applied"] > 0).sum(),
        "wall_s": usage.wall_s,
        "cpu_s": children_cpu_s(),
        # Linux's own record of the resident size, in KiB. Samples could miss the report's peak.
        "peak_mb": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    studies = {"speed": (speed, "plans.csv"), "million": (million, "plans_million.csv")}
    parser.add_argument("study", choices=studies)
    study, file_name = studies[parser.parse_args().study]
    with TemporaryDirectory() as scratch:
        table = pd.DataFrame(study(Path(scratch))).round(2)
    table.to_csv(Path(__file__).with_name(file_name), index=False)
    print(table.to_string(index=False))
