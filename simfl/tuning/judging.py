"""How well a trial did. Only the validation set's columns of its runs are read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Literal

import pandas as pd

from simfl.results import folder as files
from simfl.results.finals import final_mean, final_weights
from simfl.results.records import crossing_s
from simfl.results.summary import lateness
from simfl.scenario.metrics import Metric

Status = Literal["done", "missed", "diverged", "failed", "refused"]


@dataclass(frozen=True)
class Verdict:
    status: Status
    score: float
    """The mean time to the target, or the mean final score. It is infinitely bad unless the status is done."""
    final_score: float = math.nan
    badness: tuple[float, ...] = (math.inf,)
    """Puts trials in order, and also those whose scores are equal."""
    cause: str = ""


@dataclass(frozen=True)
class Goal:
    metric: Metric
    target: float | None
    """None aims at the final score."""
    final_evaluations: int = 1

    def judge(self, run_folders: Sequence[Path]) -> Verdict:
        curves, finals = [], []
        for folder in run_folders:
            outcome = files.read_outcome(folder)
            assert outcome
            if outcome["status"] == "failed":
                return self.unfit("failed", outcome["cause"])
            if signs := files.why_diverged(folder, outcome, on_validation=True):
                return self.unfit("diverged", signs)
            curves.append(curve := pd.read_csv(folder / files.CURVE_FILE))
            weights = final_weights(curve, folder, outcome, self.final_evaluations)
            finals.append(final_mean(curve[self.metric.name], weights))
        final = fmean(finals)
        if not math.isfinite(final):
            return self.unfit("diverged", f"the final {self.metric.title} is {final}")
        shortfall = final if self.metric.better == "lower" else -final
        if self.target is None:
            return Verdict("done", final, final, (shortfall,))
        missed_share, mean_s = lateness([crossing_s(curve, self.metric, self.target) for curve in curves])
        badness = (missed_share, mean_s, shortfall)
        if missed_share:
            cause = f"{round(missed_share * len(curves))} of {len(curves)} seeds did not reach the target"
            return Verdict("missed", math.inf, final, badness, cause)
        for scores in (curve[self.metric.name] for curve in curves):
            # The first crossing alone would reward a setting that gets there by luck, and then collapses.
            if not self.metric.meets(last := scores.iloc[-1], (scores.iloc[0] + self.target) / 2):
                return self.unfit("diverged", f"it reached the target, and then fell back to {self.metric.text(last)}")
        return Verdict("done", mean_s, final, badness)

    def unfit(self, status: Status, cause: str) -> Verdict:
        is_higher_better = self.target is None and self.metric.better == "higher"
        return Verdict(status, -math.inf if is_higher_better else math.inf, cause=cause)
