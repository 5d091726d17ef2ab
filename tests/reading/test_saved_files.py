"""Files as people save them give what was written, or a message that names the cause."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml.parser import Parser

from simfl.devices.traces.formats import read_bandwidth
from simfl.errors import InputError
from simfl.reading.delimited import require_table
from simfl.reading.text import read_text
from simfl.scenario.document import Document


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    def save(content):
        path = tmp_path_factory.getbasetemp() / "saved"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_short_file_gives_its_text(save, encoding, line_end):
    for text in ["", "ñ", "x,label\n0,m²\n1,€5\n", "5 µs\n“naïve”\n"]:
        assert read_text(save(text.replace("\n", line_end).encode(encoding))) == text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("café\n".encode() + "été\n".encode("cp1252"), "line 2: this is not UTF-8, but other lines are"),
        ("café\n".encode("utf-8-sig") + "été\n".encode("cp1252"), "line 2: this is not UTF-8, but other lines are"),
        ("a,b\n".encode("utf-16-le"), "not a text file"),
        ("a,b\n".encode("utf-16")[:-1], "not a text file"),
        ("猫猫".encode("utf-16")[:-1], "not a text file"),
        ("a,b\n".encode("utf-32"), "not a text file"),
        (b"a\x81b", "not a text file"),
        (b'<?xml version="1.0" encoding="koi8-r"?>\x81', "not a text file"),
        ("café\n\n".encode() + b"\x81", "line 3: this is not UTF-8, but other lines are"),
    ],
)
def test_bytes_in_no_one_encoding_are_refused(save, content, message):
    with pytest.raises(InputError, match=message):
        read_text(save(content))


@given(
    delimiter=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    title=st.sampled_from(["", "Bus ride, Monday; 1|2\n\n"]),
    names=st.permutations(["time_s", "speed", "place, or driver's note"]),
    row_count=st.integers(1, 3),
)
def test_titles_and_decimal_commas_do_not_hide_the_delimiter(save, delimiter, mark, title, names, row_count):
    text = io.StringIO()
    writer = csv.DictWriter(text, names, restval="a, b; c", delimiter=delimiter)
    writer.writeheader()
    writer.writerows({"time_s": n, "speed": f"{n}{mark}5"} for n in range(row_count))
    path = save(title + text.getvalue())
    rows = require_table(read_text(path), path, ["time_s", "speed"]).rows(["time_s", "speed"])
    assert [(row.number("time_s"), row.number("speed")) for row in rows] == [(n, n + 0.5) for n in range(row_count)]


def test_one_parse_of_a_yaml_file_gives_its_values_and_their_lines(save, monkeypatch):
    parses, begin = [], Parser.parse_stream_start
    monkeypatch.setattr(Parser, "parse_stream_start", lambda parser: parses.append(parser) or begin(parser))
    path = save("a: &a\n  up: 1\n  down: 2\nb:\n  - <<: *a\n    down: 3\n")
    document = Document.read(path)
    assert document.content == {"a": {"up": 1, "down": 2}, "b": [{"up": 1, "down": 3}]}
    assert [document.origin(("b", "0", key)) for key in ("up", "down")] == [f"{path}, line 2", f"{path}, line 6"]
    assert len(parses) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 10.000\n", r"line 2: 10\.000 could mean two things\. Write 10 or 10000"),
        ("a:\n\tb: 1\n", "line 2: a tab"),
        ("a: 1\na: 2\n", "line 2: found duplicate key"),
        ("a: 1\nb: " + "[" * 32 + "]" * 32, "line 2: too deeply nested"),
        ("a0: &a0 0\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(40)), "too deeply nested"),
    ],
    ids=["thousands", "a tab", "a key twice", "nesting", "nesting through aliases"],
)
def test_doubtful_yaml_is_refused_with_its_cause(save, text, message):
    with pytest.raises(InputError, match=message):
        Document.read(save(text))


def test_json_that_is_nested_without_end_is_refused(save):
    with pytest.raises(InputError, match="cannot be read as JSON"):
        read_bandwidth(save("[" * 100_000))
