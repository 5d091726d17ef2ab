"""What freezing saves, against the accuracy that it costs."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from analysis.claims import paired
from analysis.claims.bench import Bench
from analysis.claims.drawing import line_style, row_of_panels
from analysis.claims.forest import PAPER
from analysis.claims.freezing.boards import BOARDS, speedups_by_board

PAPER_SPEEDUP, PAPER_POINTS_LOST = 1.3, 1.67  # The abstract's best speed-up and its worst loss.


def main(bench: Bench, paper_speedup: float = PAPER_SPEEDUP) -> None:
    results = bench.run()
    accuracy = paired.late_accuracy(results)
    losses = paired.side_by_side(paired.means("accuracy", accuracy), paired.gains("points_lost", -accuracy, "fedavg"))
    table = speedups_by_board(bench, results).merge(losses, on="algorithm")
    times_s = paired.at_crossing(results, 0.8, "time_s")
    if times_s.count().any():
        bench.keep_table("to_80_percent", paired.side_by_side(paired.speedups("speedup", times_s, "fedavg")))
    bench.keep("freezing", table, _draw(table, paper_speedup))


def _draw(table: pd.DataFrame, paper_speedup: float) -> Figure:
    labels = [label for label in table["algorithm"].unique() if label != "fedavg"]
    styles = {label: line_style(number, linestyle="") for number, label in enumerate(labels)}
    legend = {label.replace("mu", "FedFreeze, mu"): Line2D([], [], **style) for label, style in styles.items()}
    legend["the paper's bounds"] = Line2D([], [], **PAPER)  # type: ignore[arg-type]
    note = (
        "Bars: 95% intervals over 3 paired seeds. Pale bands: the speed-up with the fixed cost per operator "
        "doubled and halved."
    )
    figure, panels = row_of_panels(BOARDS, legend, note)
    panels[0].set_ylabel("Points lost")
    for axes, board in zip(panels, BOARDS, strict=True):
        for label, style in styles.items():
            rows = table[(table["board"] == board) & (table["algorithm"] == label)]
            row = rows[rows["operator_cost_factor"] == 1].iloc[0]
            x, y = ([[row[k] - row[f"{k}_low"]], [row[f"{k}_high"] - row[k]]] for k in ("speedup", "points_lost"))
            axes.errorbar(row["speedup"], row["points_lost"], xerr=x, yerr=y, elinewidth=0.8, **style)
            span = rows["speedup"].agg(["min", "max"])
            axes.hlines(row["points_lost"], *span, color=style["color"], alpha=0.3, linewidth=5)
        axes.plot(paper_speedup, PAPER_POINTS_LOST, **PAPER)  # type: ignore[arg-type]
        axes.axhline(0, color="0.5", linewidth=0.6, zorder=0)
        axes.set_xlabel("Speed-up over FedAvg, for the same rounds")
        axes.set_xlim(0.97, max(paper_speedup, table["speedup_high"].max()) + 0.05)
    return figure
