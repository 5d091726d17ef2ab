"""The simulated clients, each with its own conditions."""

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Any

from simfl.data.client_data import DataSource
from simfl.data.dataset import Dataset
from simfl.devices.profiles import Profile
from simfl.devices.traces.fedscale import Capacity
from simfl.devices.traces.formats import TraceLibrary
from simfl.devices.traces.rates import Constant, Looped, MarkovRate, OnOff, Rate, Scaled, Signal, Streams, Trace
from simfl.engine.board import Board, GroupMeter, RadioMeter
from simfl.engine.clock import Clock
from simfl.engine.network import Direction, Routes, Window
from simfl.engine.roster import Roster
from simfl.randomness import stream
from simfl.scenario.fleet import Bandwidth, DrawnLatency, Group, Traced, at_rank
from simfl.scenario.schema import Scenario
from simfl.training.models import ClientModels
from simfl.training.scoring import Scorer

_STEADY = Constant(1.0)


@dataclass(frozen=True)
class Boost:
    """A what-if in which one resource is so many times as fast as the scenario says."""

    resource: str = ""
    """compute, up, down, overhead, latency, ingress, egress or networks.NAME."""
    group: str | None = None
    """None is every group."""
    factor: float = 1.0

    def of(self, resource: str, group: str | None = None) -> float:
        return self.factor if resource == self.resource and self.group in (None, group) else 1.0


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """What a scenario's names stand for. No timeline changes any of it, so several can share it."""

    dataset: Dataset
    data: DataSource
    models: ClientModels
    profiles: Mapping[str, Profile]
    traces: TraceLibrary
    scorer: Scorer
    boost: Boost = field(default_factory=Boost)

    @property
    def warnings(self) -> list[str]:
        """About the data, its split and the model. A model that simfl could not train truly is refused here."""
        return [*self.dataset.warnings, *self.data.warnings, *self.models.specimen().warnings]


