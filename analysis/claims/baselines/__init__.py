"""Time to 70% for FedASMU and every baseline."""

import pandas as pd

from analysis.claims import paired
from analysis.claims.bench import Bench
from analysis.claims.forest import forest

# As github.com/minchang-KIm/nvflare-fedasmu-reproduction quotes the paper. FedAvg's is read off a curve.
PAPER_TIMES_S = pd.Series({"fedavg": 65_000, "fedbuff": 27_179, "fedasmu": 8_250})


def main(bench: Bench) -> None:
    bench.keep_table("tuning", bench.tuning_trials())
    rates = bench.tuned_rates()
    results = bench.run({f"algorithms.{label}.lr": lr for label, lr in rates.items()})
    table = paired.to_target(results.runs, "fedavg")
    table.insert(1, "lr", table["algorithm"].map(rates))
    table = table.join(paired.means("uploads", paired.at_crossing(results, 0.7, "uploads")), on="algorithm")
    table["paper_speedup"] = table["algorithm"].map(PAPER_TIMES_S["fedavg"] / PAPER_TIMES_S)
    panels = {"speedup": "Speed-up over FedAvg:\nfirst at 70%", "sustained_speedup": "Speed-up over FedAvg:\nsustained"}
    bench.keep("speedup", table, forest(table, panels, "95% intervals over 5 paired seeds."))
    bench.keep_table("against_fedasmu", paired.to_target(results.runs, "fedasmu"))
