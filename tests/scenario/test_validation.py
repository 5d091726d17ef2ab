import re

import pytest

import simfl
from simfl.reading.yaml import format_yaml
from simfl.runner.expand import expand
from simfl.scenario.document import Document
from simfl.scenario.opening import open_scenario, shipped_scenarios

GOOD = """\
data: {name: fashion-mnist-small}
model: lenet5
train: {lr: 1e-3}
fleet:
  - count: 4
    device: raspberry-pi-4
    link: {up: 2 Mbit/s}
server: {concurrency: 2}
algorithms:
  - fedavg
  - {name: fedasync, alpha: 0.5}
stop: {time: 10 s}
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "s.yaml").write_text(GOOD)
    return tmp_path / "s.yaml"


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("train:", "trian:", 3, "Did you mean 'train'"),
        ("{up:", "{upp:", 7, "Did you mean 'up'"),
        ("pi-4", "pi4", 6, "Did you mean 'raspberry-pi-4'"),
        ("- fedavg", "- fedavh", 10, "Did you mean 'fedavg'"),
        ("alpha", "alhpa", 11, "Did you mean 'alpha'"),
        ("alpha: 0.5", "alpha: 1.5", 11, "less than or equal to 1"),
        ("alpha: 0.5", "objective: proximol", 11, "Did you mean 'proximal'"),
        ("alpha: 0.5", "label: fedavg", 11, "duplicate label"),
        ("lenet5", "lenet6", 2, "Did you mean 'lenet5'"),
        ("lenet5", "missing.py:make", 2, "there is no file"),
        ("-small", "-smal", 1, "Did you mean 'fashion-mnist-small'"),
        ("10 s", "10", 12, "needs a unit"),
        ("2 Mbit/s", "-2 Mbit/s", 7, "greater than 0"),
        ("1e-3", "0,001", 3, "a comma ends the value"),
        ("train: {lr: 1e-3}", "train: {lr: 1e-3, LR: 1}", 3, "duplicate key 'lr'"),
        ("    device", "\tdevice", 6, "indent with spaces"),
        ("concurrency: 2", "concurrency: 100%", 8, "valid integer"),
        ("count: 4", "count: 4.000", 5, "Write 4 or 4000"),
        ("- fedavg", "- {name: fedfreeze, freezing: none}", 10, "its freezer already"),
        ("2 Mbit/s", "2 mb/s", 7, "bits or bytes"),
        ("1e-3", ".nan", 3, "finite"),
        ("count: 4", "count: true", 5, "valid integer"),
        ("count: 4", "count: 9000", 4, "the data has 8000"),
        ("concurrency: 2", "concurrency: 5", 8, "more than the fleet's 4"),
        ("concurrency: 2", "on_stale: dorp", 8, "'drop'"),
        ("time: 10 s", "at_target: true", 12, "give a time, versions or uploads"),
        ("raspberry-pi-4", "{seconds_per_sample: 1e-15}", 5, "no time"),
        ("model: lenet5", "model: lenet5\nmodel: lenet5", 3, "duplicate key"),
        ("{lr: 1e-3}", "{lr: 1e-3", 4, "from line 3"),
        ("stop:", "sweep: {server.max_stalenes: [1]}\nstop:", 12, "Did you mean 'max_staleness'"),
    ],
)
def test_a_fault_is_named_with_its_line_before_any_work(file, tmp_path, old, new, line, message):
    file.write_text(GOOD.replace(old, new))
    with pytest.raises(simfl.InputError, match=rf"s\.yaml, line {line}\b.*{re.escape(message)}"):
        simfl.run(file, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_overrides_reach_into_lists(file):
    overrides = {"algorithms.fedavg.lr": 0.5, "algorithms.fedasync.alpha": 0.1, "fleet.0.link.down": "1 MB/s"}
    fedavg, fedasync = expand(open_scenario(file, overrides))
    assert (fedavg.scenario.train.lr, fedasync.scenario.train.lr) == (0.5, 0.001)
    assert fedasync.algorithm.rule.alpha == 0.1
    assert fedavg.scenario.model_dump()["fleet"][0]["link"]["down"] is not None


def test_a_faulty_override_is_blamed_and_not_the_file(file):
    with pytest.raises(simfl.InputError, match=r"^--set train\.rl: .*Choose from"):
        expand(open_scenario(file, {"train.rl": 1}))


@pytest.mark.parametrize("name", shipped_scenarios())
def test_a_written_out_scenario_is_the_same_run(name, tmp_path, vit):
    model = {"model.name": f"hf:{vit}"} if name == "continual" else {}
    for run in expand(open_scenario(name, {"sweep": {}, "seeds": [0]} | model)):
        (tmp_path / "scenario.yaml").write_text(format_yaml(run.scenario.model_dump(mode="json")))
        [again] = expand(Document.read(tmp_path / "scenario.yaml"))
        assert again.identity == run.identity


def test_spelling_does_not_change_a_run_but_a_setting_does(file):
    def key(**overrides):
        return expand(open_scenario(file, overrides))[0].identity

    assert key() == key(stop={"time": "10000ms"}, partition="iid") != key(stop={"time": "11 s"})
