"""The clock, against SimPy's own environment, and the instants that it passes by itself."""

import math
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from simpy import Environment

from simfl.engine.clock import Clock, call_off, instant_width_s

TIMES = st.sampled_from([0.0, 0.1, 0.3, 0.1 + 0.2, 0.7, 1.1, 1e7 / 3])


@given(st.lists(st.lists(TIMES, min_size=1, max_size=4), max_size=6))
def test_calls_come_when_simpy_would_process_timeouts(chains):
    def by_simpy(env, time_s, call):
        env.timeout(max(0.0, time_s - env.now)).callbacks.append(lambda _: call())

    def play(env, call_at):
        log = []

        def go_on(number, times_s):
            log.append((number, env.now))
            if times_s:
                call_at(env, times_s[0], partial(go_on, number, times_s[1:]))

        for number, times_s in enumerate(chains):
            go_on(number, times_s)
        env.run()
        return log

    assert play(Clock(), Clock.call_at) == play(Environment(0.0), by_simpy)


def test_simpy_processes_run_on_it():
    def race(env):
        yield env.timeout(1) | env.timeout(5)
        yield env.timeout(1) & env.timeout(2)
        raise ValueError(env.now)

    (env := Clock()).process(race(env))
    with pytest.raises(ValueError, match=r"3\.0"):
        env.run()


@pytest.mark.parametrize("time_s", [0.0, 1.0, math.nextafter(2**21, 0), 2.0**21, 1e12])
def test_an_instant_is_a_nanosecond_or_four_floats_wide(time_s):
    assert instant_width_s(time_s) == max(1e-9, 4 * math.ulp(time_s))


@pytest.mark.parametrize(
    ("before_s", "needed_at_s", "expected"),
    [
        (0.0, None, (1.0, None, 1.0)),
        (3.0, None, (2.0, 1.0, 2.0 + 5e-10)),
        (3.0 + 1e-9, None, (2.0, 1.0, 2.0 + 5e-10)),
        (math.inf, 2.0, (2.0, 1.0, 2.0 + 5e-10)),
        (math.inf, 3.0, (3.0, 2.0 + 5e-10, 3.0)),
        (math.inf, None, (4.0, 3.0, 4.0)),
    ],
)
def test_it_stops_after_an_instant_that_needs_the_server_and_before_what_is_due(before_s, needed_at_s, expected):
    env = Clock()
    for time_s in (1.0, 2.0, 2.0 + 5e-10, 3.0):
        env.call_at(time_s, partial(setattr, env, "needs_server", True) if time_s == needed_at_s else list)
    call_off(env.call_at(4.0, pytest.fail))
    assert (*env.run_instants(1.0, before_s), env.now) == expected
