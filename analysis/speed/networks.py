"""How the host time of a plan's job grows with the transfers that share networks. Keep the machine idle."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

import simfl

JOBS = 4000
REPEATS = 4
CLIENTS = 2000


def scenario(link: str, networks: int, in_flight: int) -> dict[str, Any]:
    """Jobs hardly compute, so nearly all are transfers. Rates grow with them, so that a job has as many events."""
    rates = {f"cell{n}": f"{(1 + n / 5) * in_flight / networks:g} Mbit/s" for n in range(networks)}
    group = {"count": CLIENTS // networks, "device": {"seconds_per_sample": 0.005}, "jitter": 0.5}
    server = {"ingress": f"{0.7 * in_flight:g} Mbit/s", "egress": f"{in_flight} Mbit/s"} if networks > 1 else {}
    return {
        "data": "fashion-mnist-small",
        "model": "lenet5",
        "networks": rates,
        "fleet": [group | {"link": {"preset": link, "network": name}} for name in rates],
        "server": server | {"concurrency": in_flight},
        "algorithms": ["fedasync"],
        "stop": {"uploads": JOBS},
    }


def ms_per_job(content: dict[str, Any]) -> float:
    with TemporaryDirectory() as folder:
        run = simfl.plan(content, folder).runs.iloc[0]
        host, outcome = (json.loads(Path(folder, run["path"], name).read_text()) for name in ("host.json", "run.json"))
    jobs = outcome["uploads"] + outcome["unfinished"] / 2  # Those in flight at the stop are about half done.
    return float(1000 * host["last_command_s"] / jobs)


def least_ms_per_job(link: str, networks: int) -> list[float]:
    """With 100 and 1,000 in flight, in turns, so that a slow spell of the machine does not fall on one alone."""
    turns = [[ms_per_job(scenario(link, networks, count)) for count in (100, 1000)] for _ in range(REPEATS)]
    return [min(times_ms) for times_ms in zip(*turns, strict=True)]


cases = {
    "Wi-Fi clients on one network": ("wifi", 1),
    "Wi-Fi clients on ten networks, with ingress and egress": ("wifi", 10),
    "Varying LTE in ten cells, with ingress and egress": ("lte-driving", 10),
}
rows = [[name, *least_ms_per_job(*case)] for name, case in cases.items()]
table = pd.DataFrame(rows, columns=["case", "ms_per_job_at_100", "ms_per_job_at_1000"])
table["ratio"] = table["ms_per_job_at_1000"] / table["ms_per_job_at_100"]
table.to_csv(Path(__file__).with_suffix(".csv"), index=False, float_format="%.3g")
print(table.round(2).to_string(index=False))
