"""What a group's device charges for a job."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from simfl.devices.counts import OperatorCounts
from simfl.devices.pricing import Pricing
from simfl.devices.profiles import Profile
from simfl.devices.traces.fedscale import TRAINING_S_PER_FORWARD_MS
from simfl.engine.clock import INSTANT_S
from simfl.randomness import stream
from simfl.scenario.fleet import Group
from simfl.training.counting import Countable
from simfl.training.models import ClientModels
from simfl.training.steps import StepSpec

_USUAL_BATCH = 32
"""A plain step of this size sets the spread of an uncertain clock, and a given device's time for each FLOP."""


class Price(NamedTuple):
    seconds: float
    power_w: float


class Board:
    """Prices steps on one kind of device, in seconds and in joules."""

    def __init__(
        self, group: Group, profiles: Mapping[str, Profile], models: ClientModels, is_uncertain: bool = False
    ) -> None:
        device, model = group.device, models.setup.model
        # A FedScale board is the one of 1 ms a sample. Each client's own figure is in its slowdown.
        self._seconds_per_sample = device.seconds_per_sample or TRAINING_S_PER_FORWARD_MS
        profile = profiles[device.name] if device.name else None
        self._pricing = profile and Pricing(profile, model.input_shape, device.software, group.loading)
        self._group = group
        self._models = models
        self._prices: dict[Hashable, Price] = {}
        self.idle_w = _given_or(device.idle_w, profile.idle_w if profile else None)
        self._load_w = _given_or(device.load_w, profile.load_w if profile else None)
        self.overhead_s = _given_or(group.overhead_s, profile.overhead_s if profile else None) or 0.0
        unprofiled = "fedscale" if device.fedscale else f"{self._seconds_per_sample:g} s/sample"
        self.name = profile.name if profile else unprofiled
        self._drawn_factor: float | None = None
        if is_uncertain and self._pricing:
            spread = self._pricing.spread(self._plain_counts(_USUAL_BATCH))
            self._drawn_factor = math.exp(stream(models.setup.seed, f"clock: {self.name}").normal(0, spread))

    def step_price(self, spec: Countable, batch_size: int) -> Price:
        if (key := (spec, batch_size)) not in self._prices:
            self._prices[key] = self._price(self._models.counts(spec, batch_size), batch_size)
        return self._prices[key]

    def arithmetic_price(self, counts: OperatorCounts) -> Price:
        """The price of operators outside a step. A device whose time is given charges for FLOPs alone."""
        if counts not in self._prices:
            is_free = not (self._pricing or counts.flops)
            self._prices[counts] = Price(0.0, 0.0) if is_free else self._price(counts, _USUAL_BATCH)
        return self._prices[counts]

    def energy_j(self, compute_j: float, other_s: float) -> float | None:
        """Of a job that spent `compute_j` on computing. None if a power that it needs is unknown."""
        if self._load_w is None or (self.idle_w is None and other_s > INSTANT_S):
            return None
        return compute_j + (self.idle_w or 0.0) * max(0.0, other_s)

    def trust(self, spec: StepSpec, batch_size: int) -> dict[str, Any] | None:
        """How far the price of such a step can be trusted. None for a device whose time is given."""
        if not (pricing := self._pricing):
            return None
        counts = self._models.counts(spec, batch_size)
        low_s, high_s = pricing.interval_s(counts)
        caveats = list(pricing.caveats(counts))
        if self._group.overhead_s is None:
            caveats.append(f"An overhead of {self.overhead_s:g} s for each job is assumed.")
        return {
            "device": self.name,
            "software": pricing.software or "",
            "loading": pricing.loading or "",
            "batch_size": batch_size,
            "step_s": pricing.seconds(counts),
            "step_low_s": low_s,
            "step_high_s": high_s,
            "caveats": caveats,
            "drawn_factor": self._drawn_factor,
        }

    def _price(self, counts: OperatorCounts, batch_size: int) -> Price:
        if self._pricing:
            power_w = _given_or(self._group.device.load_w, self._pricing.power_w(counts))
            return Price(self._pricing.seconds(counts) * (self._drawn_factor or 1.0), power_w or 0.0)
        plain_flops = self._plain_counts(batch_size).flops
        share = counts.flops / plain_flops if plain_flops else 1
        return Price(self._seconds_per_sample * batch_size * share, self._load_w or 0.0)

    def _plain_counts(self, batch_size: int) -> OperatorCounts:
        """A step of the scenario's own model, whatever the algorithm makes of it."""
        models = self._models
        return models.counts(models.plain_step(replace(models.setup.model, adaptation=None)), batch_size)


def _given_or(given: float | None, default: float | None) -> float | None:
    return default if given is None else given
