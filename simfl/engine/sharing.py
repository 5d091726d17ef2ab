"""Links that transfers share max-min fairly."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from simpy import Environment

from simfl.devices.traces.rates import Rate
from simfl.engine.clock import Timer, instant_width_s
from simfl.engine.fairness import Rates, fair_level, joint_levels

_LEFT, _SHARE, _CAP, _CAP_UNTIL, _LOWEST_CAP, _CHANGE = range(6)


@dataclass(eq=False, slots=True)
class Flow:
    cap: Rate
    done: Callable[[], None]
    column: int
    most_bytes_per_s: float
    """What its route carries. This keeps every cap finite."""


class SharedLink:
    """Holds its flows as the columns of one array, and sets one timer for the next change among them."""

    def __init__(self, env: Environment, bytes_per_s: float) -> None:
        self._env = env
        self._bytes_per_s = bytes_per_s
        self._flows: list[Flow] = []
        self._table = np.empty((6, 16))
        self._places = np.empty((2, 16), np.intp)
        """Each flow's network and direction."""
        self._divided_s = env.now
        self._timer: Timer | None = None
        self._is_due = False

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

    def remove(self, flow: Flow) -> None:
        self._drop(flow)
        self._divide_soon()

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

    def _divide_soon(self) -> None:
        """Later in this instant, so that a whole cohort's start costs one division."""
        if not self._is_due:
            self._is_due = True
            if self._timer:
                self._timer.cancel()
            self._timer = Timer(self._env, self._env.now, self._advance)

    def _advance(self) -> None:
        now_s, width_s = self._env.now, instant_width_s(self._env.now)
        left, shares = self._table[:_CAP, : len(self._flows)]
        left -= shares * (now_s - self._divided_s)
        finished = [self._flows[column] for column in (left <= shares * width_s).nonzero()[0].tolist()]
        for flow in finished:
            self._drop(flow)
        self._divided_s, self._is_due = now_s, False
        next_s = self._divide(now_s, now_s + width_s) if self._flows else math.inf
        self._timer = Timer(self._env, next_s, self._advance) if next_s < math.inf else None
        for flow in finished:
            flow.done()

    def _divide(self, now_s: float, as_of_s: float) -> float:
        """Set every share, and return when the next flow ends or has a change of cap that matters."""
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

    def __init__(self, env: Environment, network_rates: Sequence[float], server_rates: Sequence[float]) -> None:
        super().__init__(env, math.inf)
        self._network_rates, self._server_rates = np.array(network_rates, float), np.array(server_rates, float)

    def _capacity(self, network: int, direction: int) -> float:
        return float(min(self._network_rates[network], self._server_rates[direction]))

    def _levels(self, caps: Rates) -> Rates:
        networks, directions = self._places[:, : len(caps)]
        return joint_levels(caps, networks, self._network_rates, directions, self._server_rates)


@dataclass(frozen=True, slots=True)
class Route:
    """A way through shared links."""

    links: SharedLink
    network: int = 0
    direction: int = 0

    def add(self, size_bytes: float, cap: Rate, done: Callable[[], None]) -> Flow:
        return self.links.add(size_bytes, cap, done, (self.network, self.direction))