@dataclass(slots=True)
class Conditions:
    """One client's timelines, from its group's settings and its own random streams."""

    group: Group
    traces: TraceLibrary
    seed: int
    client: int
    horizon_s: float
    boost_of: Callable[[str], float] = lambda resource: 1.0

    def slowdown(self) -> float:
        slowdown = self.group.slowdown
        factor = slowdown.factor or slowdown.draw(stream(self.seed, "slowdown", self.client))
        capacity = self._capacity()
        return (factor * capacity.computation if capacity else factor) / self.boost_of("compute")

    def directions(self, routes: Routes) -> tuple[Direction, Direction]:
        """Up and down."""
        latency_s = self.latency_s() / self.boost_of("latency")
        return self._direction(routes, True, latency_s), self._direction(routes, False, latency_s)

    def bandwidth(self, settings: Bandwidth | None, direction: str) -> Rate:
        if settings is None:
            capacity = self._capacity()
            return Constant(capacity.bytes_per_s if capacity else math.inf)
        if settings.trace:
            # Both directions get the same draw, so that two traces of one recording stay in step.
            return self._looped(self.traces.bandwidth(settings.trace), settings, "link")
        if settings.markov:
            return MarkovRate(settings.markov.states, settings.markov.dwell_s, self._streams(direction), self.horizon_s)
        if settings.percentiles:
            return Constant(self._drawn(settings.percentiles, "rate"))  # One rank, so a line is slow both ways.
        return Constant(settings.bytes_per_s or math.inf)

    def latency_s(self) -> float:
        latency = self.group.link.latency_s
        return self._drawn(latency.percentiles, "latency") if isinstance(latency, DrawnLatency) else latency

    def speed(self) -> Rate:
        settings = self.group.speed
        if settings and settings.trace:
            return self._looped(self.traces.speed(settings.trace), settings, "speed")
        if settings and settings.markov:
            return MarkovRate(settings.markov.states, settings.markov.dwell_s, self._streams("speed"), self.horizon_s)
        return _STEADY

    def availability(self) -> Signal:
        settings = self.group.availability
        if settings and settings.trace:
            return self._looped(self.traces.availability(settings.trace), settings, "availability")
        if settings and settings.fedscale:
            behaviours = self.traces.behaviours(settings.fedscale)
            return self._looped(behaviours[self.client % len(behaviours)].trace(), settings, "availability")
        if settings and settings.mean_on_s and settings.mean_off_s:
            return OnOff(settings.mean_on_s, settings.mean_off_s, self._streams("availability"))
        return _STEADY

    def _direction(self, routes: Routes, is_upload: bool, latency_s: float) -> Direction:
        link = self.group.link
        name, settings = ("up", link.up) if is_upload else ("down", link.down)
        rate, factor = self.bandwidth(settings, name), self.boost_of(name)
        is_switched_off = link.preset is not None and settings is None  # `up: null` leaves only the latency.
        return Direction(
            rate=rate if factor == 1 else Scaled(rate, factor),
            latency_s=latency_s,
            window=Window(2 * latency_s) if link.slow_start and latency_s and not is_switched_off else None,
            route=routes.of(link.network, is_upload),
        )

    def _capacity(self) -> Capacity | None:
        if not self.group.device.fedscale:
            return None
        capacities = self.traces.capacities(self.group.device.fedscale)
        return capacities[self.client % len(capacities)]

    def _drawn(self, percentiles: dict[str, float], purpose: str) -> float:
        return at_rank(percentiles, stream(self.seed, f"rank: {purpose}", self.client).uniform(0, 100))

    def _looped(self, trace: Trace, settings: Traced, purpose: str) -> Looped:
        if settings.start_s == "random":
            return Looped(trace, stream(self.seed, f"start: {purpose}", self.client).uniform(0, trace.duration_s))
        return Looped(trace, (settings.start_s or 0.0) % trace.duration_s)

    def _streams(self, purpose: str) -> Streams:
        return partial(stream, self.seed, f"timeline: {purpose}", self.client)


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

    def __init__(self, env: Clock, scenario: Scenario, experiment: Experiment) -> None:
        profiles, models = experiment.profiles, experiment.models
        self._groups = groups = scenario.fleet
        self._group_names = scenario.group_names
        self._horizon_s = scenario.stop.time_s or math.inf
        self._traces = experiment.traces
        self._routes = Routes(env, scenario, experiment.boost.of, _common_rates(groups, experiment.boost))
        self._boosts = [partial(experiment.boost.of, group=name) for name in self._group_names]
        self._common_directions: dict[int, tuple[Direction, Direction]] = {}
        """By group, where the clients' links are alike."""
        self._boards = [Board(group, profiles, models, scenario.clock == "uncertain") for group in groups]
        for board in self._boards:
            board.overhead_s /= experiment.boost.of("overhead")
        self._meters = [
            GroupMeter(group.count, board.idle_w, group.link.radio)
            for group, board in zip(groups, self._boards, strict=True)
        ]
        self._group_ends = list(accumulate(group.count for group in groups))
        self._seed = models.setup.seed
        self._clients: dict[int, Client] = {}
        may_be_offline = any(group.availability for group in groups)
        self.roster = Roster(len(self), self._availability if may_be_offline else None, self._seed)

    def __len__(self) -> int:
        return self._group_ends[-1]

    def __getitem__(self, number: int) -> Client:
        return self._clients.get(number) or self._clients.setdefault(number, self._make(number))

    @property
    def device_names(self) -> list[str]:
        """That of each group."""
        return [board.name for board in self._boards]

    def energy_j(self, end_s: float) -> tuple[float, float | None]:
        """From 0 to the end of a run, once every job has ended: that of all radios, and of the fleet with them."""
        radios_j = math.fsum(meter.radios_j(end_s) for meter in self._meters)
        known_j = [boards_j for meter in self._meters if (boards_j := meter.boards_j(end_s)) is not None]
        return radios_j, radios_j + math.fsum(known_j) if len(known_j) == len(self._meters) else None

    def forget_clients(self) -> None:
        """Once the run has ended. They are most of its memory, which the report is about to need."""
        self._clients.clear()
        for meter in self._meters:
            meter.forget_radios()

    def _availability(self, number: int) -> Signal:
        return self[number].availability

    def _make(self, number: int) -> Client:
        index = bisect_right(self._group_ends, number)
        group = self._groups[index]
        conditions = Conditions(group, self._traces, self._seed, number, self._horizon_s, self._boosts[index])
        if common := self._common_directions.get(index):
            up, down = common[0].for_another_client(), common[1].for_another_client()
        else:
            up, down = conditions.directions(self._routes)
            if _has_one_link(group):
                self._common_directions[index] = up, down
        return Client(
            number=number,
            group=self._group_names[index],
            board=self._boards[index],
            slowdown=conditions.slowdown(),
            jitter=group.jitter or 0.0,
            speed=conditions.speed(),
            up=up,
            down=down,
            availability=conditions.availability(),
            meter=self._meters[index],
            radio=self._meters[index].add_radio(),
        )


def _fixed_rate(group: Group, is_upload: bool) -> float | None:
    """None if it varies over time or between the group's clients."""
    if settings := group.link.up if is_upload else group.link.down:
        return settings.bytes_per_s
    return None if group.device.fedscale else math.inf


def _has_one_link(group: Group) -> bool:
    rates = _fixed_rate(group, is_upload=True), _fixed_rate(group, is_upload=False)
    return all(rates) and not isinstance(group.link.latency_s, DrawnLatency)


def _common_rates(groups: Sequence[Group], boost: Boost) -> dict[bool, float]:
    """Those that all clients have, by whether they are of uploads."""
    common = {}
    for is_upload, name in [(True, "up"), (False, "down")]:
        rate, *others = {_fixed_rate(group, is_upload) for group in groups}
        if rate and not others and boost.resource != name:
            common[is_upload] = rate
    return common
