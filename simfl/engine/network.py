"""Transfers between clients and the server."""

import math
from collections.abc import Callable

from simpy import Environment

from simfl.devices.traces.rates import Rate
from simfl.engine.clock import Timer
from simfl.engine.sharing import Flow, SharedLink


class Transfer:
    """Waits the link's latency once, then moves its bytes at the rate of each moment.

    Unless it shares a server link, its end is known at once, however often its own rate changes.
    """

    def __init__(
        self,
        env: Environment,
        size_bytes: int,
        rate: Rate,
        latency_s: float,
        shared: SharedLink | None,
        done: Callable[[], None],
    ) -> None:
        self._env = env
        self._size_bytes = size_bytes
        self._rate = rate
        self._flowing_from_s = env.now + latency_s
        self._shared = shared
        self._flow: Flow | None = None
        if not size_bytes:
            # A bare message takes no bandwidth, but cannot cross a link that is down.
            is_up = rate.at(self._flowing_from_s)[0] > 0
            self._timer = Timer(env, self._flowing_from_s if is_up else rate.end_s(self._flowing_from_s, 1e-6), done)
        elif shared:
            self._timer = Timer(env, self._flowing_from_s, lambda: self._join(shared, done))
        else:
            self._timer = Timer(env, rate.end_s(self._flowing_from_s, size_bytes), done)

    def cancel(self) -> int:
        """Stop, and return the bytes moved so far."""
        self._timer.cancel()
        moved_bytes = 0.0
        if self._shared and self._flow:
            moved_bytes = self._size_bytes - self._shared.bytes_left(self._flow)
            self._shared.remove(self._flow)
        elif not self._shared and self._env.now > self._flowing_from_s:
            moved_bytes = self._rate.amount(self._flowing_from_s, self._env.now)
        return math.floor(min(self._size_bytes, moved_bytes + 1e-3))

    def _join(self, shared: SharedLink, done: Callable[[], None]) -> None:
        self._flow = shared.add(self._size_bytes, self._rate.smoothed(), done)
