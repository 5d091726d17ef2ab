import math
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simfl.devices.traces.formats import read_bandwidth
from simfl.errors import InputError

STARTS = [
    "",
    "time_s,mbit_per_s\n",
    "time_s;mbit_per_s\n",
    "Timestamp,DL_bitrate\n",
    '[{"duration_ms":',
    '{"intervals":',
]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("traces") / "trace"

    def read(content):
        path.write_bytes(content)
        return read_bandwidth(path)

    return read


@given(
    st.lists(st.tuples(st.integers(1, 400), st.integers(1, 400)), min_size=2, max_size=8),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), (" | ", ".")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.sampled_from(["", "Bus à Gent\n"]),
    st.sampled_from([str, str.upper]),
)
def test_a_trace_moves_the_same_bytes_however_it_is_saved(read, quarters, marks, encoding, end, title, case):
    spans_s, rates = ([each / 4 for each in column] for column in zip(*quarters, strict=True))
    rows = [("time_s", "mbit_per_s"), *zip(accumulate([0, *spans_s]), rates, strict=False)]
    text = title + "".join(marks[0].join(case(str(cell)).replace(".", marks[1]) for cell in row) + end for row in rows)
    held_s = [*spans_s[:-1], spans_s[-2]]
    assert read(text.encode(encoding)).total == pytest.approx(
        125_000 * sum(map(math.prod, zip(held_s, rates, strict=True)))
    )


@given(st.sampled_from(STARTS), st.text('0123456789.,;-e \n"[]{}:', max_size=30).map(str.encode) | st.binary())
def test_any_file_is_a_usable_trace_or_a_clear_error(read, start, rest):
    try:
        trace = read(start.encode() + rest)
    except InputError as error:
        assert "trace" in str(error)
    else:
        assert 0 < trace.total < math.inf
        assert min(trace.values) >= 0
