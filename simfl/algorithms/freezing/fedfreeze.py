"""FedFreeze: clients stop the layers that move fastest early, and the server freezes settled ones for good."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PrivateAttr, model_validator

from simfl.algorithms.freezing.layerwise import TINY, LayerFreezer
from simfl.parts import Count, Fraction, InputError, Job, Scheduled, Server, Weights

_ROUNDING = 1e-9  # So that a product which is whole on paper is not floored to one less.


def step_budgets(movements: Sequence[float], steps: int, mu: float) -> list[int]:
    """T_l = min(T, floor(mu T G_min / G_l)), or 0 where G_l is 0."""
    least = min(movement for movement in movements if movement > 0)
    return [math.floor(min(steps, mu * steps * least / each + _ROUNDING)) if each else 0 for each in movements]


def freezing_steps(budgets: Sequence[int], first_layer: int, probe_step: int, steps: int) -> dict[int, int]:
    """After which step t, from 0, each layer freezes. They go in order, and at most one to a step."""
    after, step = {}, probe_step - 1
    for layer in range(first_layer, len(budgets) - 1):
        step = max(step + 1, budgets[layer] + 1)
        if step >= steps:
            break
        after[layer] = step
    return after


@dataclass
class Trend:
    """One layer's movement over the rounds."""

    first: float
    smoothed: float
    slope: float = 0.0

    @property
    def level(self) -> float:
        return self.smoothed / max(self.first, TINY)

    def add(self, movement: float, smoothing: float) -> None:
        before, self.smoothed = self.smoothed, smoothing * self.smoothed + (1 - smoothing) * movement
        self.slope = smoothing * self.slope + (1 - smoothing) * (before - self.smoothed) / max(before, TINY)


class FedFreeze(LayerFreezer):
    local: bool = True
    mu: Scheduled[PositiveFloat] = 4.0
    probe_share: Fraction = 0.05
    global_: bool = Field(True, alias="global")
    smoothing: Fraction = 0.9
    level_threshold: NonNegativeFloat = 0.9
    slope_threshold: NonNegativeFloat = 0.001
    patience: Count = 1

    _trends: list[Trend] = PrivateAttr(default_factory=list)
    _calm_rounds: int = 0

    def on_dispatch(self, server: Server, job: Job) -> None:
        super().on_dispatch(server, job)
        level = fmean(trend.level for trend in self._trends) if self._trends else 1.0
        job.notes["freezing_mu"] = self.at_version(job.start_version).mu / max(level, TINY)

    def review(self, job: Job) -> int | None:
        probe_step = math.floor(self.probe_share * job.total_steps + _ROUNDING) + 1
        if not self.local or job.steps_done == job.total_steps:
            return None
        if job.steps_done <= probe_step:
            return probe_step + 1
        if "freezing_steps" not in job.notes:
            job.notes["freezing_steps"] = self._schedule(job, probe_step)
        waiting: dict[int, int] = job.notes["freezing_steps"]
        for layer in [layer for layer, step in waiting.items() if step < job.steps_done]:
            del waiting[layer]
            self.freeze_for_job(job, layer)
        return min(waiting.values()) + 1 if waiting else None

    def on_round(self, server: Server, change: Weights) -> None:
        if not self.global_:
            return
        movements = self.mean_sizes(server.graph, change)
        if not self._trends and not any(movements):  # Such as a warm-up at a rate of 0: nothing to compare with yet.
            return
        for trend, movement in zip(self._trends, movements, strict=False):
            trend.add(movement, self.smoothing)
        self._trends = self._trends or [Trend(movement, movement) for movement in movements]
        trend = self._trends[layer := self.active_layers()[0]]
        is_calm = trend.level <= self.level_threshold and abs(trend.slope) <= self.slope_threshold
        self._calm_rounds = self._calm_rounds + 1 if is_calm else 0
        if self._calm_rounds >= self.patience:
            self._calm_rounds = 0
            self.freeze_for_good(server, [layer])

    def _schedule(self, job: Job, probe_step: int) -> dict[int, int]:
        movements = self.mean_sizes(job.graph, job.trained_change())
        if not 0 < sum(movements) < math.inf:
            return {}
        budgets = step_budgets(movements, job.total_steps, job.notes["freezing_mu"])
        return freezing_steps(budgets, len(job.notes["frozen_after"]), probe_step, job.total_steps)

    @model_validator(mode="after")
    def _freezes_something(self) -> Self:
        if not (self.local or self.global_):
            raise InputError("with both local and global off, nothing would freeze. Leave the freezer out instead.")
        return self
