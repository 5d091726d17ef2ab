"""A result folder as tables."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from simfl.results.folder import CURVE_FILE, UPDATES_FILE, Index, RunEntry, read_outcome
from simfl.results.statistics import crossing_s, mean_with_interval, sustained_crossing_s

_TOTALS = ["applied", "dropped", "failed", "unfinished", "bytes_down", "bytes_up", "energy_j"]


@dataclass(frozen=True, eq=False)
class Results:
    """The tables of a result folder."""

    folder: Path
    runs: pd.DataFrame
    summary: pd.DataFrame
    swept_keys: list[str]
    devices: pd.DataFrame
    """Each profiled board of the fleets, and the evidence for its step times."""

    @property
    def curves(self) -> pd.DataFrame:
        """Every run's curve.csv, with the columns that tell the runs apart."""
        return self._stack(CURVE_FILE)

    @property
    def updates(self) -> pd.DataFrame:
        """Every run's updates.csv, with the columns that tell the runs apart."""
        return self._stack(UPDATES_FILE)

    def _stack(self, file_name: str) -> pd.DataFrame:
        keys = ["algorithm", *self.swept_keys, "seed"]
        tables = [
            pd.read_csv(path).assign(**{key: run[key] for key in keys})
            for _, run in self.runs.iterrows()
            if (path := self.folder / run["path"] / file_name).exists()
        ]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def load_results(folder: Path, target: float | None = None) -> Results:
    """Read a folder. `target` takes the place of the scenario's."""
    index = Index.read(folder)
    swept_keys = list(index.runs[0].point)
    runs = pd.DataFrame([_run_row(folder, entry, target) for entry in index.runs])
    settings = runs.groupby(["algorithm", *swept_keys], sort=False)
    summary = pd.DataFrame([_summary_row(group, swept_keys) for _, group in settings])
    boards = dict.fromkeys(board for entry in index.runs for board in entry.evidence.items())
    return Results(folder, runs, summary, swept_keys, pd.DataFrame(list(boards), columns=["device", "evidence"]))


def _run_row(folder: Path, entry: RunEntry, target: float | None) -> dict[str, Any]:
    outcome = read_outcome(folder / entry.path) or {"status": "unfinished"}
    target = target or entry.target
    first_s = sustained_s = final_accuracy = math.nan
    if "end_s" in outcome and (path := folder / entry.path / CURVE_FILE).exists():
        curve = pd.read_csv(path)
        final_accuracy = curve["accuracy"].iloc[-1]
        if target:
            first_s, sustained_s = crossing_s(curve, target), sustained_crossing_s(curve, target)
    return {
        "algorithm": entry.algorithm,
        **{key: _cell(value) for key, value in entry.point.items()},
        "seed": entry.seed,
        "status": outcome["status"],
        "path": entry.path,
        "time_to_target_s": first_s,
        "sustained_time_to_target_s": sustained_s,
        "final_accuracy": final_accuracy,
        "target": target or math.nan,
        "cause": outcome.get("cause", ""),
        **{key: outcome.get(key) for key in ["end_s", "versions", "uploads", *_TOTALS]},
        **({"approximate": outcome["approximate"]} if "approximate" in outcome else {}),
    }


def _cell(value: Any) -> str:
    """A swept value as it would be written in a scenario."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _summary_row(runs: pd.DataFrame, swept_keys: list[str]) -> dict[str, Any]:
    row = {key: runs[key].iloc[0] for key in ["algorithm", *swept_keys, "target"]}
    row |= {"seeds": len(runs), "reached": int(runs["time_to_target_s"].count())}
    for stem, unit in [("time_to_target", "_s"), ("sustained_time_to_target", "_s"), ("final_accuracy", "")]:
        names = [stem + unit, f"{stem}_low{unit}", f"{stem}_high{unit}"]
        row |= zip(names, mean_with_interval(runs[stem + unit].tolist()), strict=True)
    return row | {key: runs[key].astype(float).mean(skipna=False) for key in _TOTALS}
