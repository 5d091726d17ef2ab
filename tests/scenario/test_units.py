import pytest
from hypothesis import given
from hypothesis import strategies as st

from simfl.errors import InputError
from simfl.scenario.units import RATE, SIZE, TIME


@pytest.mark.parametrize(
    ("dimension", "text", "value"),
    [
        (TIME, "30 min", 1800),
        (TIME, "10s", 10),
        (TIME, "1e-3 H", 3.6),
        (TIME, "20 ms", 0.02),
        (RATE, "8 Mbit/s", 1e6),
        (RATE, "20 Mbps", 2.5e6),
        (RATE, "1 MB/s", 1e6),
        (SIZE, "1 MiB", 2**20),
    ],
)
def test_quantities(dimension, text, value):
    assert dimension.parse(text) == value


@pytest.mark.parametrize(
    ("dimension", "text", "message"),
    [
        (TIME, 10, "needs a unit"),
        (TIME, "10 mins", "Did you mean 'min'"),
        (TIME, "1,5 s", "is not a time"),
        (TIME, "1e999 s", "too large"),
        (RATE, "5 mb/s", "bits or bytes"),
        (RATE, "5 mbps", "bits or bytes"),
        (RATE, "5 s", "unknown unit of rate"),
    ],
)
def test_faulty_quantities(dimension, text, message):
    with pytest.raises(InputError, match=message):
        dimension.parse(text)


@given(st.sampled_from([TIME, RATE, SIZE]), st.floats(0, 1e15))
def test_what_is_written_reads_back_exactly(dimension, value):
    assert dimension.parse(dimension.format(value)) == value
