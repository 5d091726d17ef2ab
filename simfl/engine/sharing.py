"""Links that transfers share max-min fairly."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from simfl.devices.traces.rates import Rate
from simfl.engine.clock import Clock, Timer, call_off, instant_width_s

Rates = NDArray[np.float64]
Places = NDArray[np.intp]


def fair_level(caps: Rates, capacity: float) -> float:
    """Of one link. The caps must be finite."""
    ordered = np.sort(caps)
    # With the k smallest at their caps, the rest split what is left. The true k gives the most.
    return float(((capacity - ordered.cumsum() + ordered) / np.arange(len(caps), 0, -1)).max())


def joint_levels(caps: Rates, networks: Places, network_rates: Rates, directions: Places, server_rates: Rates) -> Rates:
    """For each flow, the lower of the levels of its network and of its direction at the server.

    As all rates rise together, only the networks matter until one of the server's two links is full. That link's level
    is then one more cap on its flows, and the same goes for the other link. So two passes are exact.
    """
    by_network = _separate_levels(caps, networks, network_rates)[networks]
    rates = np.minimum(caps, by_network)
    server_levels = np.array([_level_if_full(rates[directions == way], server_rates[way]) for way in (0, 1)])
    first = int(server_levels.argmin())
    if server_levels[first] == math.inf:
        return by_network
    is_second = directions != first
    caps = np.where(is_second, caps, np.minimum(caps, server_levels[first]))
    by_network = _separate_levels(caps, networks, network_rates)[networks]
    server_levels[1 - first] = _level_if_full(np.minimum(caps, by_network)[is_second], server_rates[1 - first])
    levels: Rates = np.minimum(by_network, server_levels[directions])
    return levels


def _level_if_full(caps: Rates, capacity: float) -> float:
    return fair_level(caps, capacity) if caps.sum() > capacity else math.inf


def _separate_levels(caps: Rates, links: Places, capacities: Rates) -> Rates:
    """`fair_level` for many links that have no flow in common, without a loop over them."""
    order = caps.argsort()
    order = order[links[order].astype(np.min_scalar_type(len(capacities))).argsort(kind="stable")]  # A radix sort.
    caps, links = caps[order], links[order]
    flows = np.bincount(links, minlength=len(capacities))
    ends = flows.cumsum()
    starts, is_used = ends - flows, flows > 0
    before = caps.cumsum() - caps
    spare = (capacities + before.take(starts, mode="clip"))[links] - before
    levels = np.full(len(capacities), math.inf)
    levels[is_used] = np.maximum.reduceat(spare / (ends[links] - np.arange(len(caps))), starts[is_used])
    return levels


_LEFT, _SHARE, _CAP, _CAP_UNTIL, _LOWEST_CAP, _CHANGE = range(6)


@dataclass(eq=False, slots=True)
class Flow:
    cap: Rate
    done: Callable[[], None]
    column: int
    most_bytes_per_s: float
    """What its route carries. This keeps every cap finite."""


class Link(ABC):
    """It is divided anew whenever its flows change, and sets one timer for the next change among them."""

    def __init__(self, env: Clock, bytes_per_s: float) -> None:
        self._env = env
        self._bytes_per_s = bytes_per_s
        self._flows: list[Flow] = []
        self._divided_s = env.now
        self._timer: Timer | None = None
        self._is_due = False

    @abstractmethod
    def add(self, size_bytes: float, cap: Rate, done: Callable[[], None], places: tuple[int, int] = (0, 0)) -> Flow: ...

    @abstractmethod
    def bytes_left(self, flow: Flow) -> float: ...

    def remove(self, flow: Flow) -> None:
        self._drop(flow)
        self._divide_soon()

    @abstractmethod
    def _drop(self, flow: Flow) -> None:
        """The last flow takes its column."""

    @abstractmethod
    def _finished(self, now_s: float, width_s: float) -> list[Flow]:
        """Move the flows on to now, and return those that end in this instant."""

    @abstractmethod
    def _divide(self, now_s: float, as_of_s: float) -> float:
        """Set every share, and return when the next flow ends or has a change of cap that matters."""

    def _divide_soon(self) -> None:
        """Later in this instant, so that a whole cohort's start costs one division."""
        if not self._is_due:
            self._is_due = True
            if self._timer:
                call_off(self._timer)
            self._timer = self._env.call_in(0.0, self._advance)

    def _advance(self) -> None:
        now_s = self._env.now
        finished = self._finished(now_s, width_s := instant_width_s(now_s))
        for flow in finished:
            self._drop(flow)
        self._divided_s, self._is_due = now_s, False
        next_s = self._divide(now_s, now_s + width_s) if self._flows else math.inf
        self._timer = self._env.call_at(next_s, self._advance) if next_s < math.inf else None
        for flow in finished:
            flow.done()


