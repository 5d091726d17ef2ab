"""Transfers between clients and the server."""

import math
from collections.abc import Callable
from functools import partial

from simpy import Environment

from simfl.devices.traces.rates import Rate
from simfl.engine.clock import Timer
from simfl.engine.sharing import Flow, Route
from simfl.engine.slow_start import Window


class Transfer:
    """Waits the link's latency once, then moves its bytes at the rate of each moment.

    They go in one piece, or under slow start in a piece for each window. Unless it crosses a shared link, a piece's
    end is known at once, however often its own rate changes.
    """

    def __init__(
        self,
        env: Environment,
        size_bytes: int,
        rate: Rate,
        latency_s: float,
        route: Route | None,
        done: Callable[[], None],
        window: Window | None = None,
    ) -> None:
        self._env = env
        self._size_bytes = size_bytes
        self._rate = rate
        self._route = route
        self._done = done
        self._window = window
        self._flow: Flow | None = None
        self._sent_bytes = self._piece_bytes = 0.0
        self._piece_from_s = from_s = env.now + latency_s
        if size_bytes:
            self._send_piece()
        else:
            # A bare message takes no bandwidth, but cannot cross a link that is down.
            is_up = rate.at(from_s)[0] > 0
            self._timer = Timer(env, from_s if is_up else rate.end_s(from_s, 1e-6), done)

    def cancel(self) -> int:
        """Stop, and return the bytes moved so far."""
        self._timer.cancel()
        moved_bytes = 0.0
        if self._route and self._flow:
            moved_bytes = self._piece_bytes - self._route.links.bytes_left(self._flow)
            self._route.links.remove(self._flow)
        elif not self._route and self._env.now > self._piece_from_s:
            moved_bytes = self._rate.amount(self._piece_from_s, self._env.now)
        return math.floor(self._sent_bytes + min(self._piece_bytes, moved_bytes + 1e-3))

    def _send_piece(self) -> None:
        from_s, window = self._piece_from_s, self._window
        self._piece_bytes = min(self._size_bytes - self._sent_bytes, window.size_bytes(from_s) if window else math.inf)
        if self._route:
            self._timer = Timer(self._env, from_s, partial(self._join, self._route))
        else:
            self._timer = Timer(self._env, self._rate.end_s(from_s, self._piece_bytes), self._end_piece)

    def _join(self, route: Route) -> None:
        self._flow = route.add(self._piece_bytes, self._rate.smoothed(), self._end_piece)

    def _end_piece(self) -> None:
        self._flow = None
        self._sent_bytes += self._piece_bytes
        if self._window:
            self._piece_from_s = self._window.sent(self._piece_bytes, self._piece_from_s, self._env.now)
        if self._sent_bytes < self._size_bytes:
            self._send_piece()
        else:
            self._done()
