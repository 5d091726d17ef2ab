"""Final scores as means of several evaluations, and what is paired with the baseline beside the time to the target."""

import math
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

import simfl
from tests.results.made_up import run, write_folder
from tests.support import jobs_of

T_OF_THREE_SEEDS = 4.30265
SWINGING = {0: 0.1, 10: 0.5, 20: 0.9, 30: 0.6, 40: 0.9}


def ending_at(algorithm, *accuracies, **outcome):
    return [run(algorithm, seed, curve={0: 0.1, 10: each}, **outcome) for seed, each in enumerate(accuracies)]


def write_with_grid(folder, runs):
    write_folder(folder, runs)
    for run_folder in folder.glob("runs/*"):
        (run_folder / "scenario.yaml").write_text("evaluate:\n  every: 10 s\nseeds: [0]\n")
    return folder


@pytest.mark.parametrize(("count", "expected"), [(None, 0.9), (3, 0.8), (4, 0.725), (99, 0.725)])
def test_a_final_score_is_a_mean_that_leaves_out_the_untrained_model(tmp_path, count, expected):
    results = simfl.load(write_with_grid(tmp_path, [run(curve=SWINGING, end_s=40)]), final_evaluations=count)
    assert results.runs["final_accuracy"][0] == approx(expected)


@pytest.mark.parametrize(
    ("end_s", "count", "expected"),
    [(60, 3, (0.5 + 0.5 + 0.8) / 3), (85, 3, 0.8), (85, 4, (0.5 + 3 * 0.8) / 4), (60, 99, (0.3 + 3 * 0.5 + 0.8) / 5)],
)
def test_an_unchanged_model_counts_at_each_point_of_the_grid(tmp_path, end_s, count, expected):
    write_with_grid(tmp_path, [run(curve={0: 0.1, 20: 0.3, 30: 0.5, 60: 0.8}, end_s=end_s)])
    assert simfl.load(tmp_path, final_evaluations=count).runs["final_accuracy"][0] == approx(expected)


def test_a_buffer_that_outlasts_the_grid_does_not_widen_the_final_stretch(scenario, tmp_path):
    study = scenario(algorithms=[{"name": "fedbuff", "buffer": 4}], stop={"uploads": 16}, evaluate={"uploads": 2})
    results = simfl.run(study | {"final_evaluations": 3}, tmp_path, jobs=1)
    loss = results.curves.set_index("version")["loss"]
    # Version 3 is the model after 12 and 14 uploads, and version 4 after 16.
    assert results.runs["final_loss"][0] == approx((2 * loss[3] + loss[4]) / 3)


def test_a_point_on_two_grids_counts_once(scenario, tmp_path):
    grids = {"every": "1 s", "uploads": 1}
    study = scenario(fleet=jobs_of(1), stop={"time": "10 s"}, evaluate=grids, final_evaluations=4)
    results = simfl.run(study, tmp_path, jobs=1)
    assert list(results.curves["time_s"]) == approx(range(11))
    assert results.runs["final_loss"][0] == approx(sum(results.curves["loss"][-4:]) / 4)


def test_the_grid_of_the_first_releases_runs_is_known():
    runs = simfl.load(Path(__file__).parents[1] / "release/data/finished/results", final_evaluations=3).runs
    run_path = "runs/fedavg-seed1-0b028e95e443"
    # Its rounds have four uploads and its grid two. The last two models score 23 and 24 of 30.
    assert runs.set_index("path")["final_accuracy"][run_path] == approx((2 * 23 + 24) / 90)


def test_a_mean_is_refused_if_the_grid_is_unknown(tmp_path):
    with pytest.raises(simfl.InputError, match=r"scenario\.yaml"):
        simfl.load(write_folder(tmp_path, [run(curve=SWINGING)]), final_evaluations=2)


