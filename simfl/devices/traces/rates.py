"""Stepwise rates, recorded or drawn from a seed, and how long an amount takes at them, without visiting each step.

What a drawn one holds never depends on when it is read.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Protocol

import numpy as np

_QUEUE_S = 0.1
Streams = Callable[[int], np.random.Generator]
"""The random stream of each numbered block of a timeline."""

_DRAWS_PER_BLOCK = 32


class Signal(Protocol):
    def at(self, time_s: float) -> tuple[float, float]:
        """The value at a time, and the later time until which it holds."""


class Rate(Signal, Protocol):
    """Bytes, or seconds of work, for each second of the global clock."""

    @property
    def lowest(self) -> float: ...

    def amount(self, from_s: float, to_s: float) -> float: ...

    def end_s(self, from_s: float, amount: float) -> float:
        """The first time by which `amount` has passed."""

    def smoothed(self) -> "Rate":
        """As a queue behind it would pass it on, if it comes in bursts."""


@dataclass(frozen=True, slots=True)
class Constant:
    lowest: float

    def at(self, time_s: float) -> tuple[float, float]:
        return self.lowest, math.inf

    def amount(self, from_s: float, to_s: float) -> float:
        return self.lowest * (to_s - from_s)

    def end_s(self, from_s: float, amount: float) -> float:
        return from_s + amount / self.lowest

    def smoothed(self) -> Rate:
        return self


@dataclass(frozen=True, slots=True)
class Scaled:
    """So many times another rate, at every moment."""

    rate: Rate
    factor: float

    @property
    def lowest(self) -> float:
        return self.factor * self.rate.lowest

    def at(self, time_s: float) -> tuple[float, float]:
        value, until_s = self.rate.at(time_s)
        return self.factor * value, until_s

    def amount(self, from_s: float, to_s: float) -> float:
        return self.factor * self.rate.amount(from_s, to_s)

    def end_s(self, from_s: float, amount: float) -> float:
        return self.rate.end_s(from_s, amount / self.factor)

    def smoothed(self) -> Rate:
        return Scaled(self.rate.smoothed(), self.factor)


class Trace:
    """One pass of a stepwise rate, from time 0. Each step is (its end in seconds, its value)."""

    def __init__(self, steps: Iterable[tuple[float, float]]) -> None:
        self.edges_s = [0.0]
        self.values: list[float] = []
        for end_s, value in steps:
            if end_s <= self.edges_s[-1]:
                continue
            if self.values and value == self.values[-1]:
                self.edges_s[-1] = end_s
            else:
                self.edges_s.append(end_s)
                self.values.append(value)
        spans = zip(pairwise(self.edges_s), self.values, strict=True)
        self._totals = [0.0, *accumulate((end_s - start_s) * value for (start_s, end_s), value in spans)]
        self.duration_s = self.edges_s[-1]
        self.total = self._totals[-1]
        self.lowest = min(self.values, default=0.0)
        self.highest = max(self.values, default=0.0)

    def step_at(self, time_s: float) -> int:
        return bisect_right(self.edges_s, time_s, 1, len(self.values)) - 1

    def amount_by(self, time_s: float) -> float:
        step = self.step_at(time_s)
        return self._totals[step] + self.values[step] * (time_s - self.edges_s[step])

    def time_of(self, amount: float, slack: float) -> float:
        """When `amount` has passed. A step that falls short by no more than `slack` is enough."""
        step = bisect_left(self._totals, amount - slack, 1, len(self.values)) - 1
        if not self.values[step]:
            return self.edges_s[step]
        time_s = self.edges_s[step] + (amount - self._totals[step]) / self.values[step]
        return min(time_s, self.edges_s[step + 1])

    def slack(self, time_s: float) -> float:
        """What rounding can add to an amount. Such a crumb must not have to wait out a pause."""
        return 8 * self.highest * math.ulp(time_s + self.duration_s)


class Bursts(Trace):
    """Single packets. A shared link would clip each to its share, where a real one queues them."""

    @cached_property
    def smoothed(self) -> Trace:
        count = math.ceil(self.duration_s / _QUEUE_S)
        edges_s = [self.duration_s * edge / count for edge in range(count + 1)]
        return Trace((b, max(0.0, self.amount_by(b) - self.amount_by(a)) / (b - a)) for a, b in pairwise(edges_s))


@dataclass(frozen=True, slots=True)
class Looped:
    """A trace that repeats, and is `offset_s` into its first pass at time 0."""

    trace: Trace
    offset_s: float = 0.0

    @property
    def lowest(self) -> float:
        return self.trace.lowest

    def smoothed(self) -> Rate:
        return Looped(self.trace.smoothed, self.offset_s) if isinstance(self.trace, Bursts) else self

    def at(self, time_s: float) -> tuple[float, float]:
        trace, values = self.trace, self.trace.values
        if len(values) == 1:
            return values[0], math.inf
        passes, within_s = divmod(time_s + self.offset_s, trace.duration_s)
        step = trace.step_at(within_s)
        until_s = passes * trace.duration_s + trace.edges_s[step + 1] - self.offset_s
        if step == len(values) - 1 and values[step] == values[0]:
            until_s += trace.edges_s[1]
        return values[step], max(until_s, math.nextafter(time_s, math.inf))

    def amount(self, from_s: float, to_s: float) -> float:
        trace = self.trace
        first_s = (from_s + self.offset_s) % trace.duration_s
        passes, last_s = divmod(first_s + (to_s - from_s), trace.duration_s)
        return passes * trace.total + trace.amount_by(last_s) - trace.amount_by(first_s)

    def end_s(self, from_s: float, amount: float) -> float:
        trace = self.trace
        first_s = (from_s + self.offset_s) % trace.duration_s
        goal = trace.amount_by(first_s) + amount
        slack = min(trace.slack(from_s + self.offset_s) + 8 * math.ulp(goal), amount / 2)
        passes, rest = divmod(goal - slack, trace.total)
        if not math.isfinite(passes):
            return math.inf
        return from_s + max(0.0, passes * trace.duration_s + trace.time_of(rest + slack, slack) - first_s)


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
