"""Calibrate on this machine, then predict and time steps that the suite does not hold. Keep the machine idle."""

from pathlib import Path

import pandas as pd
import torch

from simfl.calibration.measure import calibrate, time_cases
from simfl.calibration.suite import CLASSES, Case
from simfl.models.zoo import ModelSpec

GREY, COLOUR = (1, 28, 28), (3, 32, 32)
# The model, its input, the batch size, and how many of its last layers train.
STEPS = [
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

cases = [Case(name, name, ModelSpec(name, shape, CLASSES).build(), shape, *rest) for name, shape, *rest in STEPS]  # type: ignore[arg-type]
rows = []
for threads in sorted({1, torch.get_num_threads()}):
    torch.set_num_threads(threads)
    profile, _ = calibrate("this machine", torch.device("cpu"), print)
    for case, timing in zip(cases, time_cases(cases, torch.device("cpu"), print), strict=True):
        rows.append(
            {"threads": threads, "model": case.name, "input": "x".join(map(str, case.input_shape))}
            | {"batch": case.batch_size, "trained_layers": case.trained_layers or "all"}
            | {"measured_s": timing.seconds, "predicted_s": profile.seconds(timing.work)}
        )
table = pd.DataFrame(rows)
table["error"] = table["predicted_s"] / table["measured_s"] - 1
table.to_csv(Path(__file__).with_name("calibration_check.csv"), index=False, float_format="%.3g")
print(table.round(4).to_string())
subsets = {
    "all": table,
    "LeNet": table[table["model"].str.contains("lenet")],
    "frozen": table.query("trained_layers != 'all'"),
}
print(pd.DataFrame({name: own["error"].abs().groupby(own["threads"]).median() for name, own in subsets.items()}))