def test_the_scenarios_count_reaches_the_tables_and_retrains_nothing(scenario, tmp_path):
    study = scenario(algorithms=["fedasync"], stop={"uploads": 12}, evaluate={"uploads": 2})
    plain = simfl.run(study, tmp_path, jobs=1)
    curve, classes = plain.curves, plain.classes
    results = simfl.run(study | {"final_evaluations": 3}, tmp_path, jobs=1)
    assert len(list(tmp_path.glob("runs/*"))) == 1
    assert results.runs["final_loss"][0] == approx(sum(curve["loss"][-3:]) / 3) != plain.runs["final_loss"][0]
    recalls = classes[classes["version"] >= 8].groupby("name")["recall"].mean()
    assert results.runs["worst_class"][0] == recalls.idxmin()
    assert simfl.load(tmp_path).runs["final_loss"][0] == results.runs["final_loss"][0]
    assert "mean of a run's last 3 evaluations" in (tmp_path / "summary.md").read_text()


def test_a_count_must_be_whole_and_above_zero(tmp_path):
    with pytest.raises(simfl.InputError, match="a whole number above 0"):
        simfl.load(write_folder(tmp_path, [run()]), final_evaluations=0)


def test_a_difference_is_paired_by_seed(tmp_path, command):
    write_folder(tmp_path, [*ending_at("a", 0.5, 0.7, 0.9), *reversed(ending_at("b", 0.51, 0.72, 0.93))])
    assert "+2.0 [-0.5, +4.5]" in command("report", tmp_path)[1]
    [row] = pd.read_csv(tmp_path / "figures/differences.csv").to_dict("records")
    margin = T_OF_THREE_SEEDS * 0.01 / 3**0.5
    assert [row["algorithm"], row["baseline_setting"], row["metric"], row["paired"]] == ["b", "a", "accuracy", 3]
    assert [row[f"difference{end}"] for end in ("", "_low", "_high")] == approx(
        [0.02, 0.02 - margin, 0.02 + margin], 1e-4
    )


def test_the_flag_takes_the_place_of_the_scenarios_count(tmp_path, command):
    write_with_grid(tmp_path, [run("a", curve=SWINGING, end_s=40), run("b", curve=SWINGING | {30: 0.9}, end_s=40)])
    command("report", tmp_path, "--final-evaluations", 2)
    assert list(pd.read_csv(tmp_path / "figures/differences.csv")["difference"]) == approx([0.15])


def test_a_failed_seed_is_not_left_out_of_a_difference(tmp_path):
    write_folder(tmp_path, [*ending_at("a", 0.5, 0.6, 0.7), *ending_at("b", 0.9, 0.9), run("b", 2, status="failed")])
    with pytest.warns(UserWarning, match="failed"):
        assert simfl.load(tmp_path).differences["difference"].isna().all()


def test_runs_that_stopped_at_the_target_have_no_difference(tmp_path):
    write_folder(tmp_path, [*ending_at("a", 0.7, cause="target"), *ending_at("b", 0.9, cause="uploads")])
    assert simfl.load(tmp_path).differences.empty


@pytest.mark.parametrize(
    ("cause", "versions", "expected"), [("versions", 9, 4), ("versions", 5, math.nan), ("time", 9, math.nan)]
)
def test_the_speedup_to_the_stop_needs_equal_work(tmp_path, cause, versions, expected):
    runs = [run("a", end_s=80, cause="versions", versions=9), run("b", end_s=20, cause=cause, versions=versions)]
    assert simfl.load(write_folder(tmp_path, runs)).summary["stop_speedup"][1] == approx(expected, nan_ok=True)


def test_the_sustained_speedup_ignores_a_lucky_evaluation(tmp_path):
    lucky = {0: 0.1, 5: 0.7, 10: 0.6, 40: 0.7, 50: 0.7, 60: 0.7}
    summary = simfl.load(write_folder(tmp_path, [run("a", reach_s=10), run("b", curve=lucky)])).summary
    assert [summary["speedup"][1], summary["sustained_speedup"][1]] == approx([2, 0.25])


def test_a_task_streams_score_is_not_shown_as_a_difference_that_it_lacks(tmp_path, command):
    streams = {"tasks": 2, "clients": 1, "cause": "tasks"}
    write_folder(tmp_path, [run("a", **streams), run("b", **streams), run("c", seed=1, **streams)], target=None)
    command("report", tmp_path)
    sheet = (tmp_path / "summary.md").read_text().partition("Against the baseline")[2].partition("Paired by")[0]
    assert "+0.0" in sheet and "+90.0" not in sheet
