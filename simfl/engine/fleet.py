"""The simulated clients."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from simfl.devices.profiles import Profile
from simfl.devices.traces.library import TraceLibrary
from simfl.devices.traces.rates import Rate, Signal
from simfl.engine.board import Board
from simfl.engine.conditions import Conditions
from simfl.engine.roster import Roster
from simfl.randomness import stream
from simfl.scenario.schema import Scenario
from simfl.training.workload import Workload


@dataclass(eq=False, slots=True)
class Client:
    number: int
    group: str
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
        self._group_names = scenario.group_names
        self._horizon_s = scenario.stop.time_s or math.inf
        self._traces = traces
        self._boards = [Board(group, profiles, workload, scenario.clock == "uncertain") for group in groups]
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
            self._group_names[index],
            self._boards[index],
            conditions.slowdown(),
            group.jitter or 0.0,
            conditions.speed(),
            conditions.bandwidth(group.link.up, "up"),
            conditions.bandwidth(group.link.down, "down"),
            group.link.latency_s,
            conditions.availability(),
        )
