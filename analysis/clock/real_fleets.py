"""Three real fleets against their scenarios, before and after `simfl check`: python -m analysis.clock.real_fleets

Each is planned with profiles that were fitted without its own model, and is checked on its first round alone.
fleets/README.md says what was measured.
"""

import argparse
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from ruamel.yaml import YAML

import simfl
from analysis.clock.published import fit_to

HERE = Path(__file__).parent
FAMILIES = {"real-e2fl": "lenet", "real-ece361e": "conv5", "real-nvflare": "lenet"}


def profiles_without(family: str, folder: Path) -> dict[str, Path]:
    return fit_to(lambda timing: timing.family != family).save(folder)


def compare_fleet(name: str, profiles: Mapping[str, Path], folder: Path) -> dict[str, str | float]:
    """`profiles` take the place of the shipped boards of the same names."""
    groups = YAML(typ="safe").load(HERE.parents[1] / "scenarios" / f"{name}.yaml")["fleet"]
    boards = {f"fleet.{group['name']}.device.name": group["device"]["name"] for group in groups}
    overrides = {key: str(profiles[board]) for key, board in boards.items()} if profiles else {}
    checked = folder / f"{name}.yaml"
    check = [sys.executable, "-m", "simfl", "check", name, str(HERE / "fleets" / f"{name}.csv"), "-o", str(checked)]
    subprocess.run([*check, *(f"--set={key}={path}" for key, path in overrides.items())], check=True)
    before_s = later_round_s(simfl.plan(name, folder / f"{name}-before", overrides=overrides).updates)
    after_s = later_round_s(simfl.plan(checked, folder / f"{name}-after").updates)
    measured_s = float(pd.read_csv(HERE / "fleets" / "later_rounds.csv", index_col="scenario")["median_s"][name])
    return {
        "scenario": name,
        "measured_s": measured_s,
        "before_s": before_s,
        "miss_before": max(before_s / measured_s, measured_s / before_s),
        "after_s": after_s,
        "miss_after": max(after_s / measured_s, measured_s / after_s),
    }


def later_round_s(updates: pd.DataFrame) -> float:
    """The median over all rounds but the first."""
    return float(updates.groupby("start_version")["applied_s"].max().diff().median())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shipped", action="store_true", help="use the shipped profiles, and save nothing")
    is_shipped = parser.parse_args().shipped
    with TemporaryDirectory() as scratch:
        profiles: dict[str, dict[str, Path]] = {family: {} for family in FAMILIES.values()}
        for family in [] if is_shipped else list(profiles):
            profiles[family] = profiles_without(family, Path(scratch, family))
        rows = [compare_fleet(name, profiles[family], Path(scratch)) for name, family in FAMILIES.items()]
    table = pd.DataFrame(rows).round(3)
    print("\nTraining and transfers in a later round", table.to_string(index=False), sep="\n")
    if not is_shipped:
        table.to_csv(HERE / "real_fleets.csv", index=False)


if __name__ == "__main__":
    main()
