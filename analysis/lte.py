"""The statistics behind the `lte-driving` link, and how its rounds compare with those on the traces themselves.

Give it ATT-LTE-driving-2016.up and .down from github.com/ravinet/mahimahi, which are not part of simfl.
"""

import argparse
import math
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import simfl

STATES = 20
CLIENTS = 10
SEEDS = 10
PACKET_BYTES = 1500


def chain(path: Path) -> str:
    """Each state is the mean of a twentieth of the trace's seconds, from the slowest to the fastest."""
    times_ms = np.loadtxt(path, dtype=int)  # Each line lets one packet cross in the millisecond that ends there.
    times_ms[times_ms == 0] = times_ms[-1]  # The trace is a loop.
    packets = np.bincount((times_ms - 1) // 1000)[: times_ms[-1] // 1000]
    mbit_per_s = packets * PACKET_BYTES * 8e-6
    states = [f"{part.mean():.2f} Mbit/s" for part in np.array_split(np.sort(mbit_per_s), STATES)]
    # Of the ranks, since a round waits for slow spells, and a few bursts would decide that of the rates.
    ranks = mbit_per_s.argsort(kind="stable").argsort()
    correlation = np.corrcoef(ranks[:-1], ranks[1:])[0, 1]
    # The chain's correlation over t is exp(-t n / (dwell (n - 1))).
    return f"states: [{', '.join(states)}], dwell: {-STATES / (STATES - 1) / math.log(correlation):.1f} s"


def rounds_s(link: dict[str, Any], model: str) -> float:
    """The mean time of twenty FedAvg rounds with next to no compute."""
    scenario = {
        "data": "fashion-mnist-small",
        "model": model,
        "fleet": [{"count": CLIENTS, "device": {"seconds_per_sample": 1e-6}, "link": link | {"slow_start": False}}],
        "algorithms": ["fedavg"],
        "seeds": list(range(SEEDS)),
        "stop": {"versions": 20},
    }
    with TemporaryDirectory() as folder:
        return float(simfl.plan(scenario, folder).runs["end_s"].mean())


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("up", type=Path)
parser.add_argument("down", type=Path)
paths = vars(parser.parse_args())
for direction, path in paths.items():
    print(f"{direction}: {chain(path)}")
traces = {direction: {"trace": str(path), "start": "random"} for direction, path in paths.items()}
links: dict[str, dict[str, Any]] = {name: {"preset": name} for name in ("lte", "lte-driving")}
links["traces"] = links["lte"] | traces
for model in ("lenet5", "mlp"):
    print(model, *(f"{name}: {rounds_s(link, model):.1f} s" for name, link in links.items()), sep="  ")
