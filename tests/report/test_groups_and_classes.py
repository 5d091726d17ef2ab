"""What one accuracy hides, as the tables, the terminal and the figures show it."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import simfl
from tests.release.support import DATA, output_of
from tests.support import tiny

NAMES = np.array(["=run", "NA", "walk"])
KEY = "server.max_staleness"


def two_groups():
    """Two groups of one board. The one on a slow link alone holds a class, and a bound of 2 shuts it out."""
    random = np.random.default_rng(0)
    labels, owners = np.tile([1, 2, 1, 2, 0], 30), np.tile([0, 0, 1, 1, 2], 30)
    inputs = 3 * np.eye(4)[labels] + 2 + random.normal(size=(150, 4))
    board = {"device": {"seconds_per_sample": 0.025}}
    return {
        "data": {"x_train": inputs[:100], "y_train": NAMES[labels[:100]], "client_train": owners[:100]}
        | {"x_test": inputs[100:], "y_test": NAMES[labels[100:]]},
        "partition": "natural",
        "model": tiny("linear"),
        "train": {"batch_size": 10, "lr": 0.3},
        "fleet": [board | {"name": "lab", "count": 2}, board | {"name": "field", "link": {"latency": "1.6 s"}}],
        "algorithms": ["fedavg", {"name": "fedasync", "decay": "constant"}],
        "sweep": {KEY: [2, None]},
        "seeds": [0, 1],
        "target": 0.5,
        "stop": {"time": "30.5 s"},
    }


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return simfl.run(two_groups(), tmp_path_factory.mktemp("study"), jobs=1)


def test_a_group_that_is_shut_out_is_found_though_its_board_is_not(study):
    assert list(study.summary["shut_out_groups"]) == ["", "", "field", ""]
    assert set(study.summary["shut_out_devices"]) == {""}
    assert set(study.shut_out["group"]) == {"field"}
    staleness = pd.read_csv(study.folder / "staleness_by_device.csv")
    assert set(staleness.query("outcome == 'dropped'")["group"]) == {"field"}


def test_each_groups_share_of_the_data_stands_beside_its_share_of_the_weight(study):
    field = pd.read_csv(study.folder / "groups.csv").query("group == 'field' and seed == 0")
    assert list(field["data_share"]) == approx([0.2] * 4)
    # FedAvg weighs by the data. In 30.5 s, the lab's two clients make 30 jobs of 1 s each, and the field 8 of 3.7 s.
    assert list(field["weight_share"]) == approx([0.2, 0.2, 0, 8 / 68])
    assert list(field["dropped"]) == [0, 0, 8, 0]


def test_the_terminal_names_a_lost_class_and_who_holds_it(study, tmp_path):
    recalls = (
        study.classes.groupby([*study.setting_keys, "seed", "name"], sort=False)["recall"].last().unstack(sort=False)
    )
    is_lost = recalls["=run"] < recalls.mean(axis=1) / 5
    assert list(study.runs["lost_classes"]) == ["=run" if each else "" for each in is_lost]
    assert list(study.summary["lost_classes"][:3]) == ["", "", "=run"]
    assert study.summary["final_accuracy"][2] > 0.7
    printed = output_of("report", shutil.copytree(study.folder, tmp_path / "copy"))
    assert re.search(rf"Warning \(fedasync.*\): {is_lost.sum()} of 8 runs lost a class: class =run", printed)
    assert "The group field holds all or nearly all of its samples." in printed


def test_a_class_of_no_one_group_is_lost_in_a_warning_of_its_own(tmp_path):
    algorithms = [{"name": "fedavg", "train": {"class_weights": {"walk": 0}}}, "fedasync"]
    simfl.run(two_groups() | {"algorithms": algorithms, "seeds": [0]}, tmp_path, jobs=1)
    printed = output_of("report", tmp_path)
    assert "Warning (fedavg): 2 of 4 runs lost a class: class walk." in printed
    assert re.search(r"Warning \(fedasync[^)]*\): \d of 4 runs lost a class: class =run\.", printed)


def test_class_names_stay_text(study):
    assert list(study.classes["name"].unique()) == list(NAMES)
    assert ",'=run\n" in (study.folder / study.runs["path"][0] / "classes.csv").read_text()


@pytest.mark.parametrize(
    ("metric", "target", "rows"),
    [
        ("Macro-F1", 0.85, lambda results: results.curves.query("macro_f1 >= 0.85")),
        ("worst_class_recall", 0.6, lambda results: results.curves.query("worst_class_recall >= 0.6")),
        ("train_loss", 0.2, lambda results: results.curves.query("train_loss <= 0.2")),
        ("recall_=run", 0.8, lambda results: results.classes.query("name == '=run' and recall >= 0.8")),
        ("precision_walk", 0.9, lambda results: results.classes.query("name == 'walk' and precision >= 0.9")),
    ],
)
def test_any_metric_can_be_the_target_afterwards(study, tmp_path, metric, target, rows):
    output_of("report", study.folder, "-o", tmp_path, "--metric", metric, "--target", target)
    keys = ["algorithm", KEY, "seed"]
    runs = pd.read_csv(tmp_path / "runs.csv").set_index(pd.MultiIndex.from_frame(study.runs[keys]))
    expected = rows(study).groupby(keys)["time_s"].min()
    assert len(expected) and dict(runs["time_to_target_s"].dropna()) == dict(expected)
    assert runs["metric"].iloc[0] in pd.read_csv(tmp_path / "time_to_accuracy.csv")


def test_the_scenarios_target_does_not_pass_to_another_metric(study):
    assert simfl.load(study.folder, metric="macro_f1").runs["target"].isna().all()
    assert set(simfl.load(study.folder, metric="accuracy").runs["target"]) == {0.5}
    with pytest.raises(simfl.InputError, match="Did you mean 'recall_walk'"):
        simfl.load(study.folder, metric="recall_wakl")


def test_the_figures_hold_the_runs_own_numbers(study):
    final = pd.read_csv(study.folder / "figures/final_scores.csv")
    by_setting = study.runs.groupby(study.setting_keys, sort=False)
    assert list(final["final_worst_class_recall"]) == approx(list(by_setting["final_worst_class_recall"].mean()))
    recalls = pd.read_csv(study.folder / "figures/class_recall.csv").query("algorithm == 'fedavg' and time_s == 30.5")
    last = study.classes.query("algorithm == 'fedavg'").groupby(["seed", "class"])["recall"].last()
    assert list(recalls["recall"]) == approx(list(last.groupby("class").mean()))
    shares = pd.read_csv(study.folder / "figures/group_shares.csv").query("group == 'field'")
    assert list(shares["weight_share"]) == approx([0.2, 0, 8 / 68])


def test_a_released_folder_reports_without_the_new_scores(study, tmp_path):
    released = shutil.copytree(DATA / "finished/results", tmp_path / "released")
    assert "Final scores" not in output_of("report", released)
    assert not {"final_macro_f1", "lost_classes"} & set(pd.read_csv(released / "runs.csv"))
    assert simfl.load(released, metric="loss", target=10).summary["reached"].all()
    with pytest.raises(simfl.InputError, match="older simfl, which recorded only accuracy and loss"):
        simfl.load(released, metric="macro_f1", target=0.5)
    output_of("report", released, study.folder, "-o", tmp_path / "both")
    assert pd.read_csv(tmp_path / "both/runs.csv")["final_macro_f1"].count() == len(study.runs)


def test_the_final_scores_show_a_chosen_metric_that_is_no_share(study, tmp_path):
    output_of("report", study.folder, "-o", tmp_path, "--metric", "loss")
    expected = study.runs.groupby(study.setting_keys, sort=False)["final_loss"].mean()
    assert list(pd.read_csv(tmp_path / "figures/final_scores.csv")["final_loss"]) == approx(list(expected))
