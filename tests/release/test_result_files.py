"""The result files and columns of release 0.1.0, in folders written today. More may be added; none may go."""

import json

import pandas as pd
import pytest
from torch import nn

import simfl
from simfl.algorithms import ServerRule
from tests.release.support import DATA, missing

FILES = """
    runs.csv summary.csv summary.md summary.tex report.html trace.json devices.csv shut_out.csv simfl.json
    report.json"""
FIGURES = """
    time_to_target time_to_accuracy accuracy_by_bytes accuracy_by_energy staleness_by_device timeline time_split
    frozen_layers requests label_split"""
TASK_FIGURES = "accuracy_matrix forgetting"
RUN_FILES = "scenario.yaml labels.csv inputs.json curve.csv updates.csv model.safetensors run.json host.json"

OF_A_RUN_AND_ITS_SETTING = """
    algorithm target time_to_target_s sustained_time_to_target_s final_accuracy end_s versions uploads applied dropped
    failed unfinished bytes_down bytes_up energy_j approximate staleness_mean staleness_median staleness_p95
    staleness_max wasted_update_share wasted_time_share held_s shut_out_clients shut_out_devices identical_to"""
RUNS = f"{OF_A_RUN_AND_ITS_SETTING} seed status cause path shut_out_client_numbers"
SUMMARY = f"""{OF_A_RUN_AND_ITS_SETTING}
    seeds reached sustained failed_runs stalled_runs unfinished_runs time_to_target_low_s time_to_target_high_s
    sustained_time_to_target_low_s sustained_time_to_target_high_s final_accuracy_low final_accuracy_high
    time_to_target_median_s sustained_time_to_target_median_s baseline speedup speedup_low speedup_high faster paired"""
UPDATES = """
    client device start_s downloaded_s trained_s arrival_s applied_s start_version staleness outcome weight samples
    bytes_down bytes_up energy_j end_s compute_s failure held_s interrupted"""
UPDATES_OF = {
    "fedasmu": "request_slot request_s merged_version beta reward last_slot slowness data_size",
    "fedfreeze": "steps frozen_after",
}
CURVE = "time_s version accuracy loss uploads"
SHUT_OUT = "algorithm seed client device"
TASKS = "time_s version client after_task task classes accuracy_known accuracy_unknown"
TASK_MEASURES = "final_mean_known final_mean_unknown forgetting_known forgetting_unknown"
SWEPT = "server.max_staleness"
BOARDS = [{"count": 2, "device": "raspberry-pi-4", "link": "wifi"}, {"device": "jetson-nano", "link": "wifi"}]


class Broken(ServerRule):
    def aggregate(self, server, updates):
        raise ValueError("this rule is broken")


def columns_of(path):
    return pd.read_csv(path).columns


def files_in(folder):
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*")]


def in_each_format(figures):
    return " ".join(f"{name}.{suffix}" for name in figures.split() for suffix in ("png", "pdf", "csv"))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The results of a study with a sweep, and their folder."""
    folder = tmp_path_factory.mktemp("study")
    scenario = {
        "data": {"path": str(DATA / "finished/table.csv")},
        "model": nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 3)),
        "train": {"batch_size": 10, "epochs": 2},
        "fleet": BOARDS,
        "algorithms": list(UPDATES_OF),
        "sweep": {SWEPT: [8, None]},
        "target": 0.5,
        "stop": {"uploads": 9},
    }
    return simfl.run(scenario, folder, jobs=1), folder


@pytest.fixture(scope="module")
def stream(pictures, vit, tmp_path_factory):
    """The results of a task stream on a pretrained model, and their folder."""
    folder = tmp_path_factory.mktemp("stream")
    scenario = {
        "data": {"path": str(pictures)},
        "model": f"hf:{vit}",
        "tasks": {"count": 2, "private_classes": 2, "shared_classes": 2, "rounds": 1},
        "fleet": BOARDS[:1],
        "algorithms": [{"name": "fedavg", "freezing": "lora"}, {"name": "fed-lscl", "encoders": ["lenet5"]}],
        "stop": {"uploads": 99},
    }
    return simfl.run(scenario, folder, jobs=1), folder


def test_files_of_a_study(study):
    _, folder = study
    assert not missing(f"{FILES} {in_each_format(FIGURES)}", files_in(folder))
    assert not missing("format_version runs", json.loads((folder / "simfl.json").read_text()))
    assert not missing(f"{RUNS} {SWEPT}", columns_of(folder / "runs.csv"))
    assert not missing(f"{SUMMARY} {SWEPT}", columns_of(folder / "summary.csv"))
    assert not missing(f"{SHUT_OUT} {SWEPT}", columns_of(folder / "shut_out.csv"))
    assert not missing("device evidence", columns_of(folder / "devices.csv"))


@pytest.mark.parametrize("algorithm", UPDATES_OF)
def test_files_of_a_run(study, algorithm):
    results, folder = study
    run = folder / results.runs.query("algorithm == @algorithm")["path"].iloc[0]
    assert not missing(RUN_FILES, files_in(run))
    assert not missing(f"{UPDATES} {UPDATES_OF[algorithm]}", columns_of(run / "updates.csv"))
    assert not missing(CURVE, columns_of(run / "curve.csv"))
    assert not missing("client label samples", columns_of(run / "labels.csv"))
    assert not missing("classes columns mean deviation", json.loads((run / "inputs.json").read_text()))
    assert json.loads((run / "run.json").read_text())["status"] == "done"


def test_members_of_results(study):
    results, _ = study
    assert isinstance(results, simfl.Results)
    released = {"runs": RUNS, "summary": SUMMARY, "shut_out": SHUT_OUT, "curves": CURVE, "updates": UPDATES}
    for member, columns in released.items():
        assert not missing(f"algorithm {SWEPT} {columns}", getattr(results, member).columns), member
    assert set(results.runs[SWEPT]) == set(results.summary[SWEPT]) == {"8", "null"}
    assert results.tasks.empty


def test_files_of_a_task_stream(stream):
    results, folder = stream
    with_lora, personal = (folder / path for path in results.runs["path"])
    assert not missing(in_each_format(TASK_FIGURES), files_in(folder))
    assert not missing(TASK_MEASURES, columns_of(folder / "runs.csv"))
    assert not missing(TASK_MEASURES, columns_of(folder / "summary.csv"))
    assert not missing(TASKS, columns_of(with_lora / "tasks.csv"))
    assert not missing(f"algorithm seed {TASKS}", results.tasks.columns)
    assert not missing("adapter/adapter_config.json adapter/adapter_model.safetensors", files_in(with_lora))
    assert not missing("models/0.safetensors models/1.safetensors", files_in(personal))
    assert not missing("accuracy_before_sharing accuracy_after_sharing", columns_of(personal / "updates.csv"))


def test_a_plan_goes_into_its_default_folder(scenario, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.yaml").write_text(json.dumps(scenario()))
    results = simfl.plan("study.yaml", overrides={"stop.uploads": 3})
    assert list(results.runs["uploads"]) == [3]
    assert not missing(UPDATES, columns_of(tmp_path / "results/study-plan" / results.runs["path"][0] / "updates.csv"))


def test_a_failed_run_raises_run_error_and_leaves_its_traceback(scenario, tmp_path):
    with pytest.raises(simfl.RunError):
        simfl.run(scenario(algorithms=[Broken]), tmp_path, jobs=1)
    [run] = pd.read_csv(tmp_path / "runs.csv").itertuples()
    assert run.status == "failed"
    assert "this rule is broken" in (tmp_path / run.path / "error.txt").read_text()
