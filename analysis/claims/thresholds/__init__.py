"""FedASMU's staleness threshold, swept, beside FedAsync's."""

import pandas as pd

from analysis.claims import paired
from analysis.claims.bench import Bench
from analysis.claims.forest import forest


def main(bench: Bench) -> None:
    rates = bench.tuned_rates()
    results = bench.run({f"algorithms.{label}.lr": rates[label] for label in ("fedasync", "fedasmu")})
    tables = []
    for method, runs in results.runs.groupby("algorithm", sort=False):
        by_bound = runs.assign(algorithm="bound " + runs["server.max_staleness"])
        table = paired.to_target(by_bound, "bound 98")
        dropped = paired.by_seed(by_bound.assign(share=runs["dropped"] / runs["uploads"]), "share").mean()
        tables.append(table.assign(method=str(method), dropped_share=table["algorithm"].map(dropped)))
    both = pd.concat(tables, ignore_index=True)
    panels = {"time_s": "Seconds to 70%", "speedup": "Speed-up over its own\nbound of 98"}
    note = "Staler updates are dropped. 95% intervals over 5 paired seeds."
    bench.keep("thresholds", both, forest(both, panels, note, by="method"))
