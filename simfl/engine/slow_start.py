"""TCP's window, for one direction of one client's connection."""

import math

FIRST_WINDOW_BYTES = 14_600
"""RFC 6928."""
_LEAST_TIMEOUT_S = 0.2
"""Linux's retransmission timeout is at least this much more than a round trip. A longer pause resets the window."""


class Window:
    """How much may be sent in a round trip. It grows by what has been sent, so it doubles while it is used in full."""

    __slots__ = ("_round_trip_s", "_size_bytes", "_used_s")

    def __init__(self, round_trip_s: float) -> None:
        self._round_trip_s = round_trip_s
        self._size_bytes: float = FIRST_WINDOW_BYTES
        self._used_s = -math.inf

    def size_bytes(self, now_s: float) -> float:
        if now_s - self._used_s > self._round_trip_s + _LEAST_TIMEOUT_S:
            self._size_bytes = FIRST_WINDOW_BYTES
        return self._size_bytes

    def sent(self, size_bytes: float, from_s: float, to_s: float) -> float:
        """Grow, and return when the next window may begin. One that lasts a whole round trip ends the slow start."""
        acknowledged_s = from_s + self._round_trip_s
        self._size_bytes = self._size_bytes + size_bytes if to_s < acknowledged_s else math.inf
        self._used_s = to_s
        return max(to_s, acknowledged_s)
