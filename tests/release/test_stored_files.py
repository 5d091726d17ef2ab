"""What release 0.1.0 wrote opens whole. data/README.md says how it was written."""

import json
import runpy
import shutil

import pandas as pd
import pytest
import torch
from ruamel.yaml import YAML
from safetensors.torch import load_file

import simfl
from tests.release.support import DATA, approximately, missing, output_of

STUDY = DATA / "finished"
PROFILE = DATA / "profile/board.yaml"
DATA_SHEET = {
    "name": "own-board",
    "processor": "cpu",
    "peak_gflop_per_s": 100,
    "memory_gb_per_s": 10,
    "operator_overhead": "25 us",
    "memory": "2 GB",
    "runtime_memory": "400 MB",
    "idle_power": "2 W",
    "load_power": "8 W",
    "sibling": "raspberry-pi-5",
    "sources": {"memory": "made up"},
}
TERMS = """
    matmul_flops matmul_bytes winograd_flops pointwise_flops conv_flops conv_bytes unfolded_bytes grouped_flops
    grouped_bytes conv_loops batch_norm_bytes pooling_bytes other_bytes operators input_bytes"""
COST_KEYS = "device evidence step_s flops memory_bytes tensor_bytes fits energy_j layers"
LAYER_KEYS = "flops forward_s backward_s"


def assert_has_released_columns(path, released_path):
    released = pd.read_csv(released_path)
    pd.testing.assert_frame_equal(pd.read_csv(path)[released.columns], released, check_dtype=False, rtol=1e-9, atol=0)


def test_a_report_gives_the_released_tables_and_leaves_the_runs_alone(tmp_path):
    folder = shutil.copytree(STUDY / "results", tmp_path / "results")
    tables = [path.name for path in folder.glob("*.csv")]
    for name in tables:
        (folder / name).unlink()
    output_of("report", folder)
    assert not missing("runs.csv summary.csv shut_out.csv devices.csv", tables)
    for name in tables:
        assert_has_released_columns(folder / name, STUDY / "results" / name)
    for path in (STUDY / "results").glob("runs/*/*"):
        assert (folder / path.relative_to(STUDY / "results")).read_bytes() == path.read_bytes()


def test_a_comparison_gives_the_released_tables(tmp_path):
    folders = [shutil.copytree(STUDY / "results", tmp_path / name) for name in ("results", "again")]
    output_of("report", *folders, "-o", tmp_path / "comparison", "--target", 0.68, "--baseline", "K=2")
    for name in ("runs.csv", "summary.csv"):
        assert_has_released_columns(tmp_path / "comparison" / name, STUDY / "comparison" / name)


def test_the_models_load_into_their_network():
    paths = list(STUDY.glob("results/runs/*/model.safetensors"))
    assert len(paths) == 8
    network = runpy.run_path(STUDY / "network.py")["make"]((4,), 3)
    for path in paths:
        network.load_state_dict(load_file(path))
        assert network(torch.ones(1, 4)).isfinite().all()


def test_a_runs_own_scenario_runs_with_the_pretrained_meta_model(tmp_path):
    """That scenario.yaml has every default written out, so it holds many spellings that nobody types."""
    written = min(STUDY.glob("results/runs/fedbuff-*/scenario.yaml")).read_text()
    (tmp_path / "study.yaml").write_text(written.replace("/tmp/study", str(STUDY)))
    stored = DATA / "meta_model.safetensors"
    algorithm = {"name": "fedasmu", "meta_model_file": str(stored), "meta_lr": 0}
    results = simfl.run(tmp_path / "study.yaml", tmp_path / "out", jobs=1, overrides={"algorithms": [algorithm]})
    assert list(results.runs["status"]) == ["done"]
    [saved] = tmp_path.glob("out/runs/*/meta_model.safetensors")
    torch.testing.assert_close(load_file(saved), load_file(stored), rtol=0, atol=0)


@pytest.mark.parametrize("model", ["lenet5", "resnet8", "mobilenet-small"])
def test_the_profile_prices_a_step_as_the_release_did(model):
    step = ["--input", "3x32x32", "--classes", 10, "--batch", 16, "--momentum", 0.9]
    cost = json.loads(output_of("cost", model, "--device", PROFILE, *step, "--json"))
    released = json.loads(PROFILE.with_name(f"{model}.json").read_text())
    assert not missing(COST_KEYS, cost)
    for name, layer in released.pop("layers").items():
        assert {key: cost["layers"][name][key] for key in LAYER_KEYS.split()} == approximately(layer, rel=1e-9)
    assert {key: cost[key] for key in released} == approximately(released, rel=1e-9)


def test_fit_reads_every_column_and_writes_every_key_of_a_profile(tmp_path):
    YAML().dump(DATA_SHEET, tmp_path / "sheet.yaml")
    (tmp_path / "timings.csv").write_text(
        "device,model,input,batch,seconds,classes,momentum,family,head_only_seconds\n"
        "own-board,lenet5,1x28x28,16,0.02,10,0.9,lenet,0.01\n"
    )
    printed = output_of("fit", tmp_path / "timings.csv", "--device", tmp_path / "sheet.yaml", "-o", tmp_path / "b.yaml")
    assert "2 timings" in printed
    profile = YAML().load(tmp_path / "b.yaml")
    assert not missing(" ".join([*DATA_SHEET, "evidence", "seconds_per"]), profile)
    assert not missing(TERMS, profile["seconds_per"])
