"""Transfers between clients and the server."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from simfl.devices.traces.rates import Rate
from simfl.engine.board import RadioMeter
from simfl.engine.clock import Clock, call_off
from simfl.engine.events import JobRecord
from simfl.engine.sharing import EvenLink, Flow, JointLinks, Route, SharedLink
from simfl.scenario.schema import Scenario

FIRST_WINDOW_BYTES = 14_600.0
"""RFC 6928."""
_LEAST_TIMEOUT_S = 0.2
"""Linux's retransmission timeout is at least this much more than a round trip. A longer pause resets the window."""


@dataclass(eq=False, slots=True)
class Window:
    """What TCP may send in a round trip. It grows by what has been sent, so it doubles while it is used in full."""

    _round_trip_s: float
    size_bytes: float = FIRST_WINDOW_BYTES
    _used_s: float = -math.inf

    def fresh(self) -> "Window":
        return Window(self._round_trip_s)

    def open(self, now_s: float) -> None:
        """A transfer begins."""
        if now_s - self._used_s > self._round_trip_s + _LEAST_TIMEOUT_S:
            self.size_bytes = FIRST_WINDOW_BYTES

    def sent(self, size_bytes: float, from_s: float, to_s: float) -> float:
        """Grow, and return when the next window may begin. One that lasts a whole round trip ends the slow start."""
        self._used_s = to_s
        if to_s < (acknowledged_s := from_s + self._round_trip_s):
            self.size_bytes += size_bytes
            return acknowledged_s
        self.size_bytes = math.inf
        return to_s


class Routes:
    """Which shared links each transfer crosses.

    Links are divided together only if a transfer can cross two of them, since that costs more.
    """

    def __init__(
        self, env: Clock, scenario: Scenario, boost_of: Callable[[str], float], common_rates: Mapping[bool, float]
    ) -> None:
        """`common_rates` has the rate of uploads (True) and of downloads, where all clients have one constant rate."""
        declared = scenario.networks or {}
        networks = {
            name: (declared[name].bytes_per_s or math.inf) * boost_of(f"networks.{name}")
            for name in scenario.networks_in_use
        }
        server = {
            False: (scenario.server.egress_bytes_per_s or 0) * boost_of("egress"),
            True: (scenario.server.ingress_bytes_per_s or 0) * boost_of("ingress"),
        }
        self._routes: dict[tuple[str | None, bool], Route] = {}
        if networks and any(server.values()):
            joint = JointLinks(env, [*networks.values(), math.inf], [rate or math.inf for rate in server.values()])
            for place, name in enumerate([*networks, None]):
                for is_upload, rate in server.items():
                    if rate or name is not None:
                        self._routes[name, is_upload] = Route(joint, place, int(is_upload))
        else:
            both_ways = common_rates.get(True) if common_rates.get(True) == common_rates.get(False) else None
            for name, rate in networks.items():
                self._routes[name, False] = self._routes[name, True] = _route(env, rate, both_ways)
            for is_upload, rate in server.items():
                if rate:
                    self._routes[None, is_upload] = _route(env, rate, common_rates.get(is_upload))

    def of(self, network: str | None, is_upload: bool) -> Route | None:
        return self._routes.get((network, is_upload))


def _route(env: Clock, bytes_per_s: float, common_rate: float | None) -> Route:
    return Route(EvenLink(env, bytes_per_s, common_rate) if common_rate else SharedLink(env, bytes_per_s))


@dataclass(slots=True)
class Direction:
    """One way of one client's connection."""

    rate: Rate
    latency_s: float
    window: Window | None = None
    route: Route | None = None

    def for_another_client(self) -> "Direction":
        return Direction(self.rate, self.latency_s, self.window.fresh(), self.route) if self.window else self


class Transfer:
    """Waits the link's latency once, then moves its bytes at the rate of each moment.

    They go in one piece, or under slow start in a piece for each window. Unless it crosses a shared link, a piece's
    end is known at once, however often its own rate changes.
    """

    def __init__(self, env: Clock, size_bytes: int, way: Direction, done: Callable[[], object]) -> None:
        self._env = env
        self._size_bytes = float(size_bytes)
        self._rate, self._route, self._window = way.rate, way.route, way.window
        self._done = done
        self._flow: Flow | None = None
        self._sent_bytes = self._piece_bytes = 0.0
        self._piece_from_s = from_s = env.now + way.latency_s
        if size_bytes:
            if way.window:
                way.window.open(from_s)
            self._send_piece()
        else:
            # A bare message takes no bandwidth, but cannot cross a link that is down.
            is_up = way.rate.at(from_s)[0] > 0
            self._timer = env.call_at(from_s if is_up else way.rate.end_s(from_s, 1e-6), done)

    def cancel(self) -> int:
        """Stop, and return the bytes moved so far."""
        call_off(self._timer)
        moved_bytes = 0.0
        if self._route and self._flow:
            moved_bytes = self._piece_bytes - self._route.links.bytes_left(self._flow)
            self._route.links.remove(self._flow)
        elif not self._route and self._env.now > self._piece_from_s:
            moved_bytes = self._rate.amount(self._piece_from_s, self._env.now)
        return math.floor(self._sent_bytes + min(self._piece_bytes, moved_bytes + 1e-3))

    def _send_piece(self) -> None:
        from_s, size_bytes = self._piece_from_s, self._size_bytes - self._sent_bytes
        if self._window and self._window.size_bytes < size_bytes:
            size_bytes = self._window.size_bytes
        self._piece_bytes = size_bytes
        if self._route:
            self._timer = self._env.call_at(from_s, self._join)
        else:
            self._timer = self._env.call_at(self._rate.end_s(from_s, size_bytes), self._end_piece)

    def _join(self) -> None:
        assert self._route
        self._flow = self._route.add(self._piece_bytes, self._rate.smoothed(), self._end_piece)

    def _end_piece(self) -> None:
        self._flow = None
        self._sent_bytes += self._piece_bytes
        if self._window:
            self._piece_from_s = self._window.sent(self._piece_bytes, self._piece_from_s, self._env.now)
        if self._sent_bytes < self._size_bytes:
            self._send_piece()
        else:
            self._done()


class Traffic:
    """One job's transfers, and the bytes that they really move."""

    def __init__(self, env: Clock, up: Direction, down: Direction, radio: RadioMeter | None, record: JobRecord) -> None:
        self._env = env
        self._up, self._down = up, down
        self._radio = radio
        self._record = record
        self._transfers: dict[Callable[[], None], tuple[Transfer, bool]] = {}
        """Those under way, by what is to follow each."""

    def send(self, size_bytes: int, is_upload: bool, then: Callable[[], None]) -> None:
        finish = partial(self._finish, size_bytes, is_upload, then)
        way = self._up if is_upload else self._down
        self._transfers[then] = Transfer(self._env, size_bytes, way, finish), is_upload
        if self._radio:
            self._radio.begin_transfer(self._env.now)

    def cancel(self) -> None:
        if self._transfers:
            for transfer, is_upload in self._transfers.values():
                self._count(transfer.cancel(), is_upload)
            self._transfers.clear()

    def _finish(self, size_bytes: int, is_upload: bool, then: Callable[[], None]) -> None:
        del self._transfers[then]
        self._count(size_bytes, is_upload)
        self._env.call_in(0.0, then)

    def _count(self, size_bytes: int, is_upload: bool) -> None:
        if is_upload:
            self._record.bytes_up += size_bytes
        else:
            self._record.bytes_down += size_bytes
        if self._radio:
            self._radio.end_transfer(self._env.now, size_bytes, is_upload)
