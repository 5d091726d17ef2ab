"""Transfers against a reference in exact fractions, which fills links a little at a time."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from simfl.devices.traces.rates import Constant, Looped, Trace
from simfl.engine.clock import Clock
from simfl.engine.network import Direction, Transfer
from simfl.engine.sharing import Route, SharedLink, fair_level

TICK_S = Fraction(3, 10)  # No float holds it, so every edge is rounded.
UNLIMITED = 10**6


@dataclass
class Case:
    start_tick: int
    size_bytes: int
    caps: list[int]
    """Bytes per second in each tick, looping."""
    cancel_after_ticks: int | None

    @property
    def cancel_tick(self):
        return math.inf if self.cancel_after_ticks is None else self.start_tick + self.cancel_after_ticks


CAPS = st.lists(st.sampled_from([0, 10, 20, 50, 70, 400]), min_size=1, max_size=4).filter(any)
CASES = st.lists(
    st.builds(Case, st.integers(0, 6), st.integers(1, 30).map(lambda n: 3 * n), CAPS, st.none() | st.integers(1, 9)),
    min_size=1,
    max_size=7,
)
CAPACITIES = st.sampled_from([20, 60, 100, 1000])


def fill(caps, capacity):
    """Progressive filling: raise all rates together, and fix each one that reaches its cap."""
    rates = dict.fromkeys(caps, Fraction(0))
    while (rising := [key for key in caps if rates[key] < caps[key]]) and (spare := capacity - sum(rates.values())):
        rise = min(spare / len(rising), *(caps[key] - rates[key] for key in rising))
        for key in rising:
            rates[key] += rise
    return rates


def reference(cases, capacity):
    """When each transfer ends, and the bytes that each cancelled one moved."""
    left = {index: Fraction(case.size_bytes) for index, case in enumerate(cases)}
    ends_s, moved, now_s = {}, {}, Fraction(0)
    while left:
        tick = now_s // TICK_S
        for index in [index for index in left if cases[index].cancel_tick <= tick]:
            moved[index] = float(cases[index].size_bytes - left.pop(index))
        started = (index for index in left if cases[index].start_tick <= tick)
        rates = fill({index: cases[index].caps[tick % len(cases[index].caps)] for index in started}, capacity)
        span_s = min([(tick + 1) * TICK_S - now_s, *(left[index] / rate for index, rate in rates.items() if rate)])
        now_s += span_s
        for index, rate in rates.items():
            left[index] -= rate * span_s
            if not left[index]:
                del left[index]
                ends_s[index] = float(now_s)
    return ends_s, moved


def rate_of(case):
    return Looped(Trace((float((tick + 1) * TICK_S), cap) for tick, cap in enumerate(case.caps)))


def play(cases, capacity):
    env, ends_s, moved = Clock(), {}, {}
    link = capacity and Route(SharedLink(env, capacity))

    def cancel(index, transfer):
        if index not in ends_s:
            moved[index] = transfer.cancel()

    for index, case in enumerate(cases):
        done = partial(lambda index: ends_s.update({index: env.now}), index)
        transfer = Transfer(
            env,
            case.size_bytes,
            Direction(rate=rate_of(case), latency_s=float(case.start_tick * TICK_S), route=link),
            done,
        )
        if case.cancel_after_ticks:
            # As in the timeline, what ends in an instant comes before what is cancelled in it.
            env.call_at(float(case.cancel_tick * TICK_S) + 1e-10, partial(cancel, index, transfer))
    env.run()
    return ends_s, moved


@given(CASES, CAPACITIES | st.none())
def test_transfers_end_when_the_reference_says(cases, capacity):
    ends_s, moved = play(cases, capacity)
    expected_ends_s, expected_moved = reference(cases, capacity or UNLIMITED)
    assert ends_s == approx(expected_ends_s, abs=1e-6)
    assert moved == {index: math.floor(size + 1e-3) for index, size in expected_moved.items()}


@given(CASES, CAPACITIES)
def test_bytes_are_conserved_within_every_cap(cases, capacity):
    env, flows, samples = Clock(), {}, []
    link = SharedLink(env, capacity)
    for index, case in enumerate(cases):
        flows[index] = link.add(case.size_bytes, rate_of(case), partial(flows.pop, index))
    while not samples or samples[-1].any():
        samples.append(np.array([link.bytes_left(flows[i]) if i in flows else 0 for i in range(len(cases))]))
        env.run(float(len(samples) * TICK_S))
    assert list(samples[0]) == [case.size_bytes for case in cases]
    for tick, (before, after) in enumerate(pairwise(samples)):
        rates = (before - after) / float(TICK_S)
        caps = np.array([case.caps[tick % len(case.caps)] for case in cases])
        assert np.all((rates >= -1e-5) & (rates <= caps + 1e-5))
        # Nothing is lost at the server, and no capacity lies idle while a flow could use it.
        assert min(capacity, caps[after > 0].sum()) - 1e-5 <= rates.sum() <= capacity + 1e-5


@given(st.lists(st.integers(0, 100), min_size=1, max_size=30), st.integers(1, 1500))
def test_shares_are_max_min_fair(caps, capacity):
    shares = np.minimum(caps, fair_level(np.array(caps, float), capacity))
    assert shares == approx([float(rate) for rate in fill(dict(enumerate(caps)), capacity).values()])


def events_until_done(rate, capacity):
    env, events = Clock(), 0
    Transfer(
        env,
        10**6,
        Direction(rate=rate, latency_s=0.0, route=capacity and Route(SharedLink(env, capacity))),
        lambda: None,
    )
    while env.peek() < math.inf:
        env.step()
        events += 1
    return events


def test_trace_rows_cause_no_events_unless_they_can_change_a_share():
    rate = Looped(Trace([(1, 100), (2, 200)]))
    assert events_until_done(rate, None) == 1
    assert events_until_done(rate, 50) == events_until_done(Constant(100), 50)