class SharedLink(Link):
    """Holds its flows as the columns of one array."""

    def __init__(self, env: Clock, bytes_per_s: float) -> None:
        super().__init__(env, bytes_per_s)
        self._table = np.empty((6, 16))
        self._places = np.empty((2, 16), np.intp)
        """Each flow's network and direction."""

    def add(self, size_bytes: float, cap: Rate, done: Callable[[], None], places: tuple[int, int] = (0, 0)) -> Flow:
        flow = Flow(cap, done, len(self._flows), self._capacity(*places))
        if flow.column == self._table.shape[1]:
            self._table = np.hstack([self._table, np.empty_like(self._table)])
            self._places = np.hstack([self._places, np.empty_like(self._places)])
        self._flows.append(flow)
        self._table[:, flow.column] = size_bytes, 0.0, 0.0, 0.0, cap.lowest, math.inf
        self._places[:, flow.column] = places
        self._look_up_cap(flow.column, self._env.now + instant_width_s(self._env.now))
        self._divide_soon()
        return flow

    def bytes_left(self, flow: Flow) -> float:
        left, share = self._table[[_LEFT, _SHARE], flow.column].tolist()
        return float(max(0.0, left - share * (self._env.now - self._divided_s)))

    def _capacity(self, network: int, direction: int) -> float:
        return self._bytes_per_s

    def _levels(self, caps: Rates) -> Rates | float:
        """The rate of each flow, unless its own cap is lower."""
        return fair_level(caps, self._bytes_per_s)

    def _drop(self, flow: Flow) -> None:
        last = self._flows.pop()
        if last is not flow:
            self._table[:, flow.column] = self._table[:, last.column]
            self._places[:, flow.column] = self._places[:, last.column]
            self._flows[flow.column], last.column = last, flow.column

    def _look_up_cap(self, column: int, time_s: float) -> None:
        flow = self._flows[column]
        cap, until_s = flow.cap.at(time_s)
        self._table[_CAP, column] = min(cap, flow.most_bytes_per_s)
        self._table[_CAP_UNTIL, column] = until_s

    def _finished(self, now_s: float, width_s: float) -> list[Flow]:
        left, shares = self._table[:_CAP, : len(self._flows)]
        left -= shares * (now_s - self._divided_s)
        return [self._flows[column] for column in (left <= shares * width_s).nonzero()[0].tolist()]

    def _divide(self, now_s: float, as_of_s: float) -> float:
        left, shares, caps, caps_until_s, lowest_caps, changes_s = self._table[:, : len(self._flows)]
        while True:
            for column in (changes_s <= as_of_s).nonzero()[0].tolist():
                self._look_up_cap(column, as_of_s)
            level = self._levels(caps)
            # A cap that never falls below the level cannot bind, so its changes need no events.
            changes_s[:] = np.where(lowest_caps < level, caps_until_s, math.inf)
            if (change_s := float(changes_s.min())) > as_of_s:
                break
        np.minimum(caps, level, out=shares)
        highest_pace = float((shares / left).max())
        return min(change_s, now_s + 1 / highest_pace) if highest_pace else change_s


