"""What a study says of its clock, and `clock: uncertain`."""

import json
import shutil
from statistics import NormalDist

import numpy as np
import pytest
from pytest import approx

import simfl
from simfl.devices.counts import TERMS
from simfl.errors import InputError
from tests.release.support import DATA, output_of

SPREAD = 0.4


@pytest.fixture
def board(tmp_path):
    """A profile on which a step takes 1 ms for each sample, and which was timed on far longer steps."""
    profile = {
        "name": "bench <b>",
        "evidence": "fitted",
        "seconds_per": {term: [0, 0] for term in TERMS},
        "loading_seconds_per": {"memory": [0.001, 0], "transforms": [0.002, 0], "decode": [0, 0]},
        "spread": {"all": SPREAD},
        "timed": {"sources": 1, "steps": 3, "shortest": "1 s", "longest": "2 s", "kinds": ["loading by memory"]},
    }
    (tmp_path / "bench.yaml").write_text(json.dumps(profile))
    return str(tmp_path / "bench.yaml")


def test_the_terminal_and_the_documents_give_each_boards_interval_and_caveats(scenario, board, tmp_path):
    fleet = [{"device": board}, {"device": board, "slowdown": 9}, {"device": board, "loading": "transforms"}]
    (tmp_path / "study.yaml").write_text(json.dumps(scenario(fleet=fleet)))
    printed = output_of("plan", tmp_path / "study.yaml", "-o", tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    for text in (printed, (tmp_path / "out/summary.md").read_text(), page):
        # The 90th percentile is exp(1.2816 x 0.4) = 1.670 times the median.
        assert text.count("0.00599 to 0.0167") == text.count("0.018 to 0.0501") == 1
        assert text.count("2.8 times") == 2
        assert text.count("Extrapolated: the steps timed on this board took 1 to 2 s.") == 1
        assert "100% of the step is loading by transforms" in text
    assert "<b>" not in page


def test_a_sweep_shows_the_range_of_its_steps(scenario, board, tmp_path):
    results = simfl.plan(scenario(fleet=[{"device": board}], sweep={"train.batch_size": [10, 30]}), tmp_path / "out")
    assert list(results.clock["step_s"]) == approx([0.01, 0.03])
    assert "| 10 to 30 | 0.01 to 0.03 | 0.00599 to 0.0501 |" in (tmp_path / "out/summary.md").read_text()


def test_each_seed_draws_one_speed_for_a_kind_of_board_alike_for_all_algorithms(scenario, board, tmp_path):
    fleet = [{"device": board}, {"device": board, "slowdown": 2, "overhead": "1 s"}, {"device": "raspberry-pi-5"}]
    algorithms = ["fedavg", {"name": "fedavg", "label": "larger", "batch_size": 20, "momentum": 0.9}]
    study = scenario(fleet=fleet, algorithms=algorithms, stop={"versions": 1})
    nominal = simfl.plan(study, tmp_path / "nominal").updates.set_index(["algorithm", "client"])
    results = simfl.plan(study | {"clock": "uncertain", "seeds": [0, 1]}, tmp_path / "drawn")
    drawn = results.updates.set_index(["seed", "algorithm", "client"])
    factors = (drawn["compute_s"] / nominal["compute_s"]).groupby(["seed", drawn["device"]])
    assert factors.min().to_numpy() == approx(factors.max().to_numpy())
    assert factors.min().nunique() == 4
    assert factors.min().to_dict() == approx(results.clock.groupby(["seed", "device"])["drawn_factor"].min().to_dict())
    assert set(drawn["overhead_s"].xs(1, level="client")) == {1}


def test_the_drawn_speeds_fill_the_interval_that_is_reported(scenario, board, tmp_path):
    study = scenario(fleet=[{"device": board}], clock="uncertain", seeds=list(range(100)), stop={"uploads": 1})
    logs = np.log(simfl.plan(study, tmp_path / "out").updates["compute_s"] / 0.12)
    # Three standard errors of 100 draws, each.
    assert (logs.mean(), logs.std()) == (approx(0, abs=0.3 * SPREAD), approx(SPREAD, rel=0.22))
    assert (abs(logs) < SPREAD * NormalDist().inv_cdf(0.9)).mean() == approx(0.8, abs=0.12)


@pytest.mark.filterwarnings("ignore:'clock")
@pytest.mark.parametrize(
    ("device", "said"), [("raspberry-pi-4", "the times are a single draw"), ({"seconds_per_sample": 1}, "no effect")]
)
def test_an_uncertain_clock_that_shows_nothing_is_pointed_out(scenario, tmp_path, device, said):
    simfl.plan(scenario(fleet=[{"device": device}], clock="uncertain"), tmp_path)
    assert said in (tmp_path / "summary.md").read_text()


def test_a_software_that_the_profile_lacks_is_blamed_on_its_group(scenario, board, tmp_path):
    with pytest.raises(InputError, match=r"fleet\.0\.device.*no prices for torch-1"):
        simfl.plan(scenario(fleet=[{"device": {"name": board, "software": "torch-1"}}]), tmp_path / "out")


def test_the_report_of_a_released_folder_says_that_its_clock_was_another(tmp_path):
    shutil.copytree(DATA / "finished/results", tmp_path / "old")
    assert "Runs of an older simfl have no interval" in output_of("report", tmp_path / "old")
