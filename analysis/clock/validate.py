"""Predict each published step from fits that lack its source, or its family: python -m analysis.clock.validate

It needs a clone, since it takes the profiles of simfl 0.1.0 from the history.
"""

import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from analysis.clock.published import HERE, fit_to, published_timings
from simfl.clock import Timing, predict

FIRST_RELEASE = "79a1a4e"
SOURCES_OF_FIRST_RELEASE = ("federated-embedded-vision", "perf4sight", "jetson-inference", "powertrain")
PREDICTIONS = {
    "source_left_out_s": "Its source left out",
    "family_left_out_s": "Its family left out",
    "shipped_s": "The shipped profiles",
    "first_release_s": "The profiles of 0.1.0",
}


def first_release_profiles(folder: Path) -> dict[str, Path]:
    git, paths = ["git", "-C", str(HERE.parents[1])], {}
    listed = subprocess.check_output([*git, "ls-tree", "--name-only", f"{FIRST_RELEASE}:device_profiles"], text=True)
    for name in (name for name in listed.split() if name.endswith(".yaml")):
        path = paths[Path(name).stem] = folder / name
        path.write_bytes(subprocess.check_output([*git, "show", f"{FIRST_RELEASE}:device_profiles/{name}"]))
    return paths


def predictions(scored: list[tuple[str, Timing]], scratch: Path) -> Iterator[dict[str, object]]:
    without_family, released = {}, first_release_profiles(scratch)
    without_source: dict[str, dict[str, Path]] = {}
    for board, timing in scored:
        if timing.family not in without_family:
            without_family[timing.family] = fit_to(lambda other: other.family != timing.family)  # noqa: B023
        if timing.source not in without_source:
            fit = fit_to(lambda other: other.source != timing.source)  # noqa: B023
            without_source[timing.source] = fit.save(scratch / str(len(without_source)))
        left_out = predict(timing, without_source[timing.source][board])
        plain = replace(timing, software=None, loading=None)  # The first release told neither apart.
        yield {
            "source": timing.source,
            "device": board,
            "family": timing.family,
            "model": timing.model,
            "software": timing.software,
            "input": "x".join(map(str, timing.input_shape)),
            "batch": timing.batch_size,
            "step": timing.part,
            "measured_s": timing.seconds,
            "source_left_out_s": left_out.step_s,
            "low_s": left_out.step_low_s,
            "high_s": left_out.step_high_s,
            "family_left_out_s": without_family[timing.family].seconds_at_its_source(board, timing),
            "shipped_s": predict(timing, board).step_s,
            "first_release_s": predict(plain, released[board]).step_s if board in released else None,
        }


def median_by_source(values: "pd.Series[float]", sources: "pd.Series[str]") -> float:
    """The median, with each source counting alike."""
    values = values.dropna()
    weights = 1 / sources[values.index].map(sources[values.index].value_counts())
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def summary_of(rows: pd.DataFrame) -> dict[str, float]:
    ratios = rows[list(PREDICTIONS)].div(rows["measured_s"], axis=0)
    misses = ratios.where(ratios >= 1, 1 / ratios)
    is_held = rows["measured_s"].between(rows["low_s"], rows["high_s"])
    spans = rows["high_s"] / rows["low_s"]
    return {
        "sources": rows["source"].nunique(),
        "rows": len(rows),
        **{name.removesuffix("_s"): median_by_source(misses[name], rows["source"]) for name in PREDICTIONS},
        "interval_holds": is_held.groupby(rows["source"]).mean().mean(),
        "interval_holds_of_rows": is_held.mean(),
        "interval_span": median_by_source(spans, rows["source"]),
        "widest_span": spans.max(),
    }


def draw(rows: pd.DataFrame) -> Figure:
    sources = rows.groupby("source")["measured_s"].median().sort_values().index
    figure = Figure(figsize=(9.6, 5.2), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    places = rows["source"].map({source: place for place, source in enumerate(sources)})
    places += 0.6 * (rows.groupby("source").cumcount() + 0.5) / rows.groupby("source")["source"].transform("size") - 0.3
    low, high = (rows[bound] / rows["measured_s"] for bound in ("low_s", "high_s"))
    panels[1].hlines(places, low, high, color="#c9dcec", linewidth=1.5, label="80% interval")
    for axes, column in zip(panels, ("first_release_s", "source_left_out_s"), strict=True):
        for name, colour, marker in [("raspberry", "#0072B2", "o"), ("jetson", "#D55E00", "^")]:
            own = rows["device"].str.startswith(name)
            label = {"raspberry": "Raspberry Pi", "jetson": "Jetson"}[name]
            ratios = rows[column][own] / rows["measured_s"][own]
            axes.plot(ratios, places[own], marker, color=colour, markersize=3.5, label=label)
        axes.axvline(1, color="black", linewidth=0.6)
        axes.set(xscale="log", xlabel="Predicted / measured time of a step")
        axes.set_xticks([1 / 8, 1 / 4, 1 / 2, 1, 2, 4], ["1/8", "1/4", "1/2", "1", "2", "4"])
        axes.minorticks_off()
    panels[0].set_title("simfl 0.1.0, fitted to the sources with *")
    panels[1].set_title("Today, with the step's source left out")
    panels[0].set_yticks(range(len(sources)), [name + " *" * (name in SOURCES_OF_FIRST_RELEASE) for name in sources])
    figure.legend(*panels[1].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def main() -> None:
    scored = [
        (board, timing)
        for board, own in published_timings().items()
        for timing in own
        if timing.grade != "C" and timing.part in ("full", "head only")
    ]
    with TemporaryDirectory() as scratch:
        rows = pd.DataFrame(predictions(scored, Path(scratch))).astype({"first_release_s": float})
    rows.to_csv(HERE / "left_out.csv", index=False, float_format="%.4g")
    is_large = rows["input"].str.endswith("x224")
    subsets = {"all": rows, "224 pixels": rows[is_large], "smaller inputs": rows[~is_large]}
    is_pi = rows["device"].str.startswith("raspberry")
    subsets |= {"smaller, on Pis": rows[~is_large & is_pi], "smaller, on Jetsons": rows[~is_large & ~is_pi]}
    subsets |= {
        "torch-2": rows.query("software == 'torch-2'"),
        "boards of 0.1.0": rows.dropna(subset="first_release_s"),
    }
    subsets |= {str(source): own for source, own in rows.groupby("source")}
    summary = pd.DataFrame({name: summary_of(own) for name, own in subsets.items() if len(own)}).T
    summary.to_csv(HERE / "left_out_errors.csv", float_format="%.4g", index_label="rows_of")
    print("Median misses, max(predicted / measured, its inverse), and the 80% interval with the source left out")
    print(summary.round(3).to_string())
    draw(rows).savefig(HERE / "left_out.png", dpi=130)


if __name__ == "__main__":
    main()
