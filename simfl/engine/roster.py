"""Which clients are idle and online."""

import math
from collections.abc import Callable, Collection, Iterator
from heapq import heappop, heappush

import numpy as np

from simfl.devices.traces.rates import Signal
from simfl.engine.clock import instant_width_s
from simfl.randomness import stream

_FIRST_DRAWS = 8
_JOBS_PER_BLOCK = 64
"""So many jobs get their first draws from one stream, since making a stream costs more than a job's other steps."""


class Roster:
    """A client's availability is looked up only when it is drawn, so the others cause no events.

    The run's n-th job has its own sequence of draws from the whole fleet, and goes to the first that is idle and
    online. So the choice never depends on the order in which clients came back, and fleets of other speeds stay paired.
    """

    def __init__(self, count: int, availability: Callable[[int], Signal] | None, seed: int) -> None:
        """With no `availability`, all clients are always online."""
        self._availability = availability
        self._seed = seed
        self._jobs = 0
        self._first_draws: dict[int, list[int]] = {}
        self._candidate_count = count
        self._is_candidate = bytearray(b"\1") * count
        """Idle clients that are not known to be offline."""
        self._returns: list[tuple[float, int]] = []
        self._departures: list[tuple[float, int]] = []
        self._departing: set[int] = set()
        self._settled_s = instant_width_s(0.0)
        """Changes up to this time have taken effect."""
        self.retired: set[int] = set()
        """The clients that have no more work, and so are never idle again."""
        self.awaits_returns = False
        """Whether a part has been particular about its clients, and so must hear of every return."""

    @property
    def next_change_s(self) -> float:
        """When a client next leaves, or comes online while a slot may be waiting for it."""
        return_s = self._next_return_s() if self._returns else math.inf
        return min(self._departures[0][0], return_s) if self._departures else return_s

    @property
    def quiet_until_s(self) -> float:
        """Before this time, `settle` would do no more than `pass_time`."""
        if self.awaits_returns and self._returns:
            return min(self.next_change_s, self._returns[0][0])
        return self.next_change_s

    @property
    def is_deserted(self) -> bool:
        """Whether all idle clients are offline for good."""
        return not self._candidate_count and not self._returns

    @property
    def may_have_anyone(self) -> bool:
        """False while all idle clients are known to be offline."""
        return bool(self._candidate_count or (self._returns and self._returns[0][0] <= self._settled_s))

    def is_free(self, client: int, now_s: float) -> bool:
        as_of_s = self._admit_returns(now_s)
        if self._is_candidate[client] and self._is_online(client, as_of_s):
            return True
        self.awaits_returns = True
        return False

    def draw(self, count: int, without: Collection[int], now_s: float) -> list[int]:
        """Up to `count` different free clients, each drawn uniformly."""
        as_of_s = self._admit_returns(now_s)
        set_aside = [*filter(self._is_candidate.__getitem__, set(without))]
        for client in set_aside:
            self._remove(client)
        drawn: list[int] = []
        while len(drawn) < count and (found := self._draw_one(as_of_s)) is not None:
            self._remove(found)
            self._jobs += 1
            drawn.append(found)
        for client in set_aside + drawn:
            self.release(client)
        return drawn

    def occupy(self, client: int, now_s: float) -> None:
        """A free client is busy until it is released."""
        self._remove(client)
        if self._availability:
            _, until_s = self._availability(client).at(self._admit_returns(now_s))
            if until_s < math.inf and client not in self._departing:
                self._departing.add(client)
                heappush(self._departures, (until_s, client))

    def withdraw(self, client: int) -> None:
        """An idle client, online or not, is no candidate until it is released."""
        if self._is_candidate[client]:
            self._remove(client)
        else:
            self._returns = sorted(each for each in self._returns if each[1] != client)  # A sorted list is a heap.

    def release(self, client: int) -> None:
        if client not in self.retired:
            self._is_candidate[client] = True
            self._candidate_count += 1

    def pass_time(self, now_s: float) -> None:
        """An instant has ended in which nothing was due."""
        self._settled_s = now_s + instant_width_s(now_s)

    def settle(self, now_s: float) -> tuple[list[int], bool]:
        """Let this instant's changes take effect: who has left, and whether an awaited client is back."""
        if not self._availability:
            return [], False
        as_of_s = now_s + instant_width_s(now_s)
        is_anyone_back = self._next_return_s() <= as_of_s
        self._settled_s = as_of_s
        if self.awaits_returns:
            self._admit_returns(now_s)
        departed = []
        while self._departures and self._departures[0][0] <= as_of_s:
            departed.append(heappop(self._departures)[1])
        self._departing.difference_update(departed)
        return sorted(departed), is_anyone_back

    def _admit_returns(self, now_s: float) -> float:
        """Returns the time as of which availability counts, since an instant's arrivals come before its changes."""
        if not self._availability:
            return now_s
        as_of_s = max(self._settled_s, now_s - instant_width_s(now_s))
        while self._returns and self._returns[0][0] <= as_of_s:
            self.release(heappop(self._returns)[1])
        return as_of_s

    def _is_online(self, candidate: int, as_of_s: float) -> bool:
        """One that is offline is no candidate until it returns."""
        if not self._availability:
            return True
        is_online, until_s = self._availability(candidate).at(as_of_s)
        if not is_online:
            self._remove(candidate)
            if until_s < math.inf:
                heappush(self._returns, (until_s, candidate))
        return bool(is_online)

    def _remove(self, candidate: int) -> None:
        self._is_candidate[candidate] = False
        self._candidate_count -= 1

    def _draw_one(self, as_of_s: float) -> int | None:
        if self._jobs not in self._first_draws:
            shape = (_JOBS_PER_BLOCK, _FIRST_DRAWS)
            block = stream(self._seed, "selection", self._jobs).integers(len(self._is_candidate), size=shape)
            self._first_draws = dict(enumerate(block.tolist(), self._jobs))
        for client in self._first_draws[self._jobs]:
            if self._is_candidate[client] and self._is_online(client, as_of_s):
                return client
        return next((client for client in self._further_candidates() if self._is_online(client, as_of_s)), None)

    def _further_candidates(self) -> Iterator[int]:
        if self._candidate_count > 1:
            random, size = stream(self._seed, "further selection", self._jobs), _FIRST_DRAWS
            is_candidate = np.frombuffer(self._is_candidate, bool)
            while self._candidate_count > 1:
                drawn = random.integers(len(is_candidate), size=size)
                yield from filter(self._is_candidate.__getitem__, drawn[is_candidate[drawn]].tolist())
                size = min(2 * size, _FIRST_DRAWS * len(is_candidate))
        if self._candidate_count:  # The draws would come to the last one too, but only after as many as the fleet has.
            yield self._is_candidate.index(True)

    def _next_return_s(self) -> float:
        has_choice = self._candidate_count and not self.awaits_returns
        if has_choice or not self._returns or self._returns[0][0] <= self._settled_s:
            return math.inf
        return self._returns[0][0]
