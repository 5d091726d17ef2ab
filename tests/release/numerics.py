"""A few tiny runs whose results are stored for the current `NUMERICS_REVISION`.

After raising the revision, record its results with `python -m tests.release.numerics`.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from safetensors.numpy import load_file
from torch import nn

import simfl
from simfl.runner.identity import NUMERICS_REVISION
from tests.release.support import DATA

STORED = DATA / f"numerics-{NUMERICS_REVISION}.json"
TEST_SAMPLES = 40

TIMELINE = """
    client outcome start_version staleness samples bytes_down bytes_up interrupted start_s trained_s end_s held_s
    energy_j request_slot merged_version frozen_after"""
"""The columns of updates.csv that no rounding in training can move."""
TRAINED = "weight beta reward"

_MARKOV = {"markov": {"states": ["1 Mbit/s", "6 Mbit/s"], "dwell": "20 ms"}}
_TABLE_STUDY = {
    "partition": {"kind": "dirichlet", "alpha": 5},
    "train": {"batch_size": 8, "epochs": 2, "lr": 0.1, "momentum": 0.5, "weight_decay": 0.01, "lr_decay": 0.95},
    "fleet": [
        {"count": 3, "device": "raspberry-pi-4", "link": "wifi", "slowdown": {"uniform": [1, 3]}, "jitter": 0.2},
        {
            "count": 2,
            "device": "jetson-nano",
            "link": {"up": _MARKOV, "down": "8 Mbit/s", "latency": "2 ms"},
            "availability": {"mean_on": "150 ms", "mean_off": "30 ms"},
        },
        {"device": {"seconds_per_sample": 0.002}, "speed": {"markov": {"states": [1, 0.4], "dwell": "30 ms"}}},
    ],
    "server": {"concurrency": 4, "max_staleness": 4, "ingress": "3 Mbit/s", "egress": "5 Mbit/s"},
    "algorithms": [
        "fedavg",
        {"name": "fedavg", "label": "adam", "optimizer": "adam", "momentum": 0, "lr": 0.01, "label_smoothing": 0.1},
        {"name": "fedprox", "mu": 0.5, "accumulate": 2, "clip_norm": 0.5},
        {"name": "feddyn", "alpha": 0.1},
        {"name": "moon", "mu": 1},
        # With a round mu, the budget of the layer that moves least is a whole number, give or take rounding.
        {"name": "fedfreeze", "mu": 0.437},
        "fedasync",
        {"name": "fedasync", "label": "prefix", "decay": "hinge", "freezing": {"name": "prefix", "layers": 1}},
        {"name": "fedasmu", "epochs": 3, "alpha_control_lr": 0.01, "beta_control_lr": 0.1},
        {"name": "fedbuff", "buffer": 3},
        {"name": "ca2fl", "buffer": 3},
        {"name": "fadas", "buffer": 3, "server_lr": 0.01, "eps": 0.001},
        "aso-fed",
        "port",
        {"name": "fedsa", "restart_past": 1},
    ],
    "evaluate": {"uploads": 4},
    "stop": {"uploads": 12},
}
_IMAGE_STUDY = {
    "partition": "shards",
    "train": {"batch_size": 10, "lr": 0.05, "augment": {"crop": 2, "flip": True}},
    "fleet": [{"count": 2, "device": "raspberry-pi-5", "link": "ethernet"}, {"device": "jetson-tx2", "link": "wifi"}],
    "server": {"max_staleness": 1, "on_stale": "interrupt"},
    "algorithms": ["fedasync"],
    "evaluate": {"uploads": 2},
    "stop": {"uploads": 4},
}


def dense(input_shape, num_classes):
    """Smooth, so that rounding stays small. A bias before batch-norm would have mere noise for its gradient."""
    first = [nn.Linear(input_shape[0], 8, bias=False), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(0.1)]
    return nn.Sequential(*first, nn.Linear(8, 6), nn.Tanh(), nn.Linear(6, num_classes))


def pooled(input_shape, num_classes):
    """For the fused kernels."""
    block = [nn.Conv2d(input_shape[0], 4, 3), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*block, nn.Flatten(), nn.Linear(36, 8), nn.ReLU(), nn.Linear(8, num_classes))


def wide(input_shape, num_classes):
    """For Winograd's kernels."""
    layers = [nn.Conv2d(input_shape[0], 16, 3, padding=1), nn.Tanh(), nn.Conv2d(16, 16, 3, padding=1), nn.Tanh()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(16 * 8 * 8, num_classes))


