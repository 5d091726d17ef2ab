"""Simulated time."""

import math
from collections.abc import Callable
from functools import partial
from heapq import heappop, heappush
from itertools import count
from typing import Any

from simpy import Environment, Event
from simpy.core import EmptySchedule
from simpy.events import NORMAL, EventPriority

INSTANT_S = 1e-9
"""Times this close are one instant, so that rounding never decides the order of events."""
_COARSE_FROM_S = 2.0**21
_COUNTDOWN = range(30, -1, -1)
"""Of the instants that may pass in one go, so that a display hears of the time in between."""

Timer = list[Any]
"""An entry of the agenda: its time, its priority, its number, and the function until that is called."""


def instant_width_s(time_s: float) -> float:
    """`INSTANT_S`, or more once the clock is so far on (weeks) that floats are coarser than that."""
    return INSTANT_S if time_s < _COARSE_FROM_S else 4 * math.ulp(time_s)


class Clock(Environment):
    """A SimPy environment whose agenda holds plain calls, since only what a routine waits for needs an `Event`."""

    now: float = 0.0

    def __init__(self) -> None:
        super().__init__()
        self.now = 0.0
        self.needs_server = False
        """Whether something has happened that the server must look at when this instant ends."""
        self._agenda: list[Timer] = []
        self._numbers = count()

    def call_in(self, delay_s: float, call: Callable[[], object], priority: EventPriority = NORMAL) -> Timer:
        """Calls of one time and priority are made in the order in which they were asked for."""
        heappush(self._agenda, timer := [self.now + delay_s, priority, next(self._numbers), call])
        return timer

    def call_at(self, time_s: float, call: Callable[[], object]) -> Timer:
        """As `call_in` with the delay until then, which rounds the time as SimPy would."""
        now_s = self.now
        timer = [now_s + (time_s - now_s) if time_s > now_s else now_s, NORMAL, next(self._numbers), call]
        heappush(self._agenda, timer)
        return timer

    def run_instants(self, first_s: float, before_s: float = 0.0) -> tuple[float, float | None]:
        """Make every call of an instant, and those that they cause within it.

        Then go on with the instants before `before_s`, until one needs the server. Returns the last instant, and
        the time at which the one before it ended, if there were several.
        """
        agenda, instant_s, passed_s = self._agenda, first_s, None
        for instants_left in _COUNTDOWN:
            width_s = INSTANT_S if instant_s < _COARSE_FROM_S else instant_width_s(instant_s)
            last_s = instant_s + width_s
            while agenda and (next_s := agenda[0][0]) <= last_s:
                self.now = next_s
                heappop(agenda).pop()()
            if self.needs_server or not (agenda and instants_left) or next_s + width_s + width_s >= before_s:
                break
            instant_s, passed_s = next_s, self.now
        return instant_s, passed_s

    # What SimPy uses.

    def schedule(self, event: Event, priority: EventPriority = NORMAL, delay: float = 0.0) -> None:
        self.call_in(delay, partial(_process, event), priority)

    def peek(self) -> float:
        return self._agenda[0][0] if self._agenda else math.inf

    def step(self) -> None:
        if not self._agenda:
            raise EmptySchedule
        self.now, _, _, call = heappop(self._agenda)
        call()


def call_off(timer: Timer) -> None:
    """Its time still counts as an instant. This does nothing once the call has been made."""
    timer[3:] = [do_nothing]


def do_nothing() -> None:
    pass


def _process(event: Event) -> None:
    callbacks, event.callbacks = event.callbacks, None  # type: ignore[assignment]
    for callback in callbacks:
        callback(event)
    if not event.ok and not event.defused:
        raise event.value  # type: ignore[misc]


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
        is_due = self._calls and self.next_s <= now_s + instant_width_s(now_s)
        return self._calls.pop(heappop(self._times)[1]) if is_due else None
