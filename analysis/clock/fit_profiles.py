"""Fit the shipped profiles to the published timings: non-negative least squares on relative error."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.optimize import nnls

from simfl.devices.profiles import Profile
from simfl.devices.work import Work
from simfl.models.zoo import ModelSpec
from simfl.scenario.document import format_yaml
from simfl.training.counting import count_step
from simfl.training.steps import Recipe

HERE = Path(__file__).parent
PEAK_FLOPS = {"raspberry-pi-4": 47.9e9, "raspberry-pi-5": 153.5e9, "jetson-tx2": 666e9}
TERMS = [
    "conv_flops",
    "matmul_flops",
    "grouped_conv_flops",
    "dense_bytes",
    "grouped_conv_bytes",
    "other_bytes",
    "operators",
]
LEAST_OPERATOR_S = 33e-6  # A kernel launch on the Nano (clpeak). Large models hardly constrain this term.


def count(row: pd.Series) -> Work:
    spec = ModelSpec(row["model"], tuple(map(int, row["input"].split("x"))), row["classes"])
    with torch.device("meta"):
        module = spec.build()
    return count_step(
        module, Recipe(spec, momentum=0.9 if row["source"] == "perf4sight" else 0), row["batch"]
    )


def write(profile: Profile) -> None:
    (HERE.parents[1] / "device_profiles" / f"{profile.name}.yaml").write_text(
        format_yaml(profile.model_dump())
    )


timings = pd.read_csv(HERE / "device_timings.csv")
for name, peak_flops in PEAK_FLOPS.items():
    rows = timings[timings["device"] == name]
    works = [count(row) for _, row in rows.iterrows()]
    shares = np.array([[work.terms[term] for term in TERMS] for work in works]) / rows[["seconds"]].to_numpy()
    least = np.array([1 / peak_flops] * 3 + [0, 0, 0, LEAST_OPERATOR_S])
    scale = shares.max(axis=0)
    costs = least + nnls(shares / scale, 1 - shares @ least)[0] / scale
    print(f"{name}: median error {np.median(abs(shares @ costs - 1)):.1%} on the rows fitted")
    seconds_per = {term: float(f"{cost:.4g}") for term, cost in zip(TERMS, costs, strict=True)}
    write(Profile(name=name, evidence="fitted", source=rows["source"].iloc[0], seconds_per=seconds_per))

tx2 = Profile(name="jetson-tx2", evidence="fitted", source="", seconds_per=seconds_per)
rows = timings[(timings["device"] == "jetson-nano") & (timings["family"] == "resnet")]
factor = np.mean([row["seconds"] / tx2.seconds(count(row)) for _, row in rows.iterrows()])
scaled = {term: float(f"{cost * factor:.4g}") for term, cost in seconds_per.items()}
write(
    Profile(
        name="jetson-nano", evidence="scaled from jetson-tx2", source="jetson-inference", seconds_per=scaled
    )
)
