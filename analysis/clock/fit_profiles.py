"""Regenerate the shipped profiles: `simfl fit` on each board's data sheet and the published timings."""

from pathlib import Path

from simfl.console.profiles import fit_to_file

HERE = Path(__file__).parent
SIBLINGS_FIRST = [
    "raspberry-pi-4",
    "raspberry-pi-5",
    "raspberry-pi-3b-plus",
    "jetson-tx2",
    "jetson-nano",
    "jetson-xavier-nx",
    "jetson-agx-orin",
    "jetson-orin-nano",
]

for board in SIBLINGS_FIRST:
    sheet, out = HERE / "boards" / f"{board}.yaml", HERE.parents[1] / "device_profiles" / f"{board}.yaml"
    fit_to_file(HERE / "device_timings.csv", str(sheet), out, force=True)
