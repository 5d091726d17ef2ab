"""The shipped profiles against measured power, and against a TX2's memory: python -m analysis.clock.power_and_memory"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import pandas as pd

HERE = Path(__file__).parent


def cost(model: object, **options: object) -> Any:
    """What `simfl cost` says of a step."""
    flags = [f"--{key}={value}" for key, value in options.items()]
    command = [sys.executable, "-m", "simfl", "cost", "--json", *flags]
    name = HERE / str(model) if ".py:" in str(model) else model
    return json.loads(subprocess.check_output([*command, str(name)]))


def power_table() -> pd.DataFrame:
    rows = pd.read_csv(HERE / "measured_power.csv").to_dict("records")
    for row in rows:
        keys = ("device", "input", "classes", "batch", "optimizer", "momentum", "loading")
        step = cost(row["model"], **{key: row[key] for key in keys})
        row |= {"busy": step["busy_share"], "predicted_w": step["power_w"]}
    table = pd.DataFrame(rows)[["device", "model", "source", "busy", "watts", "predicted_w"]]
    return table.assign(ratio=table["predicted_w"] / table["watts"])


def memory_table() -> pd.DataFrame:
    """Whether the TX2's profile accepts the batches around the board's limit, in perf4sight's runs."""
    setup, accepted = {"device": "jetson-tx2", "input": "3x224x224", "classes": 1000, "momentum": 0.9}, {}
    for name, sizes in pd.read_csv(HERE / "measured_memory.csv", index_col="model").iterrows():
        accepted[name] = {column: cost(name, batch=size, **setup)["fits"] for column, size in sizes.items()}
    return pd.DataFrame(accepted).T


if __name__ == "__main__":
    power = power_table()
    print(power.round(2).to_string(index=False), power.groupby("device")["ratio"].median().round(2), sep="\n")
    print("Accepted on the TX2:", memory_table().to_string(), sep="\n")
