"""Fed-LSCL against its baselines and ablations."""

import pandas as pd

from analysis.claims import paired
from analysis.claims.bench import TUNING_SEED, Bench
from analysis.claims.forest import forest
from simfl.report.figures.chart import Chart
from simfl.results.continual import MEASURES

ALPHAS = {"fed-lscl": [0.002, 0.01, 0.05], "LoRA": [1.0, 4.0, 16.0]}
LORA = ["LoRA", "LoRA task heads"]
FED_LSCL = ["fed-lscl", "on arrival", "no O2D", "averaging", "no E term", "no W term", "lambda 0.1", "lambda 100"]


def main(bench: Bench) -> None:
    best = _tuned_alphas(bench)
    overrides = {f"algorithms.{label}.alpha": best["fed-lscl"] for label in FED_LSCL}
    results = bench.run(overrides | {f"algorithms.{label}.freezing.alpha": best["LoRA"] for label in LORA})
    runs = results.runs.assign(megabytes=(results.runs["bytes_up"] + results.runs["bytes_down"]) / 1e6)
    percent = {name: 100 * paired.by_seed(runs, name) for name in MEASURES}
    costs = [paired.means(name, paired.by_seed(runs, name)) for name in ("end_s", "megabytes")]
    table = paired.side_by_side(*(paired.means(name, values) for name, values in percent.items()), *costs)
    for label, prefix in [("heads-alone", ""), ("fed-lscl", "ablation_")]:
        for mode in ("known", "unknown"):
            gain = paired.gains(f"{prefix}points_{mode}", percent[f"final_mean_{mode}"], label)
            table = table.join(gain, on="algorithm")
    updates = results.updates
    updates["points"] = 100 * (updates["accuracy_after_sharing"] - updates["accuracy_before_sharing"])
    by_sharing = updates.groupby(["algorithm", "seed"], sort=False)["points"].mean().reset_index()
    table = table.join(paired.means("points_by_sharing", paired.by_seed(by_sharing, "points")), on="algorithm")
    panels = {"points_known": "Points gained,\ntask known", "points_unknown": "Points gained,\ntask unknown"}
    note = "The final mean accuracy, against heads alone. 95% intervals over 3 paired seeds."
    shown = table[table["algorithm"] != "small-alone"]  # It is so far behind that it would hide the rest.
    bench.keep(Chart("continual", "", table, lambda: forest(shown, panels | {"end_s": "Simulated\nseconds"}, note)))


def _tuned_alphas(bench: Bench) -> dict[str, float]:
    """Those with the best final mean, with the task known and unknown counting alike."""
    trials = [
        {"name": "fed-lscl", "alpha": alpha, "score_sharing": False, "label": f"fed-lscl {alpha}"}
        for alpha in ALPHAS["fed-lscl"]
    ]
    trials += [
        {"name": "fedavg", "freezing": {"name": "lora", "alpha": alpha}, "label": f"LoRA {alpha}"}
        for alpha in ALPHAS["LoRA"]
    ]
    runs = bench.run({"algorithms": trials, "seeds": [TUNING_SEED], "evaluate.uploads": 60}, "tuning").runs
    table = pd.concat(
        [runs["algorithm"].str.split(expand=True).set_axis(["method", "alpha"], axis=1), runs[MEASURES]], axis=1
    )
    bench.keep_table("tuning", table)
    best = table.loc[(table["final_mean_known"] + table["final_mean_unknown"]).groupby(table["method"]).idxmax()]
    return dict(zip(best["method"], map(float, best["alpha"]), strict=True))
