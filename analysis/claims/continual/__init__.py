"""Fed-LSCL against its baselines and ablations."""

from typing import Any

import pandas as pd
from ruamel.yaml import YAML

from analysis.claims import paired
from analysis.claims.bench import TUNING_SEED, Bench
from analysis.claims.forest import forest

MODES = ("known", "unknown")
MEASURES = [f"{measure}_{mode}" for measure in ("final_mean", "forgetting") for mode in MODES]
ABLATIONS = ["on arrival", "no O2D", "averaging", "no E term", "no W term", "lambda 0.1", "lambda 100"]
TRIALS = {
    "heads-alone": ("lr", [0.001, 0.003, 0.01]),
    "small-alone": ("lr", [0.0003, 0.001, 0.003]),
    "FedAvg LoRA": ("freezing.alpha", [1.0, 4.0, 16.0]),
    "local LoRA": ("freezing.alpha", [1.0, 4.0, 16.0]),
    "fed-lscl": ("alpha", [0.002, 0.01, 0.05]),
}


def main(bench: Bench) -> None:
    best = _tuned(bench)
    overrides = {f"algorithms.{label}.{key}": best[label] for label, (key, _) in TRIALS.items()}
    results = bench.run(overrides | {f"algorithms.{label}.alpha": best["fed-lscl"] for label in ABLATIONS})
    runs = results.runs.assign(megabytes=(results.runs["bytes_up"] + results.runs["bytes_down"]) / 1e6)
    percent = {name: 100 * paired.by_seed(runs, name) for name in MEASURES}
    updates = results.updates
    updates["points"] = 100 * (updates["accuracy_after_sharing"] - updates["accuracy_before_sharing"])
    ends = updates.groupby(["algorithm", "seed", "client"], sort=False)["applied_s"].max().reset_index()
    columns = [
        *(paired.means(name, values) for name, values in percent.items()),
        *(paired.means(name, paired.by_seed(runs, name)) for name in ("end_s", "megabytes")),
        paired.means("mean_client_end_s", paired.mean_by_seed(ends, "applied_s")),
        paired.means("points_by_sharing", paired.mean_by_seed(updates, "points")),
        *(paired.gains(f"points_{mode}", percent[f"final_mean_{mode}"], "heads-alone") for mode in MODES),
        *(paired.gains(f"{name}_less_fed_lscl", values, "fed-lscl") for name, values in percent.items()),
    ]
    table = paired.side_by_side(*columns)
    panels = {"points_known": "Points gained,\ntask known", "points_unknown": "Points gained,\ntask unknown"}
    note = "The final mean accuracy, against heads alone. 95% intervals over 3 paired seeds."
    shown = table[table["algorithm"] != "small-alone"]  # It is so far behind that it would hide the rest.
    bench.keep("continual", table, forest(shown, panels | {"end_s": "Simulated\nseconds"}, note))


def _tuned(bench: Bench) -> dict[str, float]:
    """Each method's value with the best final mean, with the task known and unknown counting alike."""
    written = YAML(typ="safe").load(bench.scenario)["algorithms"]
    entries = {
        each.get("label", each["name"]): each for each in (e if isinstance(e, dict) else {"name": e} for e in written)
    }
    trials = [(label, key, value) for label, (key, values) in TRIALS.items() for value in values]
    overrides: dict[str, Any] = {"seeds": [TUNING_SEED], "evaluate.uploads": 60}
    overrides["algorithms"] = [entries[label] | {"label": f"trial {n}"} for n, (label, _, _) in enumerate(trials)]
    overrides |= {f"algorithms.{n}.{key}": value for n, (_, key, value) in enumerate(trials)}
    overrides |= {f"algorithms.{n}.score_sharing": False for n, trial in enumerate(trials) if trial[0] == "fed-lscl"}
    table = pd.DataFrame(trials, columns=["method", "key", "value"]).join(bench.run(overrides, "tuning").runs[MEASURES])
    bench.keep_table("tuning", table)
    best = table.loc[(table["final_mean_known"] + table["final_mean_unknown"]).groupby(table["method"]).idxmax()]
    return dict(zip(best["method"], best["value"], strict=True))
