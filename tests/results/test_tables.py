import math

import pytest
from pytest import approx

from simfl.errors import InputError
from simfl.results.reading import compare_results, load_results
from simfl.results.settings import in_order
from tests.results.made_up import job, run, write_folder

CRASH = {"status": "failed", "cause": "out of memory"}


def seeds(algorithm, *times_s, **others):
    return [run(algorithm, seed, time_s, **others) for seed, time_s in enumerate(times_s)]


@pytest.fixture
def load(tmp_path):
    return lambda runs, **options: load_results(write_folder(tmp_path, runs, **options))


def test_unreached_and_failed_seeds_are_counted(load):
    row = load([*seeds("a", 10, 30, 20, None), run("a", 4, **CRASH)]).summary.iloc[0]
    assert list(row[["seeds", "reached", "failed_runs", "time_to_target_median_s"]]) == [5, 3, 1, 30]
    assert row[["time_to_target_s", "final_accuracy", "staleness_mean", "wasted_time_share"]].isna().all()


def test_an_interval_of_times_does_not_go_below_zero(load):
    row = load(seeds("a", 10, 30)).summary.iloc[0]
    assert [row.time_to_target_low_s, row.time_to_target_high_s] == approx([0, 20 + 127.062], abs=1e-3)


def test_speedups_are_paired_by_seed_at_the_same_point(load):
    runs = [*seeds("a", 10, 80, point={"k": 1}), *seeds("a", 30, 30, point={"k": 2})]
    runs += [*reversed(seeds("b", 5, 10, point={"k": 1})), *seeds("b", 10, None, point={"k": 2})]
    summary = load(runs).summary
    assert list(summary.speedup) == approx([1, 1, 4, math.nan], nan_ok=True)
    assert list(summary.faster) == [0, 0, 2, 1]
    assert list(summary.paired) == [2] * 4


def test_a_crashed_baseline_is_not_beaten(load):
    assert list(load([run("a", 0, None), run("a", 1, **CRASH), *seeds("b", 5, 5)]).summary.faster) == [0, 1]


def test_the_baseline_is_the_argument_or_else_the_scenarios(tmp_path):
    write_folder(tmp_path, [run("fedavg", 0, 40), run("fedbuff", 0, 10)], baseline="fedbuff")
    assert list(load_results(tmp_path).summary.speedup) == approx([0.25, 1])
    assert list(load_results(tmp_path, baseline="fedavg").summary.speedup) == approx([1, 4])
    with pytest.raises(InputError, match="Did you mean 'fedavg'"):
        load_results(tmp_path, baseline="fedagv")


def test_what_a_threshold_wastes_and_whom_it_shuts_out(load):
    jobs = [
        job(0, 0, 1, staleness=0, device="nano", held_s=2),
        job(0, 3, 4, staleness=3, device="nano", outcome="dropped"),
        job(1, 0, 4, staleness=6, device="nano", outcome="dropped"),
        job(2, 0, 3, staleness=None, device="NA", outcome="failed", failure="interrupted"),
        job(3, 0, 5, staleness=None, outcome="failed", failure="went offline"),
        job(4, 1, 5, staleness=None, outcome="unfinished"),
    ]
    results = load([run(jobs=jobs)], kind="plan")
    for row in results.runs.iloc[0], results.summary.iloc[0]:
        assert [row[f"staleness_{name}"] for name in ("mean", "median", "p95", "max")] == [3, 3, 6, 6]
        assert [row.wasted_update_share, row.wasted_time_share] == [3 / 5, (1 + 4 + 3 + 2) / 20]
        assert [row.shut_out_clients, row.shut_out_devices] == [2, "NA"]
    assert results.runs.shut_out_client_numbers[0] == "1 2"
    assert list(results.shut_out.device) == ["nano", "NA"]


def test_identical_runs_need_the_same_family_and_the_same_jobs(load):
    other_jobs = [job(outcome="dropped")]
    runs = [run(point={"k": 1}, jobs=other_jobs), run(point={"k": 2}), run(point={"k": 3}), run("b", point={"k": 1})]
    results = load(runs, kind="plan")
    assert list(results.runs.identical_to) == ["", "", "plans/1", ""]
    assert list(results.summary.identical_to) == ["", "", "a, k=2", ""]


def test_settings_are_identical_only_if_every_seed_is(load):
    runs = [run(seed=seed, point={"k": k}, jobs=[job(end_s=1 + k * seed)]) for k in (1, 2) for seed in (0, 1)]
    assert list(load(runs).summary.identical_to) == ["", ""]


def test_swept_numbers_are_ordered_by_value_with_no_limit_last():
    assert in_order(["null", "16", "2", "1e-05", "2"]) == ["1e-05", "2", "16", "null"]
    assert in_order(["wait", "drop"]) == ["wait", "drop"]


def test_a_damaged_table_is_named(tmp_path):
    write_folder(tmp_path, [run()])
    (tmp_path / "runs/0/updates.csv").write_text("client\n1\n")
    with pytest.raises(InputError, match="runs/0 is damaged"):
        load_results(tmp_path)


def test_a_comparison_keeps_shared_labels_apart_and_pairs_across_folders(tmp_path):
    old = write_folder(tmp_path / "old", [run("a", 0, 40)])
    new = write_folder(tmp_path / "new", [run(name, 0, 10 * k, {"k": k}) for name in "ab" for k in (1, 2)])
    results = compare_results([old, new, old], tmp_path / "out", None, "a")
    assert list(results.summary.algorithm) == ["old: a", "new: a", "new: a", "b", "b"]
    assert list(results.summary.speedup) == approx([1, 4, 2, 4, 2])
    assert results.runs.path[0] == "../old/runs/0"


def test_times_to_different_targets_give_no_speedup(tmp_path):
    folders = [write_folder(tmp_path / name, [run(name)], target=target) for name, target in [("a", 0.7), ("b", 0.8)]]
    assert list(compare_results(folders, tmp_path, None, None).summary.paired) == [1, 0]
    assert list(compare_results(folders, tmp_path, 0.7, None).summary.paired) == [1, 1]


def test_a_run_that_ended_no_task_leaves_the_others_scores_numbers(tmp_path):
    write_folder(tmp_path, [run(seed=seed, tasks=2, clients=1) for seed in (0, 1)])
    path = tmp_path / "runs/0/tasks.csv"
    path.write_text(path.read_text().splitlines(keepends=True)[0])
    assert load_results(tmp_path).tasks.accuracy_known.dtype == float
