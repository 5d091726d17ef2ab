"""Which clients are idle and online."""

import math
from collections.abc import Callable
from heapq import heappop, heappush

import numpy as np

from simfl.devices.traces.rates import Signal
from simfl.engine.clock import instant_width_s


class Roster:
    """A client's availability is looked up only when it is drawn, so the others cause no events."""

    def __init__(self, count: int, availability: Callable[[int], Signal], draws: np.random.Generator) -> None:
        self._availability = availability
        self._draws = draws
        self._candidates = list(range(count))
        """Idle clients that are not known to be offline."""
        self._returns: list[tuple[float, int]] = []
        self._departures: list[tuple[float, int]] = []
        self._departing: set[int] = set()
        self._settled_s = instant_width_s(0.0)
        """Changes up to this time have taken effect."""

    @property
    def next_change_s(self) -> float:
        """When a client next leaves, or comes online while no other is left to draw."""
        return min(self._departures[0][0] if self._departures else math.inf, self._next_return_s())

    @property
    def is_deserted(self) -> bool:
        """Whether all idle clients are offline for good."""
        return not self._candidates and not self._returns

    def take(self, now_s: float) -> int | None:
        """A uniformly drawn idle, online client, which is then busy until it is released."""
        as_of_s = max(self._settled_s, now_s - instant_width_s(now_s))
        candidates = self._candidates
        while self._returns and self._returns[0][0] <= as_of_s:
            candidates.append(heappop(self._returns)[1])
        while candidates:
            position = self._draws.integers(len(candidates))
            candidates[position], candidates[-1] = candidates[-1], candidates[position]
            client = candidates.pop()
            is_online, until_s = self._availability(client).at(as_of_s)
            if is_online:
                if until_s < math.inf and client not in self._departing:
                    self._departing.add(client)
                    heappush(self._departures, (until_s, client))
                return client
            if until_s < math.inf:
                heappush(self._returns, (until_s, client))
        return None

    def release(self, client: int) -> None:
        self._candidates.append(client)

    def settle(self, now_s: float) -> tuple[list[int], bool]:
        """Let this instant's changes take effect: who has left, and whether an awaited client is back."""
        as_of_s = now_s + instant_width_s(now_s)
        is_anyone_back = self._next_return_s() <= as_of_s
        self._settled_s = as_of_s
        departed = []
        while self._departures and self._departures[0][0] <= as_of_s:
            departed.append(heappop(self._departures)[1])
        self._departing.difference_update(departed)
        return sorted(departed), is_anyone_back

    def _next_return_s(self) -> float:
        if self._candidates or not self._returns or self._returns[0][0] <= self._settled_s:
            return math.inf
        return self._returns[0][0]
