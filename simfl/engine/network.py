"""Transfers between clients and the server."""

import math
from collections.abc import Callable

from simpy import Environment

from simfl.engine.clock import Timer


class Transfer:
    """Waits the link's latency once, then moves its bytes."""

    def __init__(
        self,
        env: Environment,
        size_bytes: int,
        bytes_per_s: float,
        latency_s: float,
        done: Callable[[], None],
    ) -> None:
        self._env = env
        self._size_bytes = size_bytes
        self._bytes_per_s = bytes_per_s
        self._flowing_from_s = env.now + latency_s
        self._timer = Timer(env, self._flowing_from_s + size_bytes / bytes_per_s, done)

    def cancel(self) -> int:
        """Stop, and return the bytes moved so far."""
        self._timer.cancel()
        flowing_s = self._env.now - self._flowing_from_s
        return min(self._size_bytes, math.floor(flowing_s * self._bytes_per_s + 1e-3)) if flowing_s > 0 else 0
