"""The simulated clients."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from simpy import Environment

from simfl.devices.profiles import Profile
from simfl.devices.traces.library import TraceLibrary
from simfl.devices.traces.rates import Rate, Signal
from simfl.engine.board import Board
from simfl.engine.conditions import Conditions
from simfl.engine.energy import GroupMeter, RadioMeter
from simfl.engine.network import Direction, Routes
from simfl.engine.roster import Roster
from simfl.randomness import stream
from simfl.scenario.schema import Scenario
from simfl.training.models import ClientModels


@dataclass(eq=False, slots=True)
class Client:
    number: int
    group: str
    board: Board
    slowdown: float
    jitter: float
    speed: Rate
    up: Direction
    down: Direction
    availability: Signal
    meter: GroupMeter
    radio: RadioMeter | None
    jobs_started: int = 0
    uploads: int = 0
    """Those that the server has accepted or dropped."""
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
        self,
        env: Environment,
        scenario: Scenario,
        profiles: Mapping[str, Profile],
        traces: TraceLibrary,
        models: ClientModels,
    ) -> None:
        self._groups = groups = scenario.fleet
        self._group_names = scenario.group_names
        self._horizon_s = scenario.stop.time_s or math.inf
        self._traces = traces
        self._routes = Routes(env, scenario)
        self._boards = [Board(group, profiles, models, scenario.clock == "uncertain") for group in groups]
        self._meters = [
            GroupMeter(group.count, board.idle_w, group.link.radio)
            for group, board in zip(groups, self._boards, strict=True)
        ]
        self._group_ends = list(accumulate(group.count for group in groups))
        self._seed = models.setup.seed
        self._clients: dict[int, Client] = {}
        self.roster = Roster(len(self), lambda number: self[number].availability, self._seed)

    def __len__(self) -> int:
        return self._group_ends[-1]

    def __getitem__(self, number: int) -> Client:
        if number not in self._clients:
            self._clients[number] = self._make(number)
        return self._clients[number]

    def energy_j(self, end_s: float) -> tuple[float, float | None]:
        """From 0 to the end of a run, once every job has ended: that of all radios, and of the fleet with them."""
        radios_j = math.fsum(meter.radios_j(end_s) for meter in self._meters)
        known_j = [boards_j for meter in self._meters if (boards_j := meter.boards_j(end_s)) is not None]
        return radios_j, radios_j + math.fsum(known_j) if len(known_j) == len(self._meters) else None

    def _make(self, number: int) -> Client:
        index = bisect_right(self._group_ends, number)
        group = self._groups[index]
        conditions = Conditions(group, self._traces, self._seed, number, self._horizon_s)
        return Client(
            number=number,
            group=self._group_names[index],
            board=self._boards[index],
            slowdown=conditions.slowdown(),
            jitter=group.jitter or 0.0,
            speed=conditions.speed(),
            up=conditions.direction(self._routes, is_upload=True),
            down=conditions.direction(self._routes, is_upload=False),
            availability=conditions.availability(),
            meter=self._meters[index],
            radio=self._meters[index].add_radio(),
        )
