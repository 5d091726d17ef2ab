"""Profile this machine as a user would a board, then predict and time steps that the suite does not hold.

Keep the machine idle.
"""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch

from simfl.calibration.timing_script import ROUNDS, Case, Shape, Watch, time_cases
from simfl.devices.profiles import Profile, load_profile
from simfl.models.zoo import ModelSpec

TARGET_MISS = 1.2
GREY, COLOUR = (1, 28, 28), (3, 32, 32)
# The model, its input, the batch size, and how many of its last layers train.
STEPS: list[tuple[str, Shape, int, int | None]] = [
    *[("lenet5", GREY, batch, None) for batch in (8, 32, 128)],
    *[("lenet5", GREY, 32, trained) for trained in (4, 3, 1)],
    ("lenet5", COLOUR, 64, None),
    *[("fedfreeze-lenet", COLOUR, 20, trained) for trained in (None, 4, 3)],
    *[("resnet12", COLOUR, 20, trained) for trained in (None, 10, 4)],
    *[("vgg11", COLOUR, 20, trained) for trained in (None, 6)],
    *[("torchvision:resnet18", COLOUR, 32, trained) for trained in (None, 6)],
    *[("torchvision:mobilenet_v2", (3, 64, 64), 16, trained) for trained in (None, 1)],
    ("torchvision:squeezenet1_1", (3, 64, 64), 16, None),
    ("torchvision:shufflenet_v2_x0_5", (3, 64, 64), 16, None),
    ("timm:vit_tiny_patch16_224", (3, 64, 64), 16, None),
]


def profile_by_script(threads: int) -> Profile:
    simfl = [sys.executable, "-m", "simfl"]
    with TemporaryDirectory() as folder:
        run = partial(subprocess.run, cwd=folder, check=True)
        run([*simfl, "calibrate", "--script", "time_board.py"])
        run([sys.executable, "time_board.py", "--accelerator", "cpu", "--threads", str(threads)])
        run([*simfl, "fit", "my-board.csv"])
        return load_profile(f"{folder}/my-board.yaml")


def build(name: str, input_shape: Shape, classes: int) -> torch.nn.Module:
    return ModelSpec(name, input_shape, classes).build()


cases = [
    Case(name, name, partial(build, name), shape, 10, batch, trained_layers=trained)
    for name, shape, batch, trained in STEPS
]
rows = []
for threads in sorted({1, torch.get_num_threads()}):
    profile = profile_by_script(threads)
    torch.set_num_threads(threads)
    *_, times = time_cases(cases, torch.device("cpu"), ROUNDS, Watch(print), print)
    for case, timing in zip(times, timings_of(times), strict=True):
        rows.append(
            {"threads": threads, "model": case.model, "input": "x".join(map(str, case.input_shape))}
            | {"batch": case.batch_size, "trained_layers": case.trained_layers or "all"}
            | {"measured_s": timing.seconds, "predicted_s": timing.predicted_s(profile)}
        )
table = pd.DataFrame(rows)
ratios = table["predicted_s"] / table["measured_s"]
table["miss"] = np.maximum(ratios, 1 / ratios)
table.to_csv(Path(__file__).with_name("calibration_check.csv"), index=False, float_format="%.3g")
print(table.round(4).to_string())
subsets = {
    "all": table,
    "LeNet": table[table["model"].str.contains("lenet")],
    "frozen": table.query("trained_layers != 'all'"),
}
print(f"Median miss, max(predicted / measured, its inverse). The target for all is {TARGET_MISS}.")
print(pd.DataFrame({name: own["miss"].groupby(own["threads"]).median() for name, own in subsets.items()}).round(2))
