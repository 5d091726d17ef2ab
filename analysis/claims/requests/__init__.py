"""FedASMU's learned request timing against fixed rules, and its dynamic weights against fixed ones."""

import subprocess
import sys
from typing import Any

import pandas as pd
from ruamel.yaml import YAML

from analysis.claims import paired
from analysis.claims.bench import TUNING_SEED, Bench
from analysis.claims.forest import forest

DOWNLINKS = {"fast": "108 Mbit/s", "slow": "2.91 Mbit/s"}
PAPER_POINTS = {"first": -2.4, "middle": -2.2, "last": -2.8}  # From a summary of the paper.


def main(bench: Bench) -> None:
    lr, tables = bench.tuned_rates()["fedasmu"], []
    written = YAML(typ="safe").load(bench.scenario)["algorithms"]
    for name, rate in DOWNLINKS.items():
        setting = {"train.lr": lr, "fleet.0.link.down": rate, "fleet.1.link.down": rate}
        meta_model = _pretrained(bench, name, setting)
        # The fixed weights are tried on the fast downlink alone.
        chosen = [each for each in written if name == "fast" or not each["label"].startswith("fixed")]
        algorithms = [
            each | {"meta_model_file": meta_model} if each["request"] == "learned" else each for each in chosen
        ]
        results = bench.run(setting | {"algorithms": algorithms}, name)
        table = paired.to_target_and_late(results, "learned")
        slots = results.updates.groupby("algorithm")["request_slot"].mean()
        tables.append(table.assign(downlink=f"{rate} down", mean_slot=table["algorithm"].map(slots)))
    both = pd.concat(tables, ignore_index=True)
    both["paper_points"] = both["algorithm"].map(PAPER_POINTS)
    panels = {
        "speedup": "Speed-up\nto 70%",
        "run_speedup": "Speed-up to\n600 uploads",
        "points": "Points of\naccuracy gained",
    }
    note = "Against the learned slot with dynamic weights. 95% intervals over 4 paired seeds."
    bench.keep("requests", both, forest(both, panels, note, by="downlink"))


def _pretrained(bench: Bench, name: str, setting: dict[str, Any]) -> str:
    explorer = {"name": "fedasmu", "request": "random", "label": "learned"}
    overrides = {"algorithms": [explorer], "seeds": [TUNING_SEED], "stop.uploads": 1200, "evaluate.uploads": 600}
    explored = bench.run(setting | overrides, f"{name}-explored").folder
    file = explored.with_suffix(".safetensors")
    subprocess.run([sys.executable, "-m", "simfl", "pretrain", explored, "-o", file, "--force"], check=True)
    return str(file)
