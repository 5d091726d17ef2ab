"""Simulated time."""

import math
from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count

from simpy import Environment

INSTANT_S = 1e-9
"""Times this close are one instant, so that rounding never decides the order of events."""


def instant_width_s(time_s: float) -> float:
    """`INSTANT_S`, or more once the clock is so far on (weeks) that floats are coarser than that."""
    return max(INSTANT_S, 4 * math.ulp(time_s))


class Timer:
    """Calls `ring` at a simulated time, unless it is cancelled first."""

    __slots__ = ("_timeout",)

    def __init__(self, env: Environment, at_s: float, ring: Callable[[], None]) -> None:
        self._timeout = env.timeout(max(0.0, at_s - env.now))
        self._timeout.callbacks.append(lambda _: ring())

    def cancel(self) -> None:
        if self._timeout.callbacks:
            self._timeout.callbacks.clear()


class Alarms:
    """The calls that parts have asked for. They come at a fixed place within their instant, unlike a `Timer`."""

    def __init__(self) -> None:
        self._times: list[tuple[float, int]] = []
        self._calls: dict[int, Callable[[], None]] = {}
        self._numbers = count()

    @property
    def next_s(self) -> float:
        while self._times and self._times[0][1] not in self._calls:
            heappop(self._times)
        return self._times[0][0] if self._times else math.inf

    def add(self, at_s: float, call: Callable[[], None]) -> Callable[[], None]:
        """Returns a function that withdraws the call."""
        self._calls[number := next(self._numbers)] = call
        heappush(self._times, (at_s, number))

        def withdraw() -> None:
            self._calls.pop(number, None)

        return withdraw

    def take(self, now_s: float) -> Callable[[], None] | None:
        """The next call of this instant."""
        return self._calls.pop(heappop(self._times)[1]) if self.next_s <= now_s + instant_width_s(now_s) else None


def run_instant(env: Environment, instant_s: float) -> None:
    """Process every event of an instant, and those that they cause within it."""
    last_s = instant_s + instant_width_s(instant_s)
    while env.peek() <= last_s:
        env.step()
