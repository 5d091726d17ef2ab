"""Slow start, by hand. A round trip is 0.1 s, and the first window of 14,600 bytes takes 0.01 s."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from simfl.devices.traces.rates import Constant, Looped, Trace
from simfl.engine.clock import Clock
from simfl.engine.network import Direction, Transfer, Window
from simfl.engine.sharing import Route, SharedLink
from tests.support import clients, tiny

FIRST = 14_600
RATE = Constant(100 * FIRST)
EITHER_WAY = pytest.mark.parametrize("is_shared", [False, True])


def start(env, size_bytes, window, is_shared=False, rate=RATE):
    done, route = env.event(), Route(SharedLink(env, 1e9)) if is_shared else None
    return Transfer(
        env, size_bytes, Direction(rate=rate, latency_s=0.05, route=route, window=window), done.succeed
    ), done


def seconds(size_bytes, window, *way, env=None):
    env = env or Clock()
    started_s = env.now
    env.run(start(env, size_bytes, window, *way)[1])
    return env.now - started_s


@EITHER_WAY
@pytest.mark.parametrize(
    ("windows", "expected_s"),
    # Windows of 1, 2, 4 and 8 each wait out their round trip. That of 16 outlasts it, so the link is full from then on.
    [(0, 0.05), (1, 0.06), (2, 0.16), (3, 0.17), (7, 0.29), (15, 0.43), (115, 1.45)],
)
def test_the_window_doubles_each_round_trip_until_the_link_is_full(windows, expected_s, is_shared):
    assert seconds(windows * FIRST, Window(0.1), is_shared) == approx(expected_s)


@pytest.mark.parametrize(("pause_s", "expected_s"), [(0.2, 0.12), (0.3, 0.29)])
def test_it_starts_again_only_after_a_pause(pause_s, expected_s):
    env, window = Clock(), Window(0.1)
    seconds(7 * FIRST, window, env=env)
    env.run(env.now + pause_s)
    assert seconds(7 * FIRST, window, env=env) == approx(expected_s)


@EITHER_WAY
@pytest.mark.parametrize(("at_s", "windows"), [(0.04, 0), (0.055, 0.5), (0.1, 1), (0.16, 2), (0.2, 3), (0.95, 65)])
def test_a_cancelled_transfer_counts_what_it_moved(at_s, windows, is_shared):
    env = Clock()
    transfer, done = start(env, 100 * FIRST, Window(0.1), is_shared)
    env.run(at_s)
    assert transfer.cancel() == windows * FIRST
    env.run()
    assert not done.triggered


@given(st.integers(1, 10**6), st.lists(st.sampled_from([0, 1e4, 1e6, 1e8]), min_size=1).filter(any), st.booleans())
def test_it_never_makes_a_transfer_faster(size_bytes, rates, is_shared):
    rate = Looped(Trace((0.07 * step, value) for step, value in enumerate(rates, 1)))
    assert seconds(size_bytes, Window(0.1), is_shared, rate) >= seconds(size_bytes, None, is_shared, rate) - 1e-9


PLAIN = {"down": "1.46 MB/s", "latency": "50 ms"}


@pytest.mark.parametrize(
    ("link", "expected_s"),
    [
        (PLAIN, 0.05 + 1 / 1.46),
        (PLAIN | {"slow_start": True}, 0.05 + 1 / 1.46 + 0.25),
        (PLAIN | {"preset": "lte"}, 0.05 + 1 / 1.46 + 0.25),
        (PLAIN | {"preset": "lte", "slow_start": False}, 0.05 + 1 / 1.46),
        ({"preset": "lte", "down": None}, 0.035),
    ],
)
def test_only_presets_start_slowly_unless_asked(simulate, link, expected_s):
    job = simulate(plan=True, model=tiny("megabyte"), fleet=clients(0.01, link=link), stop={"uploads": 1}).updates
    assert (job["downloaded_s"][0], job["bytes_down"][0]) == approx((expected_s, 1e6))
