"""MOON against FedAvg and FedProx, by rounds and by simulated time."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from analysis.claims import paired
from analysis.claims.bench import Bench
from analysis.claims.drawing import line_style, row_of_panels

PAPER_ACCURACY = {"fedavg": 66.3, "fedprox": 66.9, "moon": 69.1}  # All of CIFAR-10, 100 rounds of 10 epochs.


def main(bench: Bench) -> None:
    results = bench.run()
    curves = results.curves
    table = paired.to_target_and_late(results, "fedavg")
    # The last evaluation before FedAvg's run ends.
    end_s = curves["seed"].map(paired.by_seed(results.runs, "end_s")["fedavg"])
    in_time = curves[curves["time_s"] <= end_s].groupby(["algorithm", "seed"], sort=False).tail(1)
    at_equal_time = paired.gains("equal_time_points", paired.by_seed(in_time, "accuracy") * 100, "fedavg")
    table = table.join(at_equal_time, on="algorithm")
    rounds = paired.at_crossing(results, 0.4, "version")
    table = table.join(paired.speedups("rounds_speedup", rounds, "fedavg"), on="algorithm")
    table["paper_points"] = table["algorithm"].map(PAPER_ACCURACY) - PAPER_ACCURACY["fedavg"]
    bench.keep("moon", table, _draw(curves))


def _draw(curves: pd.DataFrame) -> Figure:
    styles = {label: line_style(number, markevery=5) for number, label in enumerate(curves["algorithm"].unique())}
    legend = {label: Line2D([], [], **style) for label, style in styles.items()}
    note = "The mean and range of 3 seeds, round by round."
    figure, panels = row_of_panels(["By rounds", "By simulated seconds"], legend, note)
    panels[0].set_ylabel("Accuracy (%)")
    for axes, column in zip(panels, ["version", "time_s"], strict=True):
        for label, style in styles.items():
            rounds = curves[curves["algorithm"] == label].groupby("version")
            x, accuracy = rounds[column].mean(), rounds["accuracy"].agg(["mean", "min", "max"]) * 100
            axes.plot(x, accuracy["mean"], **style)
            axes.fill_between(x, accuracy["min"], accuracy["max"], color=style["color"], alpha=0.15, linewidth=0)
    return figure