class JointLinks(SharedLink):
    """Networks, and the server's link in each direction. A flow crosses one of each, and one may have no limit."""

    def __init__(self, env: Clock, network_rates: Sequence[float], server_rates: Sequence[float]) -> None:
        super().__init__(env, math.inf)
        self._network_rates, self._server_rates = np.array(network_rates, float), np.array(server_rates, float)

    def _capacity(self, network: int, direction: int) -> float:
        return float(min(self._network_rates[network], self._server_rates[direction]))

    def _levels(self, caps: Rates) -> Rates:
        networks, directions = self._places[:, : len(caps)]
        return joint_levels(caps, networks, self._network_rates, directions, self._server_rates)


class EvenLink(Link):
    """A link whose flows all have one constant cap, and so one share. It rounds exactly as a `SharedLink` does."""

    def __init__(self, env: Clock, bytes_per_s: float, cap_bytes_per_s: float) -> None:
        super().__init__(env, bytes_per_s)
        self._cap_bytes_per_s = min(cap_bytes_per_s, bytes_per_s)
        self._left = np.zeros(16)
        self._share = 0.0
        self._shares: dict[int, float] = {}
        """By the number of flows."""
        self._least_left = math.inf
        """No flow that has a share has fewer bytes left."""
        self._newcomers: set[Flow] = set()
        """These have no share yet."""

    def add(self, size_bytes: float, cap: Rate, done: Callable[[], None], places: tuple[int, int] = (0, 0)) -> Flow:
        self._move_on(self._env.now)
        flow = Flow(cap, done, len(self._flows), self._bytes_per_s)
        if flow.column == len(self._left):
            self._left = np.hstack([self._left, np.zeros_like(self._left)])
        self._left[flow.column] = size_bytes
        self._flows.append(flow)
        self._newcomers.add(flow)
        self._divide_soon()
        return flow

    def bytes_left(self, flow: Flow) -> float:
        return max(0.0, self._left.item(flow.column) - self._share * (self._env.now - self._divided_s))

    def _drop(self, flow: Flow) -> None:
        last = self._flows.pop()
        if last is not flow:
            self._left[flow.column] = self._left[last.column]
            self._flows[flow.column], last.column = last, flow.column

    def _move_on(self, now_s: float) -> None:
        if now_s > self._divided_s:
            moved_bytes, self._divided_s = self._share * (now_s - self._divided_s), now_s
            self._left -= moved_bytes  # Also the unused columns, which is faster than leaving them out.
            self._least_left -= moved_bytes

    def _finished(self, now_s: float, width_s: float) -> list[Flow]:
        self._move_on(now_s)
        flows, newcomers, self._newcomers = self._flows, self._newcomers, set()
        if self._least_left > (crumb_bytes := self._share * width_s):
            return []
        columns = (self._left[: len(flows)] <= crumb_bytes).nonzero()[0].tolist()
        return [flows[column] for column in columns if flows[column] not in newcomers]

    def _divide(self, now_s: float, as_of_s: float) -> float:
        if (count := len(self._flows)) not in self._shares:
            caps = np.full(count, self._cap_bytes_per_s)
            self._shares[count] = min(self._cap_bytes_per_s, fair_level(caps, self._bytes_per_s))
        left = self._left[:count]
        self._share, self._least_left = self._shares[count], left.item(left.argmin())
        return now_s + 1 / (self._share / self._least_left)


@dataclass(frozen=True, slots=True)
class Route:
    """A way through shared links."""

    links: Link
    network: int = 0
    direction: int = 0

    def add(self, size_bytes: float, cap: Rate, done: Callable[[], None]) -> Flow:
        return self.links.add(size_bytes, cap, done, (self.network, self.direction))
