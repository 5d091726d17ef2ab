"""What the studies share: running a scenario, tuning, and keeping the table and figure."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

import simfl

TUNING_SEED = 100
"""No reported run has this seed."""
LEARNING_RATES = [0.03, 0.1, 0.3]


@dataclass(frozen=True)
class Bench:
    study: str
    out: Path
    data: Path | None

    @property
    def folder(self) -> Path:
        return Path(__file__).with_name(self.study)

    @property
    def scenario(self) -> Path:
        return self.folder / "scenario.yaml"

    @property
    def data_overrides(self) -> dict[str, Any]:
        return {"data.path": str(self.data.resolve())} if self.data else {}

    def run(self, overrides: Mapping[str, Any] = {}, part: str = "reported") -> simfl.Results:
        return simfl.run(self.scenario, self.out / self.study / part, overrides={**self.data_overrides, **overrides})

    def tuning_trials(self) -> pd.DataFrame:
        """Each method's trials, its best first: the soonest to sustain the target, or else the most accurate."""
        overrides = {"seeds": [TUNING_SEED], "sweep": {"train.lr": LEARNING_RATES}}
        runs = replace(self, study="baselines", data=None).run(overrides, "tuning").runs
        measures = ["sustained_time_to_target_s", "final_accuracy"]
        trials = runs.sort_values(["algorithm", *measures], ascending=[True, True, False])
        return trials[["algorithm", "train.lr", "status", "time_to_target_s", *measures]]

    def tuned_rates(self) -> dict[str, float]:
        best = self.tuning_trials().drop_duplicates("algorithm")
        return dict(zip(best["algorithm"], map(float, best["train.lr"]), strict=True))

    def keep_table(self, name: str, table: pd.DataFrame) -> None:
        table.to_csv(self.folder / f"{name}.csv", index=False, float_format="%.5g")
        print(table.to_string(index=False, float_format="%.4g"), end="\n\n")

    def keep(self, name: str, table: pd.DataFrame, figure: Figure) -> None:
        self.keep_table(name, table)
        figure.savefig(self.folder / f"{name}.png", dpi=200, metadata={"Software": None})
