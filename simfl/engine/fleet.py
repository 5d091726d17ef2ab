"""The simulated clients."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

from simfl.devices.profiles import Profile
from simfl.devices.traces.fedscale import TRAINING_S_PER_FORWARD_MS
from simfl.devices.traces.library import TraceLibrary
from simfl.devices.traces.rates import Rate, Signal
from simfl.engine.clock import INSTANT_S
from simfl.engine.conditions import Conditions
from simfl.engine.roster import Roster
from simfl.randomness import stream
from simfl.scenario.fleet import Group
from simfl.scenario.schema import Scenario
from simfl.training.counting import Countable
from simfl.training.steps import Recipe
from simfl.training.workload import Workload


class Board:
    """Prices steps on one kind of device, in seconds and in joules."""

    def __init__(self, group: Group, profiles: Mapping[str, Profile], workload: Workload) -> None:
        device = group.device
        # A FedScale board is the one of 1 ms a sample. Each client's own figure is in its slowdown.
        self._seconds_per_sample = device.seconds_per_sample or TRAINING_S_PER_FORWARD_MS
        self._profile = profile = profiles[device.name] if device.name else None
        self._workload = workload
        self._prices_s: dict[tuple[Countable, int], float] = {}
        self.memory_bytes = _given_or(device.memory_bytes, profile.memory_bytes if profile else None)
        self.idle_w = _given_or(device.idle_w, profile.idle_w if profile else None)
        self.load_w = _given_or(device.load_w, profile.load_w if profile else None)
        unprofiled = "fedscale" if device.fedscale else f"{self._seconds_per_sample:g} s/sample"
        self.name = profile.name if profile else unprofiled

    def energy_j(self, compute_s: float, other_s: float) -> float | None:
        """None if a power that it needs is unknown."""
        if self.load_w is None or (self.idle_w is None and other_s > INSTANT_S):
            return None
        return self.load_w * compute_s + (self.idle_w or 0.0) * max(0.0, other_s)

    def step_s(self, recipe: Countable, batch_size: int) -> float:
        key = (recipe, batch_size)
        if key not in self._prices_s:
            self._prices_s[key] = self._price_s(recipe, batch_size)
        return self._prices_s[key]

    def _price_s(self, recipe: Countable, batch_size: int) -> float:
        work = self._workload.work(recipe, batch_size)
        if self._profile:
            return self._profile.seconds(work)
        plain = self._workload.work(Recipe(replace(recipe.model, adaptation=None)), batch_size)
        return self._seconds_per_sample * batch_size * (work.flops / plain.flops if plain.flops else 1)


@dataclass(eq=False, slots=True)
class Client:
    number: int
    board: Board
    slowdown: float
    jitter: float
    speed: Rate
    up: Rate
    down: Rate
    latency_s: float
    availability: Signal
    jobs_started: int = 0
    holds_frozen: frozenset[str] = frozenset()
    """The frozen parameters whose final values it has."""
    state: dict[str, Any] = field(default_factory=dict)

    def next_slowdown(self, seed: int) -> float:
        """The factor on its next job's compute time. Jitter is log-normal with a mean of 1."""
        if not self.jitter:
            return self.slowdown
        variance = math.log1p(self.jitter**2)
        random = stream(seed, "jitter", self.number, self.jobs_started)
        return self.slowdown * random.lognormal(-variance / 2, math.sqrt(variance))


class Fleet:
    """Clients are made on first use, so that a large population costs little."""

    def __init__(
        self, scenario: Scenario, profiles: Mapping[str, Profile], traces: TraceLibrary, workload: Workload
    ) -> None:
        self._groups = groups = scenario.fleet
        self._horizon_s = scenario.stop.time_s or math.inf
        self._traces = traces
        self._boards = [Board(group, profiles, workload) for group in groups]
        self._group_ends = list(accumulate(group.count for group in groups))
        self._seed = workload.setup.seed
        self._clients: dict[int, Client] = {}
        self.roster = Roster(len(self), lambda number: self[number].availability, self._seed)

    def __len__(self) -> int:
        return self._group_ends[-1]

    def __getitem__(self, number: int) -> Client:
        if number not in self._clients:
            self._clients[number] = self._make(number)
        return self._clients[number]

    def _make(self, number: int) -> Client:
        index = bisect_right(self._group_ends, number)
        group = self._groups[index]
        conditions = Conditions(group, self._traces, self._seed, number, self._horizon_s)
        return Client(
            number,
            self._boards[index],
            conditions.slowdown(),
            group.jitter or 0.0,
            conditions.speed(),
            conditions.bandwidth(group.link.up, "up"),
            conditions.bandwidth(group.link.down, "down"),
            group.link.latency_s,
            conditions.availability(),
        )


def _given_or(given: float | None, default: float | None) -> float | None:
    return default if given is None else given
