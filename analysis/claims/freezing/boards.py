"""Speed-ups on each board, with its fixed cost per operator as fitted, halved and doubled."""

from pathlib import Path

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

import simfl
from analysis.claims import paired
from analysis.claims.bench import Bench

BOARDS = ["raspberry-pi-4", "jetson-nano"]
FACTORS = [1.0, 0.5, 2.0]


def speedups_by_board(bench: Bench, results: simfl.Results) -> pd.DataFrame:
    folder = bench.out / bench.study / "boards"
    folder.mkdir(exist_ok=True)
    devices = {_profile(board, factor, folder): (board, factor) for board in BOARDS for factor in FACTORS}
    runs = pd.concat([_replayed(bench, results, seed, list(devices)) for seed in results.runs["seed"].unique()])
    tables = []
    for device, (board, factor) in devices.items():
        times_s = paired.by_seed(runs[runs["fleet.0.device"] == device], "end_s")
        if (board, factor) == (BOARDS[0], 1.0):  # The board that really ran.
            np.testing.assert_allclose(times_s, paired.by_seed(results.runs, "end_s"), rtol=1e-9)
        table = paired.side_by_side(paired.means("end_s", times_s), paired.speedups("speedup", times_s, "fedavg"))
        tables.append(table.assign(board=board, operator_cost_factor=factor))
    return pd.concat(tables, ignore_index=True)


def _replayed(bench: Bench, results: simfl.Results, seed: int, devices: list[str]) -> pd.DataFrame:
    replay = f"{Path(__file__).with_name('replay.py')}:Replay"
    algorithms = [
        {
            "name": "fedavg",
            "label": run["algorithm"],
            "freezing": {"name": replay, "updates": str(results.folder / run["path"] / "updates.csv")},
        }
        for run in results.runs[results.runs["seed"] == seed].to_dict("records")
    ]
    overrides = {"algorithms": algorithms, "seeds": [int(seed)], "sweep": {"fleet.0.device": devices}}
    overrides |= bench.data_overrides
    return simfl.plan(bench.scenario, bench.out / bench.study / f"boards-{seed}", overrides=overrides).runs


def _profile(board: str, factor: float, folder: Path) -> str:
    profile = YAML().load(Path(__file__).parents[3] / "device_profiles" / f"{board}.yaml")
    profile["name"] = f"{board} x{factor:g}"
    profile["seconds_per"]["operators"] = [factor * cost_s for cost_s in profile["seconds_per"]["operators"]]
    YAML().dump(profile, path := folder / f"{board}-{factor:g}.yaml")
    return str(path)
