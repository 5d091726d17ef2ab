from functools import partial

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from simfl.devices.traces.rates import MarkovRate, OnOff
from simfl.randomness import stream


def markov(client=0):
    return MarkovRate([0, 1, 5], 2.0, partial(stream, 0, "test", client))


def spans(signal, from_s, to_s):
    """(value, seconds) for each stretch of one value."""
    found = []
    while from_s < to_s:
        value, until_s = signal.at(from_s)
        if not found or found[-1][0] != value:
            found.append([value, 0.0])
        found[-1][1] += min(until_s, to_s) - from_s
        from_s = until_s
    return np.array(found).reshape(-1, 2).T


def test_markov_states_are_equally_likely_and_last_an_exponential_time():
    values, spans_s = spans(markov(), 0, 40_000)
    assert (spans_s.mean(), spans_s.std()) == approx((2, 2), rel=0.03)
    assert [spans_s[values == state].sum() / 40_000 for state in (0, 1, 5)] == approx([1 / 3] * 3, abs=0.02)


@given(st.floats(0, 1e5), st.floats(0.1, 500))
def test_a_markov_rate_moves_the_sum_of_its_steps(from_s, amount):
    end_s = markov().end_s(from_s, amount)
    values, spans_s = spans(markov(), from_s, end_s)
    assert (values @ spans_s, markov().amount(from_s, end_s)) == approx((amount, amount), abs=1e-6)


def test_a_timeline_depends_on_its_key_and_not_on_earlier_reads():
    read = markov()
    spans(read, 0, 900)
    assert read.at(500) == markov().at(500) != markov(client=1).at(500)


def test_on_and_off_times_have_their_means():
    values, spans_s = spans(OnOff(3, 1, partial(stream, 0, "test")), 0, 40_000)
    assert (spans_s[values == 1].mean(), spans_s[values == 0].mean()) == approx((3, 1), rel=0.04)


def test_clients_start_online_as_often_as_they_are_later():
    online = [OnOff(3, 1, partial(stream, 0, "test", client)).at(0)[0] for client in range(2000)]
    assert np.mean(online) == approx(0.75, abs=0.04)
