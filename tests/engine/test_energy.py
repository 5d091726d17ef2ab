"""The radios' and the fleet's energy, by hand. The model is 8 Mbit, and the clients share 120 samples equally."""

import json

import pandas as pd
import pytest
from pytest import approx

import simfl
from simfl.engine.board import GroupMeter, RadioMeter
from simfl.report.sheets import summary_sheets
from simfl.report.view import View
from simfl.scenario.fleet import Radio
from tests.support import clients, tiny

LINK = {"up": "4 Mbit/s", "down": "8 Mbit/s"}
RADIO = {"active_power": "1 W", "power_per_mbps_up": "0.5 W", "tail": "3 s", "tail_power": "0.1 W"}


def boards(seconds_per_sample, idle_power="2 W", **settings):
    device = {"seconds_per_sample": seconds_per_sample, "idle_power": idle_power, "load_power": "5 W"}
    return [{"device": device, **settings}]


@pytest.fixture
def energies(simulate):
    def energies(fleet, **changes):
        outcome = simulate(plan=True, model=tiny("megabyte"), fleet=fleet, **changes).outcome
        return [outcome[f"{kind}energy_j"] for kind in ("", "radio_", "fleet_")]

    return energies


@pytest.mark.parametrize(
    ("train_s", "stop_s", "radio", "expected_j"),
    [
        (6, 9, {}, 1 + 0.3 + 2 * 3),  # A whole tail between download and upload.
        (1.2, 4.2, {}, 1 + 0.12 + 2 * 3),  # The upload cuts it short.
        (6, 3, {}, 1 + 0.2),  # So does the end.
        (6, 8, {}, 1 + 0.3 + 1 * 3),  # Half an upload.
        (6, 9, {"max_power": "2 W"}, 1 + 0.3 + 2 * 2),
        (6, 9, {"idle_power": "10 mW"}, 1 + 0.3 + 0.03 + 2 * 3),
    ],
)
def test_a_radio_pays_for_transfers_and_tails(energies, train_s, stop_s, radio, expected_j):
    fleet = boards(train_s / 120, link=LINK | {"radio": RADIO | radio})
    jobs_j, radio_j, fleet_j = energies(fleet, stop={"time": f"{stop_s} s"})
    compute_s = min(train_s, stop_s - 1)
    assert jobs_j == approx(5 * compute_s + 2 * (stop_s - compute_s))
    assert (radio_j, fleet_j) == approx((expected_j, jobs_j + expected_j))


def test_transfers_that_overlap_are_one_spell():
    meter = RadioMeter(Radio.model_validate(RADIO))
    meter.begin_transfer(0)
    meter.begin_transfer(1)
    meter.end_transfer(2, 10**6, is_upload=True)
    meter.end_transfer(3, 10**6, is_upload=False)
    assert meter.above_idle_j(100) == approx(3 + 0.5 * 8 + 0.3)


def test_the_lte_preset_follows_its_formula_up_to_the_modems_most(energies):
    link = {"preset": "lte", "latency": "0 s", "down": "4 Mbit/s", "up": "8 Mbit/s"}
    _, radio_j, _ = energies(boards(0.1, link=link), stop={"uploads": 1})
    assert radio_j == approx(2 * (1.288 + 4 * 0.052) + 11.6 * 1.06 + 0.4 * 0.24 + 1 * 3.7)


@pytest.mark.parametrize(
    "link", [LINK, "ethernet", {"preset": "lte", "radio": None}, {"preset": "lte", "radio": "off"}]
)
def test_other_links_have_no_radio(energies, link):
    assert energies(boards(0.01, link=link), stop={"uploads": 1})[1] == 0


def test_the_fleet_pays_for_idle_held_and_offline_time(energies, tmp_path):
    """Of 40 samples each, one trains for 0.4 s and is held, one trains for 2 s, and one is offline throughout."""
    (tmp_path / "away.csv").write_text("time_s,online\n0,0\n9,1\n")
    fleet = [*boards(0.01), *boards(0.05), *boards(0.01, "1 W", availability=str(tmp_path / "away.csv"))]
    jobs_j, _, fleet_j = energies(fleet, server={"max_staleness": 0, "on_stale": "wait"}, stop={"versions": 1})
    assert (jobs_j, fleet_j) == approx((5 * 2.4, 5 * 2.4 + 2 * 1.6 + 1 * 2))


def test_clients_that_are_never_used_count_by_their_number():
    meter = GroupMeter(10**6, 2.0, Radio.model_validate(RADIO | {"idle_power": "0.25 W"}))
    assert (meter.boards_j(10), meter.radios_j(10)) == (2e7, 2.5e6)


def test_it_is_empty_only_if_a_needed_power_is_unknown(energies):
    stop = {"uploads": 3}
    assert energies(boards(0.01, None), stop=stop) == approx([18, 0, 18])
    assert energies(boards(0.01, None, count=2), server={"concurrency": 1}, stop=stop) == [approx(9), 0, None]
    assert energies(clients(0.01, link="lte"), stop=stop)[::2] == [None, None]


def test_tables_and_figures_show_the_energy_and_the_overhead(scenario, tmp_path):
    """Two jobs of 0.5 s of overhead and 1.2 s of training, and 0.1 s of a third's overhead."""
    results = simfl.plan(scenario(fleet=boards(0.01, overhead="0.5 s"), stop={"time": "3.5 s"}), tmp_path)
    for table in (results.runs, results.summary):
        assert table[["radio_energy_j", "fleet_energy_j"]].iloc[0].tolist() == approx([0, 14.2])
    sheet = summary_sheets(View(results))[0]
    assert sheet.rows[0][sheet.headers.index("energy (J)")] == "14.2"
    split = pd.read_csv(tmp_path / "time_split.csv").iloc[0]
    assert [split.compute, split.overhead, split.transfer] == approx([2.4 / 3.5, 1.1 / 3.5, 0], abs=1e-9)
    events = [each for each in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if each["ph"] == "X"]
    expected = [*[("overhead", 500_000), ("train", 1_200_000)] * 2, ("overhead (unfinished)", 100_000)]
    assert [(each["name"], each["dur"]) for each in events] == expected
