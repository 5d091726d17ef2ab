"""A wide set of tiny scenarios, by which to show that a change leaves every result file as it was.

    python -m tests.snapshot FOLDER before     # With the old code.
    python -m tests.snapshot FOLDER after      # With the new code.
    python -m tests.snapshot FOLDER before after

The last command lists the files that differ. It passes over the keys of runs, which an edit to a model's file changes.
"""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

import simfl
from tests.support import HERE, files_of

RULES = [
    *("fedavg", "fedprox", "feddyn", "moon", "fedfreeze", "fedasync", "aso-fed", "port"),
    {"name": "fedsa", "restart_past": 1},
    *({"name": name, "buffer": 3} for name in ("fedbuff", "ca2fl", "fadas")),
    {"name": "fedasmu", "epochs": 3},
]
VARIANTS = {
    "trigger": {"name": "fedasmu", "trigger_every": "40 ms"},
    "train on": {"name": "fedasmu", "request": "random", "while_waiting": "train"},
    "refresh": {"name": "fedbuff", "buffer": 2, "routine": "refresh"},
    "moon and proximal": {"name": "fedprox", "objective": "moon"},
    "port interrupts": {"name": "port", "bound": 1, "on_bound": "interrupt", "quorum": 1},
    "alf": {"name": "fedasync", "freezing": {"name": "alf", "threshold": 0.9}},
    "autofreeze": {"name": "fedavg", "freezing": {"name": "autofreeze", "every_rounds": 1}},
    "prefix": {"name": "fedbuff", "buffer": 2, "freezing": {"name": "prefix", "layers": 1}},
    "adam": {"name": "fedavg", "optimizer": "adam", "momentum": 0, "label_smoothing": 0.1, "accumulate": 2},
    "diverges": {"name": "fedasync", "lr": 1e20},
    "local": {"name": "local"},
}
MARKOV = {"markov": {"states": ["10 Mbit/s", "60 Mbit/s"], "dwell": "20 ms"}}
FLEET = [
    {"count": 3, "device": "raspberry-pi-4", "link": "wifi", "slowdown": {"uniform": [1, 5]}, "jitter": 0.2},
    {
        "count": 2,
        "device": "jetson-nano",
        "link": {"up": MARKOV, "down": "80 Mbit/s", "latency": "2 ms"},
        "availability": {"mean_on": "900 ms", "mean_off": "200 ms"},
    },
    {"device": {"seconds_per_sample": 0.02}, "speed": {"markov": {"states": [1, 0.4], "dwell": "30 ms"}}},
]


def write_inputs(folder):
    from transformers import ViTConfig, ViTImageProcessor, ViTModel

    shutil.copytree(HERE / "release/data/plugin", folder)
    random = np.random.default_rng(0)
    rows = random.normal(size=(160, 4)).astype(np.float32)
    labels, owners = (rows.sum(axis=1) > 0).astype(np.int64), np.arange(120) % 3
    split = {"x_train": rows[:120], "y_train": labels[:120], "x_test": rows[120:], "y_test": labels[120:]}
    np.savez(folder / "shards.npz", **split, client_train=owners)
    pd.DataFrame(rows, columns=[*"abcd"]).assign(label=labels).to_csv(folder / "table.csv", index=False)
    texts = [" ".join(random.choice(["good", "fine", "bad", "poor", "it"], 8)) for _ in labels]
    pd.DataFrame({"text": texts, "label": labels}).to_csv(folder / "text.csv", index=False)
    classes = np.arange(128) % 8
    images = (random.integers(100, size=(128, 16, 16, 3)) + random.integers(156, size=(8, 1, 1, 3))[classes]).astype(
        "u1"
    )
    np.savez(folder / "images.npz", x_train=images[:96], y_train=classes[:96], x_test=images[96:], y_test=classes[96:])
    for number, (image, label) in enumerate(zip(images, classes, strict=True)):
        (folder / f"images/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"images/{label}/{number}.png")
    for part, chosen in {"train": np.arange(120), "test": np.arange(120, 160)}.items():
        users = {f"u{n}": {"x": rows[chosen[n::6]].tolist(), "y": labels[chosen[n::6]].tolist()} for n in range(6)}
        (folder / f"leaf/{part}").mkdir(parents=True)
        (folder / f"leaf/{part}/all.json").write_text(json.dumps({"users": [*users], "user_data": users}))
    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 32}
    torch.manual_seed(0)
    ViTModel(ViTConfig(image_size=16, patch_size=8, **sizes)).save_pretrained(folder / "vit")
    ViTImageProcessor(size={"height": 16, "width": 16}).save_pretrained(folder / "vit")


