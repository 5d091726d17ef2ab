"""Seeded timelines, for people with no trace. What they hold never depends on when they are read."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from simfl.devices.traces.rates import Rate, Trace

Streams = Callable[[int], np.random.Generator]
"""The random stream of each numbered block of a timeline."""

_DRAWS_PER_BLOCK = 32


class MarkovRate:
    """Holds a state for an exponential time, and then jumps to one of the others, each as likely.

    That is the same chain as drawing among all the states at the points of a Poisson process, in
    which form any block of time can be made without making all those before it.
    """

    def __init__(
        self, states: Sequence[float], mean_dwell_s: float, streams: Streams, horizon_s: float = math.inf
    ) -> None:
        self.lowest = min(states)
        self._horizon_s = horizon_s
        self._states = states
        self._streams = streams
        self._block_s = _DRAWS_PER_BLOCK * mean_dwell_s * (1 - 1 / len(states))
        self._latest: tuple[int, Trace] | None = None

    def at(self, time_s: float) -> tuple[float, float]:
        number, within_s = self._locate(time_s)
        block = self._block(number)
        step = block.step_at(within_s)
        until_s = number * self._block_s + block.edges_s[step + 1]
        return block.values[step], max(until_s, math.nextafter(time_s, math.inf))

    def amount(self, from_s: float, to_s: float) -> float:
        (first, first_s), (last, last_s) = self._locate(from_s), self._locate(to_s)
        before = self._block(first).amount_by(first_s)
        whole = sum(self._block(number).total for number in range(first, last))
        return whole + self._block(last).amount_by(last_s) - before

    def end_s(self, from_s: float, amount: float) -> float:
        number, within_s = self._locate(from_s)
        goal = self._block(number).amount_by(within_s) + amount
        while goal > (block := self._block(number)).total:
            goal -= block.total
            number += 1
            if (number - 1) * self._block_s > self._horizon_s:  # The run ends first, so any later time will do.
                return number * self._block_s
        return max(from_s, number * self._block_s + block.time_of(goal, 0.0))

    def smoothed(self) -> Rate:
        return self

    def _locate(self, time_s: float) -> tuple[int, float]:
        number, within_s = divmod(time_s, self._block_s)
        return int(number), within_s

    def _block(self, number: int) -> Trace:
        if self._latest is None or self._latest[0] != number:
            count = len(self._states)
            # A stream's first draw is the state in which its block ends, and so the next one begins.
            first = int(self._streams(number).integers(count))
            random = self._streams(number + 1)
            last = int(random.integers(count))
            draws = max(1, random.poisson(_DRAWS_PER_BLOCK))
            ends_s = [*np.sort(random.uniform(0, self._block_s, draws)).tolist(), self._block_s]
            states = [first, *random.integers(count, size=draws - 1).tolist(), last]
            self._latest = number, Trace(zip(ends_s, (self._states[each] for each in states), strict=True))
        return self._latest[1]


class OnOff:
    """1 and 0 in turn, for exponential times. It can only be read forwards."""

    def __init__(self, mean_on_s: float, mean_off_s: float, streams: Streams) -> None:
        self._streams = streams
        self._starts_on = streams(0).random() < mean_on_s / (mean_on_s + mean_off_s)
        self._means_s = (mean_on_s, mean_off_s) if self._starts_on else (mean_off_s, mean_on_s)
        self._number = 0
        self._ends_s = np.zeros(1)

    def at(self, time_s: float) -> tuple[float, float]:
        while self._ends_s[-1] <= time_s:
            self._number += 1
            spans_s = self._streams(self._number).exponential(self._means_s, (_DRAWS_PER_BLOCK, 2))
            self._ends_s = self._ends_s[-1] + spans_s.cumsum()
        span = int(self._ends_s.searchsorted(time_s, side="right"))
        return float(self._starts_on == (span % 2 == 0)), float(self._ends_s[span])
