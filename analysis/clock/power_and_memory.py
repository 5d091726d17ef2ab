"""The shipped profiles against measured power, and against a TX2's memory: python -m analysis.clock.power_and_memory"""

from pathlib import Path

import pandas as pd

from simfl.calibration.steps import ModelWork, named_optimiser, parse_shape
from simfl.devices.pricing import Pricing
from simfl.devices.profiles import load_profile
from simfl.models.zoo import ModelSpec

HERE = Path(__file__).parent


def power_table() -> pd.DataFrame:
    rows = pd.read_csv(HERE / "measured_power.csv").to_dict("records")
    for row in rows:
        name = str(HERE / row["model"]) if ".py:" in row["model"] else row["model"]
        model = ModelWork(ModelSpec(name, shape := parse_shape(row["input"]), row["classes"]))
        work = model.step(row["batch"], optimiser=named_optimiser(row["optimizer"], row["momentum"], 0))
        pricing = Pricing(load_profile(row["device"]), shape, loading=row["loading"])
        row |= {"busy": pricing.busy_share(work), "predicted_w": pricing.power_w(work)}
    table = pd.DataFrame(rows)[["device", "model", "source", "busy", "watts", "predicted_w"]]
    return table.assign(ratio=table["predicted_w"] / table["watts"])


def memory_table() -> pd.DataFrame:
    """Whether the TX2's profile accepts the batches around the board's limit, in perf4sight's runs."""
    profile, batches = load_profile("jetson-tx2"), pd.read_csv(HERE / "measured_memory.csv", index_col="model")
    accepted = {}
    for name, sizes in batches.iterrows():
        model = ModelWork(ModelSpec(str(name), (3, 224, 224), 1000))
        works = {column: model.step(size, optimiser=named_optimiser("sgd", 0.9, 0)) for column, size in sizes.items()}
        accepted[name] = {
            column: profile.needed_bytes(work) <= (profile.memory_bytes or 0) for column, work in works.items()
        }
    return pd.DataFrame(accepted).T


if __name__ == "__main__":
    power = power_table()
    print(power.round(2).to_string(index=False), power.groupby("device")["ratio"].median().round(2), sep="\n")
    print("Accepted on the TX2:", memory_table().to_string(), sep="\n")
