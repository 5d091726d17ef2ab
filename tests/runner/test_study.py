import json
import os
import shutil

import numpy as np
import pytest

import simfl
from simfl.reading.yaml import format_yaml
from simfl.runner.expand import expand
from simfl.runner.options import Options
from simfl.runner.progress import Progress
from simfl.runner.study import conduct
from simfl.scenario.document import Document
from tests.support import files_of, simfl_command, tiny


def test_a_study_writes_its_tables_and_figure(scenario, tmp_path):
    study = scenario(algorithms=["fedavg", "fedasync"], seeds=[0, 1], target=0.6)
    results = simfl.run(study, out=tmp_path, jobs=1)
    assert list(zip(results.runs.algorithm, results.runs.seed, strict=True)) == [
        (name, seed) for name in ("fedavg", "fedasync") for seed in (0, 1)
    ]
    first_crossings = results.curves.query("accuracy >= 0.6").groupby(["algorithm", "seed"], sort=False).time_s.min()
    assert list(results.runs.time_to_target_s.dropna()) == list(first_crossings)
    assert {"runs.csv", "summary.csv", "time_to_accuracy.png", "time_to_accuracy.pdf"} <= set(files_of(tmp_path))


def test_the_report_says_what_each_boards_times_rest_on(scenario, tmp_path):
    simfl.plan(scenario(fleet=[{"device": "jetson-tx2"}, {"device": "jetson-orin-nano"}]), out=tmp_path)
    expected = "device,evidence\njetson-tx2,fitted\njetson-orin-nano,data sheet only\n"
    assert (tmp_path / "devices.csv").read_text() == expected


def test_a_run_records_the_instruction_set_that_it_computed_with(scenario, tmp_path):
    (file := tmp_path / "study.yaml").write_text(format_yaml(scenario()))
    simfl_command("run", file, "-o", tmp_path / "out", env=os.environ | {"ATEN_CPU_CAPABILITY": "default"}, check=True)
    [host] = tmp_path.glob("out/runs/*/host.json")
    assert json.loads(host.read_text())["instruction_set"] == "DEFAULT"


def test_only_what_is_missing_is_done_and_nothing_is_overwritten(scenario, tmp_path):
    def stamps():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/*/*")}

    simfl.run(scenario(), out=tmp_path, jobs=1)
    before = stamps()
    simfl.run(scenario(seeds=[0, 1]), out=tmp_path, jobs=1)
    simfl.run(scenario(train={"lr": 0.01}), out=tmp_path, jobs=1)
    assert before.items() <= stamps().items()
    assert len(list(tmp_path.glob("runs/*"))) == 3


def test_a_changed_input_file_is_a_new_run_but_a_moved_one_is_not(scenario, table, tmp_path):
    def path_of(file):
        return simfl.plan(scenario(data={"path": file}), out=tmp_path / "out").runs.path[0]

    copy = shutil.copy(table, tmp_path / "copy.npz")
    assert path_of(copy) == path_of(table)
    arrays = dict(np.load(table))
    np.savez(copy, **arrays | {"y_train": 1 - arrays["y_train"]})
    assert path_of(copy) != path_of(table)


def test_a_failed_run_does_not_stop_the_others(scenario, tmp_path):
    with pytest.raises(simfl.RunError, match="1 of 2 runs failed"):
        simfl.run(scenario(sweep={"model": [tiny("raising"), tiny("linear")]}), out=tmp_path, jobs=1)
    assert len(list(tmp_path.glob("runs/*/model.safetensors"))) == 1


def test_a_plan_does_not_replace_results(scenario, tmp_path):
    simfl.run(scenario(), out=tmp_path, jobs=1)
    with pytest.raises(simfl.InputError, match="holds results"):
        simfl.plan(scenario(), out=tmp_path)


def test_someone_elses_tables_are_not_replaced(scenario, tmp_path):
    (tmp_path / "runs.csv").write_text("precious")
    with pytest.raises(simfl.InputError, match="not a simfl result folder"):
        simfl.run(scenario(), out=tmp_path)


def test_a_folder_of_a_later_format_is_refused(scenario, tmp_path):
    (tmp_path / "simfl.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(simfl.InputError, match="Upgrade simfl"):
        simfl.run(scenario(), out=tmp_path)


UNRULY_MODEL = """
import random, numpy, torch
torch.manual_seed(42)

class Net(torch.nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs) * random.uniform(0.5, 1)

def make(input_shape, num_classes):
    net = Net(4, num_classes)
    net.bias.data = torch.tensor(numpy.random.randn(num_classes), dtype=torch.float32)
    return net
"""


def test_a_model_file_that_uses_global_generators_repeats(simulate, workers, tmp_path):
    (tmp_path / "unruly.py").write_text(UNRULY_MODEL)
    model = f"{tmp_path / 'unruly.py'}:make"
    assert simulate(model=model).files == simulate(model=model, pool=workers).files


def test_a_model_file_edited_during_a_study_does_not_reach_it(scenario, tmp_path):
    file = tmp_path / "edited.py"
    file.write_text("import torch\nmake = lambda shape, classes: torch.nn.Linear(4, classes)")

    class Editor(Progress):
        def begin(self, *_):
            file.write_text("raise SystemExit")

    document = Document.of(scenario(model=f"{file}:make", seeds=[0, 1]))
    assert set(conduct("run", document, tmp_path / "out", Options(1), Editor()).updates.bytes_down) == {40}


def test_a_run_that_lost_its_curve_is_done_again(scenario, tmp_path):
    before = simfl.run(scenario(), out=tmp_path, jobs=1).curves
    next(tmp_path.glob("runs/*/curve.csv")).unlink()
    assert simfl.run(scenario(), out=tmp_path, jobs=1).curves.equals(before)


def test_a_module_beside_the_model_file_is_part_of_the_key(scenario, tmp_path):
    (tmp_path / "net.py").write_text("from widths import WIDTH")

    def key(width):
        (tmp_path / "widths.py").write_text(f"WIDTH = {width}")
        return expand(Document.of(scenario(model=f"{tmp_path}/net.py:make")))[0].identity

    assert key(4) == key(4) != key(400)
