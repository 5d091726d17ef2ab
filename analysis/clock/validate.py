"""Predict each model family's published timings from a fit that has not seen that family."""

from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean

import pandas as pd
from matplotlib.figure import Figure

from simfl.calibration.fit import Timing, fit_profile
from simfl.calibration.table import TimingTable
from simfl.devices.profiles import Profile, load_data_sheet

HERE = Path(__file__).parent
BOARDS = ["raspberry-pi-4", "raspberry-pi-5", "jetson-tx2"]
SIMPLER: dict[str, Callable[[Timing], float]] = {
    "constant_per_sample": lambda timing: timing.batch_size,
    "flops_only": lambda timing: timing.work.flops,
}

table = TimingTable(HERE / "device_timings.csv")
timings = {board: table.timings(board) for board in BOARDS}


def fit_without(board: str, family: str) -> Profile:
    """The sibling is fitted without the family too, or the test would leak through it."""
    sheet = load_data_sheet(str(HERE / "boards" / f"{board}.yaml"))
    sibling = fit_without(sheet.sibling, family) if sheet.sibling else None
    return fit_profile(sheet, [timing for timing in timings[board] if timing.family != family], sibling)


def predictions(board: str, family: str) -> list[dict[str, object]]:
    profile = fit_without(board, family)
    seen = [timing for timing in timings[board] if timing.family != family and not timing.is_head_only]
    rates = {name: geometric_mean(each.seconds / amount(each) for each in seen) for name, amount in SIMPLER.items()}
    return [
        {"device": board, "step": "head only" if timing.is_head_only else "full", "family": family}
        | {"model": timing.model, "batch": timing.batch_size, "measured_s": timing.seconds}
        | {"simfl_s": profile.seconds(timing.work)}
        | {f"{name}_s": rates[name] * amount(timing) for name, amount in SIMPLER.items()}
        for timing in timings[board]
        if timing.family == family
    ]


folds = dict.fromkeys((board, timing.family) for board in BOARDS for timing in timings[board])
rows = pd.DataFrame([row for fold in folds for row in predictions(*fold)])
rows.to_csv(HERE / "left_out.csv", index=False, float_format="%.4g")

errors = pd.DataFrame({name: abs(rows[f"{name}_s"] / rows["measured_s"] - 1) for name in ["simfl", *SIMPLER]})
groups = errors.groupby([rows["device"], rows["step"]], sort=False)
summary = groups.median().add_suffix("_median").join(groups.quantile(0.9).add_suffix("_p90")).assign(rows=groups.size())
summary.to_csv(HERE / "left_out_errors.csv", float_format="%.3f")
print(summary.round(3).to_string())

figure = Figure(figsize=(10, 3.7), layout="constrained")
for axes, (device, own) in zip(figure.subplots(1, 3), rows.groupby("device", sort=False), strict=True):
    full, head = own[own["step"] == "full"], own[own["step"] != "full"]
    axes.axline((1, 1), (2, 2), color="black", linewidth=0.6)
    axes.plot(full["measured_s"], full["constant_per_sample_s"], "_", color="#999999", label="Constant per sample")
    axes.plot(full["measured_s"], full["flops_only_s"], "x", color="#E69F00", markersize=4, label="FLOPs only")
    axes.plot(full["measured_s"], full["simfl_s"], "o", color="#0072B2", markersize=4, label="simfl")
    axes.plot(head["measured_s"], head["simfl_s"], "^", color="#009E73", markersize=4, label="simfl, head only")
    axes.set(xscale="log", yscale="log", title=device, xlabel="Measured step (s)", ylabel="Predicted step (s)")
figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
figure.savefig(HERE / "left_out.png", dpi=130)
