"""Presets of links, networks and radios: what they stand for, and how faults are explained."""

import re
from statistics import fmean
from unittest.mock import Mock

import numpy as np
import pytest
from pytest import approx

from simfl.devices import links
from simfl.devices.profiles import load_profile, save_profile
from simfl.devices.traces.formats import TraceLibrary
from simfl.engine.fleet import Conditions
from simfl.errors import InputError
from simfl.reading.yaml import parse_yaml
from simfl.runner import preflight
from simfl.runner.expand import expand
from simfl.scenario.document import Document
from simfl.scenario.opening import open_scenario
from simfl.training.cache import ProcessCache
from tests.support import clients

MBIT = 125_000
STUDY = """\
data: fashion-mnist-small
model: lenet5
networks:
  lab: wifi-crowded
  cell.1: 30 Mbit/s
fleet:
  - {device: board.yaml, link: {preset: wifi-5ghz, network: lab}}
  - {device: board.yaml, link: {preset: lte-driving, network: cell.1}}
  - {device: board.yaml, link: home-us}
algorithms: [fedavg]
stop: {time: 10 s}
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("links")
    (folder / "s.yaml").write_text(STUDY)
    board = load_profile("raspberry-pi-4").model_copy(update={"name": "own", "wifi_bytes_per_s": 50 * MBIT})
    save_profile(board, folder / "board.yaml")
    return lambda overrides=(): expand(open_scenario(folder / "s.yaml", dict(overrides)))


def test_a_boards_wifi_limits_only_what_a_wifi_preset_supplies(runs):
    def rates(link):
        link = runs({"fleet.0.link": link})[0].scenario.fleet[0].link
        return link.up.bytes_per_s / MBIT, link.down.bytes_per_s / MBIT

    assert rates("wifi") == rates("wifi-5ghz") == (50, 50)
    assert rates("wifi-2.4ghz") == (34.5, 34.5)
    assert rates({"preset": "wifi", "up": "200 Mbit/s"}) == (200, 50)
    assert rates("ethernet") == (939, 939)


def test_dotted_keys_and_sweeps_reach_networks_and_radios(runs):
    swept = runs({"sweep": {"networks.Lab.rate": ["1 Mbit/s", "2 Mbit/s"]}})
    assert [run.scenario.networks["lab"].bytes_per_s for run in swept] == [MBIT, 2 * MBIT]
    assert len({run.identity.work for run in swept}) == 2
    scenario = runs({"networks.cell.1.preset": "wifi-5ghz", "fleet.1.link.radio.tail": "5 s"})[0].scenario
    assert {name: each.bytes_per_s / MBIT for name, each in scenario.networks.items()} == {"lab": 16, "cell.1": 244}
    assert (scenario.fleet[1].link.radio.tail_s, scenario.fleet[1].link.radio.tail_w) == (5, 1.06)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("fleet.0.link.network", "lba", "fleet.0.link.network: unknown network 'lba'. Did you mean 'lab'?"),
        ("networks", None, "line 7: fleet.0.link.network: unknown network 'lab'. Declare it"),
        ("networks", {"lab": "1 MB/s", "Lab": "2 MB/s"}, "duplicate key"),
        ("networks.lab", "wifi-6ghz", "networks.lab: unknown network preset 'wifi-6ghz'"),
        ("networks.lab", 16, "needs a unit"),
        ("networks.lab", {}, "give a rate"),
        ("networks.lab.rate", "0 Mbit/s", "greater than 0"),
        ("fleet.0.link.latency", "-1 ms", "negative"),
        ("fleet.0.link.latency.percentiles", {10: "1 ms", 90: 5}, "latency.percentiles.90: a time needs a unit"),
        ("fleet.0.link.up.percentiles", {10: "2 MB/s", 90: "1 MB/s"}, "percentile 90 is below percentile 10"),
        ("fleet.0.link.up.percentiles", {"median": "2 MB/s"}, "'median' is not a percentile"),
        ("fleet.0.link.up.percentiles", {50: "2 MB/s"}, "at least two"),
        ("fleet.0.link.radio", "5g", "link.radio: unknown radio preset '5g'"),
        ("fleet.0.link.radio.active_power", "2 W", "max_power: 1.5 W is less than"),
        ("fleet.2.link.radio.tail", "1 s", "give active_power"),
        ("fleet.2.link.radio", {"active_power": "1 W", "tail": "1 s"}, "both tail and tail_power"),
    ],
)
def test_a_fault_is_explained(runs, key, value, message):
    with pytest.raises(InputError, match=re.escape(message)):
        runs({key: value})


def test_home_lines_have_their_percentiles(runs):
    group = runs()[0].scenario.fleet[2]
    lines = [Conditions(group, TraceLibrary(), 0, client, 1.0) for client in range(1000)]
    downs, ups = ([line.bandwidth(way, "").lowest / MBIT for line in lines] for way in (group.link.down, group.link.up))
    round_trips_ms = [2000 * line.latency_s() for line in lines]
    for drawn, quartiles in [(downs, [38.9, 121, 322]), (ups, [9.6, 29, 93]), (round_trips_ms, [7.4, 15, 28])]:
        assert [np.mean(np.less(drawn, each)) for each in quartiles] == approx([0.25, 0.5, 0.75], abs=0.04)
    assert (min(downs), max(downs)) == approx((9.1, 534))
    assert list(np.argsort(downs, kind="stable")) == list(np.argsort(ups, kind="stable"))


def test_varying_lte_has_the_means_of_the_constant_one():
    varying, constant = links.load_link("lte-driving"), links.load_link("lte")
    means = [fmean(way.markov.states) for way in (varying.up, varying.down)]
    assert means == approx([constant.up.bytes_per_s, constant.down.bytes_per_s], rel=0.005)


def test_each_figure_of_every_preset_has_its_source():
    for name in links.shipped_links():
        assert set(links.load_link(name).sources) >= {"up", "down", "latency"}
    for preset in [*map(links.load_network, links.shipped_networks()), *map(links.load_radio, links.shipped_radios())]:
        assert set(preset.sources) == set(preset.valid_keys()) - {"name", "evidence", "sources", "preset"}


def test_a_runs_own_scenario_gives_the_same_bytes(simulate):
    fleet = [clients(0.01, link={"preset": name, "network": "lab"})[0] for name in links.shipped_links()]
    first = simulate(plan=True, fleet=fleet, networks={"lab": "wifi-2.4ghz"}, server={"ingress": "1 Mbit/s"})
    written = parse_yaml((first.path / "scenario.yaml").read_text(), "scenario.yaml").content
    assert written["networks"]["lab"]["rate"] == "34.5 Mbit/s"
    assert simulate(plan=True, **written).files == first.files


def test_a_network_that_nobody_uses_gets_a_warning(scenario):
    [run], progress = expand(Document.of(scenario(networks={"lba": "1 MB/s"}))), Mock()
    preflight.check(run, ProcessCache(), False, progress)
    progress.warn.assert_called_once_with("networks.lba has no effect, since no group's link has 'network: lba'.")
