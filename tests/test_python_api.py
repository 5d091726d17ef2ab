"""The modules `simfl` and `simfl.clock`, and their reference."""

import inspect
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import simfl
from simfl import clock
from tests.release.support import DATA
from tests.support import HERE

PAGE = (HERE.parent / "docs/python.md").read_text()
SECTIONS = dict(re.findall(r"^### `([\w.]+)`\n(.*?)(?=^##|\Z)", PAGE, re.DOTALL | re.MULTILINE))
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in map(import_module, ["simfl", "simfl.clock"])
    for name in module.__all__
}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def released(tmp_path):
    return Path(shutil.copytree(DATA / "finished/results", tmp_path / "results"))


@pytest.fixture(scope="module")
def timings(tmp_path_factory):
    path = tmp_path_factory.mktemp("timings") / "times.csv"
    rows = ["fast/1,lenet5,1x28x28,10,32,0.1,", "slow,lenet5,1x28x28,10,32,0.2,", "old,mlp,20,2,8,0.01,torch-1"]
    path.write_text("\n".join(["device,model,input,classes,batch,seconds,software", *rows]))
    return clock.read_timings(path)


def data_sheets(folder, *boards):
    for number, board in enumerate(boards):
        (folder / f"sheet{number}.yaml").write_text(f"name: {board}")
    return [folder / f"sheet{number}.yaml" for number in range(len(boards))]


def test_the_reference_lists_each_public_name_with_its_signature():
    assert sorted(SECTIONS) == sorted(PUBLIC)
    for name, value in PUBLIC.items():
        if inspect.isfunction(value) or value is clock.JointFit:
            bare = [each.replace(annotation=each.empty) for each in inspect.signature(value).parameters.values()]
            assert f"\n{value.__name__}{inspect.Signature(bare)}\n" in SECTIONS[name]


def test_the_examples_run_and_give_objects_with_the_listed_members(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), names)
    objects = {
        "simfl.Results": names["again"],
        "simfl.Evaluation": names["evaluations"][0],
        "simfl.load_data": names["data"],
        "simfl.clock.Timing": names["lenet"],
        "simfl.clock.Prediction": names["on_pi4"],
        "simfl.clock.JointFit": clock.JointFit,
    }
    for name, value in objects.items():
        members = re.findall(r"`(\w+)", " ".join(re.findall(r"^\| (`.*?) \|", SECTIONS[name], re.MULTILINE)))
        assert members and [each for each in members if not hasattr(value, each)] == []
    pd.testing.assert_frame_equal(simfl.load("results/small").runs, names["results"].runs)
    assert simfl.load("results/scenario-plan").is_plan


def test_load_reads_a_released_folder_without_torch_and_writes_nothing(released):
    program = f"""
import sys, simfl
assert not {{"numpy", "pandas", "pydantic", "torch"}} & set(sys.modules)
results = simfl.load({str(released)!r})
assert isinstance(results, simfl.Results) and len(results.curves) and len(results.updates)
assert "torch" not in sys.modules
print(results.runs["time_to_target_s"].to_json(double_precision=15))
"""
    before = contents(released)
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert contents(released) == before
    assert printed.strip() == pd.read_csv(released / "runs.csv")["time_to_target_s"].to_json(double_precision=15)


def test_load_takes_another_target_and_baseline(released):
    results = simfl.load(released, target=0.68, baseline="K=2")
    for run in results.runs.itertuples():
        reached = pd.read_csv(released / run.path / "curve.csv").query("accuracy >= 0.68")
        assert run.time_to_target_s == pytest.approx(reached["time_s"].min(), nan_ok=True)
    assert results.runs["time_to_target_s"].notna().any()
    assert set(results.summary["baseline"]) == {"K=2"}


def test_loaded_results_outlast_a_change_of_the_working_directory(released, monkeypatch):
    monkeypatch.chdir(released.parent)
    results = simfl.load("results")
    monkeypatch.chdir(released)
    assert len(results.curves) == sum(len(pd.read_csv(path)) for path in released.glob("runs/*/curve.csv"))


