"""Whether freezing and MOON's loss help FedASMU."""

from analysis.claims import paired
from analysis.claims.bench import Bench
from analysis.claims.forest import forest


def main(bench: Bench) -> None:
    table = paired.to_target_and_late(bench.run({"train.lr": bench.tuned_rates()["fedasmu"]}), "fedasmu")
    panels = {
        "speedup": "Speed-up\nto 70%",
        "run_speedup": "Speed-up to\n600 uploads",
        "points": "Points of\naccuracy gained",
    }
    note = "Against plain FedASMU. 95% intervals over 5 paired seeds."
    bench.keep("combinations", table, forest(table, panels, note))
