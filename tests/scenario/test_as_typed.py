import json
import re
from contextlib import suppress

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simfl.console.scenarios import copy_scenario
from simfl.errors import InputError
from simfl.reading.yaml import parse_yaml
from simfl.registry.json_schema import scenario_schema
from simfl.runner.expand import expand
from simfl.scenario.opening import open_scenario, shipped_scenarios

CLEAN = """\
data: {name: fashion-mnist-small}
model: lenet5
train:
  lr: 0.001
  augment: {flip: true}
fleet:
  - count: 4
    device: raspberry-pi-4
    link: {preset: wifi, up: 20 Mbit/s, down: {trace: ~/é t/bus.csv}}
server: {max_staleness: 2, on_stale: wait}
algorithms:
  - fedavg
  - {name: fedasync, alpha: 0.5, objective: proximal}
baseline: fedasync
sweep: {algorithms.fedasync.exponent: [0.5]}
target: 0.7
stop: {time: 10 s}
"""
RESPELLINGS = [
    ("0.001", "1e-3"),
    ("0.001", "0,001"),
    ("alpha: 0.5", 'Alpha: "0.5"'),
    ("0.7", "70%"),
    ("true", "Yes"),
    ("train:", "TRAIN:  \t"),
    ("  lr:", "\xa0\xa0lr:\t"),
    ("max_staleness", "Max Staleness"),
    ("wait", "Wait"),
    ("raspberry-pi-4", "Raspberry Pi 4"),
    ("wifi", "WiFi"),
    ("lenet5", "LeNet5"),
    ("name: fedasync", "Name: FedAsync"),
    ("baseline: fedasync", "Baseline: FedAsync"),
    ("sweep: {algorithms.fedasync", "Sweep: {Algorithms.FedAsync"),
    ("proximal", "Proximal"),
    ("20 Mbit/s", "20Mbps"),
    ("10 s", "10s"),
    ("é t/", "e\u0301 t\\"),
    ("\n", "\n\n"),
]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """A function that gives what decides the results of each of a text's runs."""
    home = tmp_path_factory.mktemp("home")
    (home / "é t").mkdir()
    (home / "é t/bus.csv").write_text("time_s,mbit_per_s\n0,1\n")

    def read(text, encoding="utf-8"):
        (home / "s.yaml").write_bytes(text.encode(encoding))
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HOME", str(home))
            return [(run.label, run.identity.work) for run in expand(open_scenario("~/s.yaml", {}))]

    return read


@given(st.lists(st.sampled_from(RESPELLINGS)), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.booleans())
def test_any_mix_of_spellings_is_the_same_study(read, respellings, encoding, is_windows):
    text = CLEAN
    for old, new in respellings:
        text = text.replace(old, new)
    assert read(text.replace("\n", "\r\n" if is_windows else "\n"), encoding) == read(CLEAN)


@given(st.data())
def test_a_mangled_scenario_is_read_or_clearly_refused(read, data):
    pieces = re.split(r"([\w.]+|\W)", CLEAN)
    odd = [
        "",
        "[]",
        "{}",
        "null",
        "-1",
        "1e999",
        "&a ",
        "*a",
        "!!set ",
        "? ",
        "'",
        "\t",
        ": ",
        "[[1]]",
        "2024-13-01",
        "\0",
    ]
    for _ in range(data.draw(st.integers(1, 2))):
        pieces[2 * data.draw(st.integers(0, len(pieces) // 2 - 1)) + 1] = data.draw(st.sampled_from(odd))
    try:
        assert read("".join(pieces))
    except InputError as error:
        assert "s.yaml" in str(error)


@given(st.text(":-[]{},&*!?|>#'\" \n\ta1", max_size=25))
def test_any_text_is_yaml_or_a_clear_error(text):
    with suppress(InputError):
        assert parse_yaml(text, "a file") == parse_yaml(text, "a file")


BOMB = "a0: &a0 [0, 0]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 20))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOMB, "line 7: too many values"),
        ("a: &a [*a]", "inside its own anchor"),
        ("a: " + "[" * 100_000, "too deeply nested"),
        ("#" * 5_000_000, "too large"),
        (CLEAN.replace("count: 4", "count: 1e9"), "too many clients"),
        (CLEAN.replace("[0.5]", "[0.5], " + ", ".join(f"k{n}: [1, 2]" for n in range(40))), "too many runs"),
    ],
    ids=["aliases", "a loop", "nesting", "size", "clients", "runs"],
)
def test_past_a_limit_a_scenario_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_the_schema_takes_every_shipped_scenario_and_no_typo():
    schema = json.loads(json.dumps(scenario_schema()))
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for text in [
        CLEAN,
        CLEAN.replace("0.001", "{0: 0.1, 5: 0.01}"),
        *(p.read_text() for p in shipped_scenarios().values()),
    ]:
        validator.validate(json.loads(json.dumps(parse_yaml(text, "a scenario").content)))
    for typo in [("alpha", "alhpa"), ("count", "cuont"), ("10 s", "10"), ("wait", "wiat"), ("model: lenet5", "")]:
        assert not validator.is_valid(parse_yaml(CLEAN.replace(*typo), "a scenario").content), typo


def test_a_copied_scenario_is_the_same_study_and_replaces_nothing(tmp_path):
    copy_scenario("quickstart", tmp_path, force=False)
    copied, shipped = (expand(open_scenario(each, {})) for each in (tmp_path / "quickstart.yaml", "quickstart"))
    assert [run.identity for run in copied] == [run.identity for run in shipped]
    assert json.loads((tmp_path / "simfl.schema.json").read_text())["required"]
    with pytest.raises(InputError, match="exists"):
        copy_scenario("staleness", tmp_path / "quickstart.yaml", force=False)
