"""What a group's devices spend: the price of a job, and the energy of radios and of boards between their jobs."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from simfl.devices.counts import OperatorCounts
from simfl.devices.pricing import Pricing
from simfl.devices.profiles import Profile
from simfl.devices.traces.fedscale import TRAINING_S_PER_FORWARD_MS
from simfl.engine.clock import INSTANT_S
from simfl.engine.events import JobRecord
from simfl.randomness import stream
from simfl.scenario.fleet import Group, Radio
from simfl.training.counting import Countable
from simfl.training.models import ClientModels
from simfl.training.steps import StepSpec

_MBIT_PER_BYTE = 8e-6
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


@dataclass(eq=False, slots=True)
class RadioMeter:
    """One client's radio. Transfers that overlap form one active spell, which a tail follows."""

    _radio: Radio
    _transfers: int = 0
    _changed_s: float | None = None
    """When the latest spell began or ended."""
    _traffic_j: float = 0.0
    """What the bytes of the spell under way add."""
    _awake_s: float = 0.0
    _awake_j: float = 0.0

    def begin_transfer(self, now_s: float) -> None:
        if not self._transfers:
            tail_s, self._changed_s = self._tail_s(now_s), now_s
            self._awake_s += tail_s
            self._awake_j += tail_s * (self._radio.tail_w or 0.0)
        self._transfers += 1

    def end_transfer(self, now_s: float, size_bytes: int, is_upload: bool) -> None:
        radio = self._radio
        joules_per_mbit = radio.up_w_per_mbit_per_s if is_upload else radio.down_w_per_mbit_per_s
        self._traffic_j += size_bytes * _MBIT_PER_BYTE * (joules_per_mbit or 0.0)
        self._transfers -= 1
        if not self._transfers:
            spell_s = now_s - (self._changed_s or 0.0)
            spell_j = (radio.active_w or 0.0) * spell_s + self._traffic_j
            self._awake_s += spell_s
            self._awake_j += min(spell_j, radio.max_w * spell_s) if radio.max_w else spell_j
            self._changed_s, self._traffic_j = now_s, 0.0

    def above_idle_j(self, end_s: float) -> float:
        """Over a run that has ended, and with it every transfer."""
        tail_s = self._tail_s(end_s)
        awake_j = self._awake_j + tail_s * (self._radio.tail_w or 0.0)
        return awake_j - (self._awake_s + tail_s) * (self._radio.idle_w or 0.0)

    def _tail_s(self, now_s: float) -> float:
        return 0.0 if self._changed_s is None else min(now_s - self._changed_s, self._radio.tail_s or 0.0)


class GroupMeter:
    """All of a group's clients. Idle time is what their jobs leave, so a client that is never used needs no object."""

    def __init__(self, count: int, idle_w: float | None, radio: Radio | None) -> None:
        self._count = count
        self._idle_w = idle_w
        self._radio = radio
        self._radios: list[RadioMeter] = []
        self._jobs_s = 0.0
        self._jobs_j: float | None = 0.0

    def add_radio(self) -> RadioMeter | None:
        if not self._radio:
            return None
        self._radios.append(RadioMeter(self._radio))
        return self._radios[-1]

    def forget_radios(self) -> None:
        self._radios.clear()

    def add_job(self, record: JobRecord) -> None:
        self._jobs_s += (record.end_s or 0.0) - record.start_s
        self._jobs_j = None if self._jobs_j is None or record.energy_j is None else self._jobs_j + record.energy_j

    def radios_j(self, end_s: float) -> float:
        idle_w = (self._radio and self._radio.idle_w) or 0.0
        return idle_w * self._count * end_s + math.fsum(radio.above_idle_j(end_s) for radio in self._radios)

    def boards_j(self, end_s: float) -> float | None:
        """None if a power that it needs is unknown."""
        idle_s = max(0.0, self._count * end_s - self._jobs_s)
        if self._jobs_j is None or (self._idle_w is None and idle_s > INSTANT_S * self._count):
            return None
        return self._jobs_j + (self._idle_w or 0.0) * idle_s
