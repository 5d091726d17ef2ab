"""Profile this machine as a user would a board, then predict and time steps that the suite does not hold.

Keep the machine idle.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch

from simfl.clock import Timing, predict, read_timings

TARGET_MISS = 1.2
GREY, COLOUR = "1x28x28", "3x32x32"
# The model, its input, the batch size, and how many of its last layers train.
STEPS: list[tuple[str, str, int, int | None]] = [
    *[("lenet5", GREY, batch, None) for batch in (8, 32, 128)],
    *[("lenet5", GREY, 32, trained) for trained in (4, 3, 1)],
    ("lenet5", COLOUR, 64, None),
    *[("fedfreeze-lenet", COLOUR, 20, trained) for trained in (None, 4, 3)],
    *[("resnet12", COLOUR, 20, trained) for trained in (None, 10, 4)],
    *[("vgg11", COLOUR, 20, trained) for trained in (None, 6)],
    *[("torchvision:resnet18", COLOUR, 32, trained) for trained in (None, 6)],
    *[("torchvision:mobilenet_v2", "3x64x64", 16, trained) for trained in (None, 1)],
    ("torchvision:squeezenet1_1", "3x64x64", 16, None),
    ("torchvision:shufflenet_v2_x0_5", "3x64x64", 16, None),
    ("timm:vit_tiny_patch16_224", "3x64x64", 16, None),
]


def python(folder: Path, *arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], cwd=folder, check=True)


def time_board(folder: Path, threads: int, *flags: object) -> None:
    python(folder, "time_board.py", "--accelerator", "cpu", "--threads", threads, *flags)


def profile_by_script(folder: Path, threads: int) -> Path:
    python(folder, "-m", "simfl", "calibrate", "--script", "time_board.py")
    time_board(folder, threads)
    python(folder, "-m", "simfl", "fit", "my-board.csv")
    return folder / "my-board.yaml"


def time_step(folder: Path, threads: int, name: str, shape: str, batch: int, trained: int | None) -> Timing:
    """The script takes a model as a function in a file, so each step gets one."""
    stem = f"step_{STEPS.index((name, shape, batch, trained))}"
    code = Path(__file__).with_name("partly_frozen.py").read_text()
    (folder / f"{stem}.py").write_text(f"{code}\nmake = lambda *sizes: build({name!r}, {trained}, *sizes)\n")
    flags = ["--model", f"{stem}.py:make", "--input", shape, "--classes", 10, "--batch", batch, "--name", stem]
    time_board(folder, threads, *flags)
    [timing] = (each for each in read_timings(folder / f"{stem}.csv")[stem] if each.part == "full")
    return timing


rows = []
for threads in sorted({1, torch.get_num_threads()}):
    with TemporaryDirectory() as scratch:
        profile = profile_by_script(Path(scratch), threads)
        for name, shape, batch, trained in STEPS:
            timing = time_step(Path(scratch), threads, name, shape, batch, trained)
            rows.append(
                {"threads": threads, "model": name, "input": shape, "batch": batch, "trained_layers": trained or "all"}
                | {"measured_s": timing.seconds, "predicted_s": predict(timing, profile).step_s}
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