def test_load_warns_of_unfinished_runs():
    with pytest.warns(UserWarning, match="1 of 2 runs"):
        assert sorted(simfl.load(DATA / "unfinished/results").runs["status"]) == ["done", "unfinished"]


@pytest.mark.parametrize(
    ("inside", "options", "message"),
    [
        ("nowhere", {}, "not a simfl result folder"),
        ("runs.csv", {}, "not a simfl result folder"),
        (".", {"baseline": "fedavgg"}, "Did you mean 'fedavg'"),
        *((".", {"target": target}, "accuracy (it )?is a fraction") for target in (0, 75, float("nan"), "0.7")),
    ],
)
def test_load_refuses_wrong_input(released, inside, options, message):
    with pytest.raises(simfl.InputError, match=message):
        simfl.load(released / inside, **options)


def test_load_leaves_a_damaged_index_as_it_is(released):
    (released / "simfl.json").write_text("{")
    before = contents(released)
    with pytest.raises(simfl.InputError, match="simfl report"):
        simfl.load(released)
    assert contents(released) == before


def test_load_data_takes_what_a_scenario_would(table):
    for given in (table, str(table), {"path": table}):
        np.testing.assert_array_equal(simfl.load_data(given).x_train, np.load(table)["x_train"])
    with pytest.raises(simfl.InputError, match="Did you mean 'test_share'"):
        simfl.load_data({"path": table, "test_shar": 0.5})


def test_build_model_builds_for_text_and_refuses_an_unknown_name():
    model = simfl.build_model("textcnn", [12], 3, vocabulary=77)
    assert len(next(model.parameters())) == 77
    with pytest.raises(simfl.InputError, match="Did you mean 'lenet5'"):
        simfl.build_model("lenet6", (1, 28, 28), 10)


def test_build_model_with_a_seed_gives_what_a_run_starts_from(simulate):
    frozen = {"name": "fedavg", "freezing": {"name": "prefix", "layers": 1}}
    run = simulate(data="fashion-mnist-small", model="lenet5", algorithms=[frozen], seeds=[3], stop={"versions": 1})
    for seed in (3, 4):
        name, first_layer = next(simfl.build_model("lenet5", (1, 28, 28), 10, seed=seed).named_parameters())
        assert first_layer.allclose(run.model[name], atol=1e-6) == (seed == 3)


def test_a_joint_fit_saves_profiles_that_predict_their_timings(timings, tmp_path):
    own = {board: timings[board] for board in ("fast/1", "slow")}
    fit = clock.JointFit(own, data_sheets(tmp_path, *own))
    paths = fit.save(tmp_path / "new")
    assert [path.name for path in paths.values()] == ["fast-1.yaml", "slow.yaml"]
    for board, [timing] in own.items():
        step_s, low_s, high_s = clock.predict(timing, paths[board])
        assert low_s < timing.seconds < high_s
        assert step_s == pytest.approx(fit.seconds_at_its_source(board, timing), rel=0.01)
    assert set(fit.spreads.values()) == {0}  # One laboratory cannot stray from itself.


@pytest.mark.parametrize(
    ("timed", "boards", "message"),
    [
        ("slow", [], "one data sheet for each board"),
        ("slow", ["slow", "slow"], "one data sheet for each board"),
        ("slow", ["other"], "unknown board 'slow'"),
        ("old", ["old"], "must name its usual 'software'"),
        ("slow", ["slow", "a/b", "a b"], "the same file"),
    ],
)
def test_a_joint_fit_refuses_data_sheets_that_do_not_match(timings, tmp_path, timed, boards, message):
    with pytest.raises(simfl.InputError, match=message):
        clock.JointFit({timed: timings[timed]}, data_sheets(tmp_path, *boards)).save(tmp_path)


def test_a_timing_refuses_an_unknown_software(timings):
    with pytest.raises(simfl.InputError, match="Did you mean 'torch-2'"):
        replace(timings["slow"][0], software="torch2")
