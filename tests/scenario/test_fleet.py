import re
import shutil

import pytest

from simfl.devices.links import load_link, shipped_links
from simfl.devices.profiles import shipped_profiles
from simfl.errors import InputError
from simfl.reading.yaml import format_yaml
from simfl.runner.expand import expand
from simfl.scenario.document import Document
from simfl.scenario.opening import open_scenario

STUDY = """\
data: fashion-mnist-small
model: lenet5
fleet:
  - {device: my-board.yaml, link: wifi, jitter: 0.1, availability: {mean_on: 1 h, mean_off: 5 min}}
  - device: {seconds_per_sample: 0.01, memory: 1 GiB, idle_power: 2 W, load_power: 5 W}
    link: {preset: lte, up: 3g.csv, down: null}
    speed: {trace: speed.csv, start: random}
  - {device: raspberry-pi-4, link: {up: 1 MB/s, down: {markov: {states: [0 bit/s, 2 MB/s], dwell: 3 s}}}}
server: {ingress: 100 Mbit/s}
algorithms: [fedavg]
stop: {time: 10 s}
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "s.yaml").write_text(STUDY)
    (tmp_path / "3g.csv").write_text("time_s,mbit_per_s\n0,1\n1,2\n")
    (tmp_path / "speed.csv").write_text("time_s,speed\n0,1\n")
    shutil.copy(shipped_profiles()["raspberry-pi-4"], tmp_path / "my-board.yaml")
    return lambda overrides=(): expand(open_scenario(tmp_path / "s.yaml", dict(overrides)))[0]


def test_a_written_out_fleet_is_the_same_run(run, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/scenario.yaml").write_text(format_yaml(run().scenario.model_dump(mode="json")))
    assert expand(Document.read(tmp_path / "out/scenario.yaml"))[0].identity == run().identity


def test_a_run_is_keyed_by_the_content_of_its_traces(run, tmp_path):
    before = run().identity
    shutil.copy(tmp_path / "3g.csv", tmp_path / "copy.csv")
    assert run({"fleet.1.link.up": "copy.csv"}).identity == before
    (tmp_path / "3g.csv").write_text("time_s,mbit_per_s\n0,1\n1,3\n")
    assert run().identity != before


def test_a_preset_is_written_out_except_where_the_scenario_differs(run):
    wifi, lte, _ = (group["link"] for group in run().scenario.model_dump(mode="json")["fleet"])
    assert wifi.items() >= {"preset": "wifi", "up": "108 Mbit/s", "down": "108 Mbit/s", "latency": "0.005 s"}.items()
    assert (wifi["slow_start"], wifi["radio"]["tail"]) == (True, "0.24 s")
    assert (lte["down"], lte["latency"]) == (None, "0.035 s")


def test_overrides_reach_into_shorthands(run):
    overrides = {
        "fleet.0.link.up": "8 bit/s",
        "fleet.1.link.up.start": "2 s",
        "fleet.2.link.up.trace": "3g.csv",
    }
    first, second, third = (group.link for group in run(overrides).scenario.fleet)
    assert (first.preset, first.up.bytes_per_s) == ("wifi", 1)
    assert (second.up.trace.name, second.up.start_s) == ("3g.csv", 2)
    assert (third.up.trace.name, third.up.bytes_per_s) == ("3g.csv", None)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("0.link", "wify", "Did you mean 'wifi'"),
        ("0.link.up", 5, "needs a unit"),
        ("0.link.up", "0 Mbit/s", "greater than 0"),
        ("0.link.up", "missing.csv", "there is no file"),
        ("0.device", "missing.yaml", "there is no file"),
        ("0.availability", {"mean_on": "1 s"}, "both mean_on and mean_off"),
        ("1.speed.start", "randon", "'random'"),
        ("1.speed.start", "-1 s", "negative"),
        ("2.link.up.start", "1 s", "no trace here"),
        ("2.link.down.markov.states", ["0 B/s", "0 B/s"], "all are zero"),
    ],
)
def test_a_faulty_setting_is_explained(run, key, value, message):
    with pytest.raises(InputError, match=re.escape(message)):
        run({f"fleet.{key}": value})


def test_a_faulty_trace_is_blamed_in_both_files(run, tmp_path):
    (tmp_path / "speed.csv").write_text("time_s,speed\n0,1\n1,-1\n")
    with pytest.raises(InputError, match=r"s\.yaml, line 7: fleet\.1\.speed\.trace: .*speed\.csv, line 3"):
        run()


@pytest.mark.parametrize("name", ["ethernet", "wifi", "lte", "3g"])
def test_each_number_of_a_preset_has_its_source(name):
    assert name in shipped_links()
    assert set(load_link(name).sources) >= {"up", "down", "latency"}
