"""One client's timelines, from its group's settings and its own random streams."""

import math
from dataclasses import dataclass
from functools import partial

from simfl.devices.traces.fedscale import Capacity
from simfl.devices.traces.generators import MarkovRate, OnOff, Streams
from simfl.devices.traces.library import TraceLibrary
from simfl.devices.traces.rates import Constant, Looped, Rate, Signal, Trace
from simfl.engine.network import Direction, Routes, Window
from simfl.randomness import stream
from simfl.scenario.fleet import Group
from simfl.scenario.links import DrawnLatency
from simfl.scenario.timelines import Bandwidth, Traced, at_rank

_STEADY = Constant(1.0)


@dataclass(frozen=True)
class Conditions:
    group: Group
    traces: TraceLibrary
    seed: int
    client: int
    horizon_s: float

    def slowdown(self) -> float:
        slowdown = self.group.slowdown
        factor = slowdown.factor or 1.0
        if slowdown.uniform:
            low, high = slowdown.uniform
            factor = stream(self.seed, "slowdown", self.client).uniform(low, high)
        capacity = self._capacity()
        return factor * capacity.computation if capacity else factor

    def direction(self, routes: Routes, is_upload: bool) -> Direction:
        link, latency_s = self.group.link, self.latency_s()
        settings = link.up if is_upload else link.down
        return Direction(
            rate=self.bandwidth(settings, "up" if is_upload else "down"),
            latency_s=latency_s,
            window=self.window(settings, latency_s),
            route=routes.of(link.network, is_upload),
        )

    def bandwidth(self, settings: Bandwidth | None, direction: str) -> Rate:
        if settings is None:
            capacity = self._capacity()
            return Constant(capacity.bytes_per_s if capacity else math.inf)
        if settings.trace:
            # Both directions get the same draw, so that two traces of one recording stay in step.
            return self._looped(self.traces.bandwidth(settings.trace), settings, "link")
        if settings.markov:
            return MarkovRate(settings.markov.states, settings.markov.dwell_s, self._streams(direction), self.horizon_s)
        if settings.percentiles:
            return Constant(self._drawn(settings.percentiles, "rate"))  # One rank, so a line is slow both ways.
        return Constant(settings.bytes_per_s or math.inf)

    def latency_s(self) -> float:
        latency = self.group.link.latency_s
        return self._drawn(latency.percentiles, "latency") if isinstance(latency, DrawnLatency) else latency

    def window(self, settings: Bandwidth | None, latency_s: float) -> Window | None:
        link = self.group.link
        is_switched_off = link.preset is not None and settings is None  # `up: null` leaves only the latency.
        return Window(2 * latency_s) if link.slow_start and latency_s and not is_switched_off else None

    def speed(self) -> Rate:
        settings = self.group.speed
        if settings and settings.trace:
            return self._looped(self.traces.speed(settings.trace), settings, "speed")
        if settings and settings.markov:
            return MarkovRate(settings.markov.states, settings.markov.dwell_s, self._streams("speed"), self.horizon_s)
        return _STEADY

    def availability(self) -> Signal:
        settings = self.group.availability
        if settings and settings.trace:
            return self._looped(self.traces.availability(settings.trace), settings, "availability")
        if settings and settings.fedscale:
            behaviours = self.traces.behaviours(settings.fedscale)
            return self._looped(behaviours[self.client % len(behaviours)].trace(), settings, "availability")
        if settings and settings.mean_on_s and settings.mean_off_s:
            return OnOff(settings.mean_on_s, settings.mean_off_s, self._streams("availability"))
        return _STEADY

    def _capacity(self) -> Capacity | None:
        if not self.group.device.fedscale:
            return None
        capacities = self.traces.capacities(self.group.device.fedscale)
        return capacities[self.client % len(capacities)]

    def _drawn(self, percentiles: dict[str, float], purpose: str) -> float:
        return at_rank(percentiles, stream(self.seed, f"rank: {purpose}", self.client).uniform(0, 100))

    def _looped(self, trace: Trace, settings: Traced, purpose: str) -> Looped:
        if settings.start_s == "random":
            return Looped(trace, stream(self.seed, f"start: {purpose}", self.client).uniform(0, trace.duration_s))
        return Looped(trace, (settings.start_s or 0.0) % trace.duration_s)

    def _streams(self, purpose: str) -> Streams:
        return partial(stream, self.seed, f"timeline: {purpose}", self.client)
