"""Stepwise rates, and how long an amount takes at them, without visiting each step."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Protocol

_QUEUE_S = 0.1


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

    @property
    def mean(self) -> float:
        return self.total / self.duration_s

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