def scenarios(inputs):
    def data(name, **more):
        return {"data": {"path": str(inputs / name), **more}}

    base = data("table.csv") | {
        "model": "mlp",
        "partition": {"kind": "dirichlet", "alpha": 5},
        "train": {"batch_size": 8, "epochs": 2, "lr": 0.1, "momentum": 0.5, "weight_decay": 0.01, "lr_decay": 0.95},
        "fleet": FLEET,
        "server": {"concurrency": 4, "ingress": "100 Mbit/s"},
        "algorithms": ["fedavg", "fedasync"],
        "evaluate": {"uploads": 8},
        "stop": {"uploads": 24},
    }
    everything = [*RULES, *({"label": label} | entry for label, entry in VARIANTS.items())]
    yield "no-bound", base | {"algorithms": everything}
    for policy in ("drop", "wait", "interrupt"):
        server = base["server"] | {"max_staleness": 1, "on_stale": policy}
        yield policy, base | {"algorithms": everything, "server": server}
    injected = {"injected_staleness": {"uniform": [0, 3]}, "max_staleness": 4}
    yield "injected", base | {"algorithms": ["fedavg", "fedasync", "fedasmu"], "server": injected}
    timed = {"stop": {"time": "5 s", "at_target": True}, "target": 0.8, "evaluate": {"every": "0.3 s"}}
    yield "timed", base | timed | {"clock": "uncertain", "seeds": [1, 2]}
    yield "text", base | data("text.csv", text="text") | {"model": "textcnn"}
    yield "leaf", base | data("leaf") | {"partition": "natural"}
    short = {"stop": {"uploads": 10}, "train": {"batch_size": 8, "augment": {"crop": 2, "flip": True}}}
    yield "folder", base | short | data("images") | {"model": "lenet5", "partition": "shards"}
    yield "batch-norm", base | short | data("images.npz") | {"model": "resnet8", "algorithms": RULES}
    yield "named", base | {"data": "fashion-mnist-small", "model": "lenet5", "stop": {"uploads": 4}}
    lscl = {"rank": 2, "buffer_per_class": 3, "encoders": ["lenet5", "resnet8"]}
    continual = data("images.npz") | {
        "model": f"hf:{inputs / 'vit'}",
        "tasks": {"count": 2, "private_classes": 2, "shared_classes": 2, "rounds": 2},
        "train": {"batch_size": 7, "weight_decay": 0.01},
        "fleet": [{"count": 3, "device": "raspberry-pi-5", "link": "wifi", "slowdown": {"uniform": [1, 9]}}],
        "algorithms": [
            *({"name": name} | lscl for name in ("fed-lscl", "fed-lscl-async")),
            {"name": "fed-lscl", "label": "average", "sharing": "average"} | lscl,
            {"name": "small-alone", "encoders": lscl["encoders"]},
            "heads-alone",
            {"name": "fedbuff", "buffer": 2, "freezing": "lora"},
        ],
        "evaluate": {"uploads": 3},
        "stop": {"uploads": 99},
    }
    yield "continual", continual
    bound = {"server": {"max_staleness": 1, "on_stale": "interrupt"}}
    yield "continual-interrupt", continual | bound | {"algorithms": [{"name": "fed-lscl-async"} | lscl]}


def write(folder, name):
    if not (inputs := folder / "inputs").exists():
        write_inputs(inputs)
    for title, scenario in scenarios(inputs):
        simfl.run(scenario, folder / name / title, jobs=1)
        if title in ("interrupt", "continual"):
            simfl.plan(scenario, folder / name / f"{title}-plan")
    changes = {"algorithms.preset": {"name": "released_parts.py:AllFour", "label": "preset"}, "stop.uploads": 12}
    simfl.run(inputs / "study.yaml", folder / name / "plug-in", jobs=1, overrides=changes)


def results(folder):
    """Each file by its study, its run's label and seed, and its name, with the keys of runs blanked."""
    found = {}
    for study in folder.iterdir():
        runs = {run.path: f"{run.algorithm} {run.seed}" for run in pd.read_csv(study / "runs.csv").itertuples()}
        for name, content in files_of(study).items():
            run = "/".join(Path(name).parts[:2])
            if Path(name).suffix in (".json", ".csv", ".html", ".yaml"):
                content = re.sub(rb'\b[0-9a-f]{12}\b|"checksum": "\w+"|umerics.revision"?:? \d+', b"", content)
            found[f"{study.name}/{name.replace(run, runs.get(run, run))}"] = content
    return found


def compare(before, after):
    old, new = results(before), results(after)
    differing = [name for name in sorted(old.keys() | new.keys()) if old.get(name) != new.get(name)]
    print(*differing, f"{len(differing)} of {len(old)} files differ.", sep="\n")


if __name__ == "__main__":
    home, *names = Path(sys.argv[1]).resolve(), *sys.argv[2:]
    compare(*(home / name for name in names)) if len(names) == 2 else write(home, *names)