def results_of_today(folder):
    """For each run, its timeline, its curve and a few numbers from each tensor of its final model."""
    studies = {
        "table": _TABLE_STUDY | {"data": _samples(5), "model": dense},
        "images": _IMAGE_STUDY
        | {"data": _samples(1, 8, 8), "model": _named(pooled), "sweep": {"model": [_named(pooled), _named(wide)]}},
    }
    found = {}
    for name, scenario in studies.items():
        for run in simfl.run(scenario, folder / name, jobs=1).runs.to_dict("records"):
            assert run["status"] == "done", run["cause"]
            label = run.get("model", run["algorithm"]).rpartition(":")[2]
            found[f"{name} {label}"] = _results_of(folder / name / run["path"])
    return found


def record():
    if STORED.exists():
        sys.exit(f"{STORED.name} exists, and is never written again. If results must change, raise NUMERICS_REVISION.")
    with TemporaryDirectory() as folder:
        results = results_of_today(Path(folder))
    for earlier in DATA.glob("numerics-*.json"):
        earlier.unlink()
    lines = {
        run: [f"  {json.dumps(key)}: {json.dumps(row)}" for key, row in rows.items()] for run, rows in results.items()
    }
    runs = [f" {json.dumps(run)}: {{\n" + ",\n".join(rows) + "\n }" for run, rows in lines.items()]
    STORED.write_text("{\n" + ",\n".join(runs) + "\n}\n")
    print(f"Wrote {STORED}")


def _named(make):
    return f"{__file__}:{make.__name__}"


def _samples(*shape):
    """120 training samples in 3 classes that planes separate."""
    random = np.random.default_rng(0)
    inputs = random.normal(size=(120 + TEST_SAMPLES, *shape)).astype(np.float32)
    labels = (inputs.reshape(len(inputs), -1) @ random.normal(size=(inputs[0].size, 3))).argmax(axis=1)
    return {"x_train": inputs[:120], "y_train": labels[:120], "x_test": inputs[120:], "y_test": labels[120:]}


def _results_of(run):
    updates, curve = pd.read_csv(run / "updates.csv", dtype={"frozen_after": str}), pd.read_csv(run / "curve.csv")
    exact = {name: updates[name] for name in TIMELINE.split() if name in updates}
    exact |= {f"curve {name}": curve[name] for name in ("time_s", "version")}
    trained = {name: updates[name] for name in TRAINED.split() if name in updates}
    trained |= {name: curve[name] for name in ("accuracy", "loss")}
    trained |= {name: _sketch(tensor) for name, tensor in sorted(load_file(run / "model.safetensors").items())}
    rounded = {f"timeline {name}": _rounded(values, 12) for name, values in exact.items()}
    return rounded | {f"trained {name}": _rounded(values, 8) for name, values in trained.items()}


def _sketch(tensor):
    """The tensor's length, and its components along three fixed unit vectors."""
    values = tensor.astype(np.float64).ravel()
    directions = np.cos(np.outer([1, 2, 3], np.arange(values.size)))
    return [np.linalg.norm(values), *(directions @ values / np.linalg.norm(directions, axis=1))]


def _rounded(values, digits):
    return [
        None if pd.isna(each) else float(f"{each:.{digits}g}") if isinstance(each, float) else each for each in values
    ]


if __name__ == "__main__":
    record()
