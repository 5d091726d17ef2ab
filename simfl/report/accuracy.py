"""Accuracy against simulated time."""

from itertools import cycle

import numpy as np
from matplotlib.figure import Figure

from simfl.files import replacing
from simfl.results.tables import Results

_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]  # Okabe and Ito.


def draw_time_to_accuracy(results: Results) -> None:
    curves = results.curves
    if curves.empty:
        return
    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    axes = figure.subplots()
    styles = zip(cycle(_COLOURS), cycle(["-", "--", "-.", ":"]))
    lines, names = [], []
    for setting, rows in curves.groupby(["algorithm", *results.swept_keys], sort=False):
        times_s = np.unique(rows["time_s"])
        seeds = [
            run["accuracy"].to_numpy()[run["time_s"].searchsorted(times_s, "right") - 1]
            for _, run in rows.groupby("seed")
        ]
        colour, dashes = next(styles)
        lines += axes.step(times_s, 100 * np.mean(seeds, axis=0), where="post", color=colour, linestyle=dashes)
        names.append(", ".join(map(str, setting)).replace("$", r"\$"))
    for target in results.runs["target"].dropna().unique():
        axes.axhline(100 * target, color="grey", linewidth=0.8)
    axes.set(xlabel="Simulated time (s)", ylabel="Test accuracy (%)")
    axes.legend(lines, names, frameon=False)
    for suffix, metadata in [("png", {"Software": None}), ("pdf", {"CreationDate": None})]:
        with replacing(results.folder / f"time_to_accuracy.{suffix}") as scratch:
            figure.savefig(scratch, format=suffix, dpi=200, metadata=metadata)
