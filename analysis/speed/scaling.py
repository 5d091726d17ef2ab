"""How simfl's host time and memory grow with cores, dropped updates, fleets and jobs. Keep the machine idle."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.speed.processes import measure_simfl

Figures = Iterator[tuple[str, float]]

MIXED = [{"count": 100, "device": "raspberry-pi-4", "link": "wifi", "slowdown": {"uniform": [1, 5]}}]
BASE: dict[str, Any] = {"data": "fashion-mnist", "model": "lenet5", "fleet": MIXED, "algorithms": ["fedasync"]}


def cores() -> Figures:
    scenario = BASE | {"stop": {"uploads": 2000}, "evaluate": {"uploads": 2000}}
    (one, alone), (two, both) = (measure_simfl("run", scenario, "-j", count) for count in (1, 2))
    _, strict = measure_simfl("run", scenario | {"server": {"max_staleness": 4}}, "-j", 2)
    yield "FedAsync, 2 cores against 1: speed-up of the whole process", one.wall_s / two.wall_s
    yield "FedAsync, 2 cores against 1: speed-up of the run", alone["run_s"] / both["run_s"]
    yield "With a threshold: share of the arrivals dropped", strict["dropped"] / strict["uploads"]
    yield "With a threshold: share of the run's host time", strict["run_s"] / both["run_s"]


def fleets() -> Figures:
    def plan(in_flight: int, jobs: int) -> tuple[float, float]:
        fleet = [MIXED[0] | {"count": 50_000, "link": "lte"}]
        server = {"concurrency": in_flight, "ingress": "100 Mbit/s", "egress": "100 Mbit/s"}
        usage, row = measure_simfl("plan", BASE | {"fleet": fleet, "server": server, "stop": {"uploads": jobs}})
        return row["run_s"], max(usage.memory_mb)

    (few_s, _), (short_s, _), (long_s, peak_mb) = plan(100, 20_000), plan(1000, 20_000), plan(1000, 200_000)
    yield "50,000 clients, 1,000 in flight, 200,000 jobs: seconds", long_s
    yield "50,000 clients, 1,000 in flight, 200,000 jobs: peak MB", peak_mb
    yield "200,000 jobs against 20,000: time", long_s / short_s
    yield "1,000 in flight against 100: time per job", short_s / few_s


def memory() -> Figures:
    scenario = BASE | {"data": "fashion-mnist-small", "stop": {"uploads": 10_000}, "evaluate": {"uploads": 500}}
    samples_mb = measure_simfl("run", scenario, "-j", 2)[0].memory_mb
    for share in (0.3, 0.6, 0.9):
        yield f"10,000 updates: MB at {share:.0%} of the process's time", samples_mb[int(share * len(samples_mb))]
    # Each client's previous model is 0.36 MB, and about 1,550 of them will have one.
    fleet = [MIXED[0] | {"count": 2000}]
    scenario |= {"model": "moon-cnn", "fleet": fleet, "algorithms": ["moon"], "stop": {"uploads": 3000}}
    for budget in ("2 GB", "50 MB"):
        usage, _ = measure_simfl("run", scenario, "-j", 2, "--memory-budget", budget)
        yield f"MOON on 2,000 clients with a budget of {budget}: peak MB", max(usage.memory_mb)


parser = argparse.ArgumentParser(description=__doc__)
studies = {study.__name__: study for study in (cores, fleets, memory)}
parser.add_argument("study", choices=studies)
name = parser.parse_args().study
table = pd.DataFrame(studies[name](), columns=["figure", "value"])
table.to_csv(Path(__file__).with_name(f"scaling_{name}.csv"), index=False, float_format="%.4g")
print(table.round(3).to_string(index=False))
