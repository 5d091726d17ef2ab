import math
from contextlib import suppress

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
        (TIME, "1,5 mins", 90),
        (RATE, "8 Mbits/sec", 1e6),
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
        (TIME, "10 minits", "Did you mean 'mins'"),
        (TIME, "1,500 s", "1500 or 1.500"),
        (TIME, "1.5.0 s", "is not a time"),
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


@given(st.sampled_from([TIME, RATE, SIZE]), st.text("0123456789.,+-eE smMbBit/kp\xa0", max_size=12) | st.text())
def test_any_text_is_a_finite_quantity_or_a_clear_error(dimension, text):
    with suppress(InputError):
        assert math.isfinite(dimension.parse(text))


@given(st.integers(0, 999), st.integers(0, 99), st.sampled_from(".,"), st.sampled_from(["", " ", "\xa0"]))
def test_a_rate_is_its_number_times_its_unit_however_it_is_spelt(whole, cents, mark, gap):
    for unit, bytes_per_s in [("Mbps", 125_000), ("kbit/s", 125), ("MBIT/S", 125_000), ("MiB/s", 2**20)]:
        assert RATE.parse(f"{whole}{mark}{cents:02}{gap}{unit}") == pytest.approx((whole + cents / 100) * bytes_per_s)
