import json
import pickle
import re
from fractions import Fraction

import numpy as np
import pytest
from pytest import approx

from simfl.devices.traces.fedscale import Behaviour, Capacity
from simfl.devices.traces.formats import read_availability, read_bandwidth, read_speed
from simfl.errors import InputError

HEADER = "time_s,mbit_per_s\n"
UCC = "Timestamp,Speed,DL_bitrate,UL_bitrate\n"


def iperf3(*intervals):
    sums = [dict(zip(["seconds", "bytes", "omitted"], each, strict=True)) for each in intervals]
    return json.dumps({"intervals": [{"sum": each} for each in sums]}).replace('{"sum"', '\n{"sum"')


@pytest.fixture
def file(tmp_path):
    def file(content):
        (tmp_path / "trace").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "trace"

    return file


@pytest.mark.parametrize(
    ("text", "ends_s", "mbit_per_s"),
    [
        (HEADER + "10,8\n11,0\n13,2.5\n", [1, 3, 5], [8, 0, 2.5]),
        (HEADER + "7,8\n", [1], [8]),
        ("\ufeffBus ride;\r\n\r\nMbit_per_s; Time_S\r\n8;0\r\n;\r\n2,5;0,5\r\n", [0.5, 1], [8, 2.5]),
        ("0\n1\n1\n4\n", [0.001, 0.003, 0.004], [24, 0, 24]),
        ("9 500 51.0 3.7 250000 500\n9 2500 51.0 3.7 250000 2000\n", [0.5, 2.5], [4, 1]),
        (
            '[{"duration_ms": 500, "bandwidth_kbps": 0}, {"duration_ms": 1000, "bandwidth_kbps": 1500}]',
            [0.5, 1.5],
            [0, 1.5],
        ),
        ("5.0\t99\n5.5\t2\n7.0\t3\n", [0.5, 2], [2, 3]),
        (
            UCC + "2021.03.01_23.59.59,0,1000,5\n2021.03.01_23.59.59,0,3000,5\n2021.03.02_00.00.02,0,500,5\n",
            [3, 4],
            [2, 0.5],
        ),
        (iperf3((1, 999, True), (1, 250000, False), (0.5, 250000, False)), [1, 1.5], [2, 4]),
    ],
    ids=["ours", "constant", "spreadsheet", "mahimahi", "ghent", "sabre", "pensieve", "ucc", "iperf3"],
)
def test_formats_are_recognised_by_content(file, text, ends_s, mbit_per_s):
    trace = read_bandwidth(file(text))
    assert trace.edges_s == approx([0, *ends_s])
    assert trace.values == approx([rate * 1e6 / 8 for rate in mbit_per_s])


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("", 1, "empty"),
        ("[]", 1, "empty"),
        (HEADER, 1, "empty"),
        (HEADER + "0,0\n1,0\n", 2, "zero"),
        (HEADER + "0,1\n\n1,-2\n", 4, "negative"),
        (HEADER + "0,1\n1,fast\n", 3, "'fast'"),
        (HEADER + "0,1\n1,nan\n", 3, "'nan'"),
        (HEADER + "# a note\n0,1\n#DIV/0!,2\n", 4, "'#DIV/0!'"),
        (HEADER + "0,1\n1\n", 3, "is empty"),
        (HEADER + "0,1\n0,2\n", 3, "repeats"),
        (HEADER + "0,1e308\n", 2, "too large"),
        (HEADER + "0,1\n1,2,5\n", 3, "more cells"),
        (HEADER + '0,"1,200"\n', 2, "Write 1200 or 1.2000"),
        ("time,rate\n0,1\n", 1, "time_s,mbit_per_s"),
        ("0,1\n1,2\n", 1, "time_s,mbit_per_s"),
        ("0\n0\n", 1, "covers no time"),
        ("3\n2\n", 2, "before"),
        ("1\n2.5\n", 2, "whole milliseconds"),
        ("0 1\n1 2 3\n", 2, "3 columns"),
        ("0 1\n1 0\n", 1, "zero"),
        (
            '[\n{"duration_ms": 1, "bandwidth_kbps": 1},\n{"duration_ms": 1, "bandwidth_kbps": -1}]',
            3,
            "negative",
        ),
        ('[\n{"duration_ms": 1,', 2, "not valid JSON"),
        (iperf3((1, 5, False), (1, -5, False)), 3, "negative"),
        ('{"intervals": [], "error": "unable to connect"}', 1, "unable to connect"),
        (UCC + "2021.03.01_12.00.00,0,1,1\n2021.03.01_11.00.00,0,1,1\n", 3, "3600 s before"),
        (UCC + "noon,0,1,1\n", 2, "not a time"),
    ],
)
def test_a_faulty_trace_is_named_with_its_line(file, text, line, message):
    with pytest.raises(InputError, match=rf"trace, line {line}: .*{re.escape(message)}"):
        read_bandwidth(file(text))


def test_a_ucc_row_counts_for_its_own_second_when_the_clock_steps_back(file):
    kbit_per_s = [(11, 2000), (10, 1000), (12, 5000), (13, 8000), (12, 3000)]
    trace = read_bandwidth(file(UCC + "".join(f"2021.03.01_09.00.{s},0,{rate},5\n" for s, rate in kbit_per_s)))
    assert trace.edges_s == [0, 1, 2, 3, 4]
    assert trace.values == approx([rate * 1e6 / 8 for rate in (1, 2, 4, 8)])


def test_a_trace_of_the_wrong_kind_is_refused(file):
    with pytest.raises(InputError, match="time_s, speed"):
        read_speed(file(HEADER + "0,1\n"))
    with pytest.raises(InputError, match=r"line 3: .*Write 1 or 0"):
        read_availability(file("time_s,online\n0,1\n1,0.5\n"))


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_fedscale_entries_come_in_order_of_id(file, protocol):
    entries = {np.int64(key): {"computation": np.float32(key), "communication": np.int32(8)} for key in (10, 2)}
    capacities = Capacity.read_all(file(pickle.dumps(entries, protocol)))
    assert [(each.computation, each.bytes_per_s) for each in capacities] == [(2, 1024), (10, 1024)]


def test_fedscale_windows_are_merged_and_cut_to_the_period(file):
    entry = {"active": [1, 2, 5, 8], "inactive": [3, 4, 5, 12], "finish_time": 10, "model": "a phone"}
    trace = Behaviour.read_all(file(pickle.dumps({1: entry})))[0].trace()
    assert (trace.edges_s, trace.values) == ([0, 1, 4, 8, 10], [0, 1, 0, 1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps({1: Fraction(1, 2)}), "asks for fractions.Fraction"),
        (pickle.dumps({1: np.zeros(2)}), "asks for numpy"),
        (b"computation,communication\n", "not a pickle"),
        (pickle.dumps({}), "expected a dict"),
        (pickle.dumps({7: {"computation": -1, "communication": 1}}), "client 7: computation"),
    ],
)
def test_a_fedscale_file_holds_plain_valid_data_only(file, content, message):
    with pytest.raises(InputError, match=message):
        Capacity.read_all(file(content))
