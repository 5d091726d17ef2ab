"""`centralized`, and the changes that a preset may make to its own scenario."""

import numpy as np
import pytest
import torch
from pytest import approx
from torch.nn.functional import cross_entropy

import simfl
from simfl.algorithms import FedAvg, Preset
from simfl.console.scenarios import export_partition
from simfl.reading.yaml import format_yaml
from simfl.runner.api import open_with_objects
from simfl.runner.expand import expand
from simfl.scenario.document import Document
from simfl.scenario.opening import open_scenario
from tests.algorithms.test_round_rules import normed
from tests.support import HERE, RunFolder, clients, files_of

FLEET = [
    *clients(0.01, count=2, link={"up": "40 B/s", "latency": "1 s"}, overhead="3 s", slowdown=2),
    *clients(0.5, count=4, availability={"mean_on": "1 h", "mean_off": "1 s"}),
]


def test_it_equals_a_plain_loop_whatever_the_partition(simulate, sites):
    settings = {"data": {"path": str(sites)}, "model": normed, "algorithms": ["centralized"], "stop": {"versions": 3}}
    settings["train"] = {"batch_size": 120, "epochs": 2, "lr": 0.1}
    data, model = {name: torch.from_numpy(array) for name, array in np.load(sites).items()}, normed()
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(6):
        optimiser.zero_grad()
        cross_entropy(model(data["x_train"]), data["y_train"]).backward()
        optimiser.step()
    run = simulate(partition="natural", **settings)
    torch.testing.assert_close(run.model, dict(model.state_dict()))
    assert simulate(partition="dirichlet", **settings).files == run.files


def test_it_sees_fedavgs_samples_on_one_boards_clock(scenario, tmp_path):
    study = scenario(
        algorithms=["centralized", "fedavg"],
        fleet=FLEET,
        server={"concurrency": 2, "max_staleness": 0, "ingress": "80 B/s"},
        train={"batch_size": 10, "epochs": 2, "lr": 0.1, "lr_decay": {"factor": 0.5, "per": "upload"}},
        stop={"uploads": 8},
        evaluate={"uploads": 4},
    )
    results = simfl.run(study, out=tmp_path / "first", jobs=1)
    central, federated = (RunFolder(results.folder / path) for path in results.runs.path)
    assert list(central.arrived.samples) == list(federated.arrived.groupby("start_version").samples.sum()) == [80] * 4
    assert list(central.arrived.end_s) == approx([0.8, 1.6, 2.4, 3.2])
    assert list(central.curve.version) == list(federated.curve.version) == [0, 2, 4]
    assert central.outcome["bytes_up"] == central.outcome["bytes_down"] == 0
    assert Document.read(central.path / "scenario.yaml").content["train"]["lr_decay"]["factor"] == 0.25
    assert (results.folder / "label_split.csv").read_text().splitlines()[-1].startswith("5,")  # The fleet's split.
    again = simfl.run(central.path / "scenario.yaml", out=tmp_path / "again", jobs=1)
    assert files_of(again.folder / results.runs.path[0]) == central.files


def test_jobs_of_whole_batches_add_up_to_the_share(simulate):
    settings = {"fleet": FLEET, "server": {"concurrency": 2}, "train": {"batch_size": 32}, "stop": {"versions": 20}}
    samples = simulate(plan=True, algorithms=["centralized"], **settings).arrived.samples
    assert set(samples) == {32, 64}
    assert (samples.cumsum() - 40 * np.arange(1, 21)).abs().max() <= 16


@pytest.mark.parametrize(("steps", "samples"), [(5, [150, 150]), ({0: 5, 1: 1}, [150, 30])])
def test_a_length_in_steps_is_that_of_the_whole_round(simulate, steps, samples):
    run = simulate(plan=True, algorithms=[{"name": "centralized", "steps": steps}], stop={"versions": 2})
    assert list(run.arrived.samples) == samples


def test_its_device_may_be_a_profile_beside_the_scenario(scenario, tmp_path):
    (tmp_path / "board.yaml").write_text((HERE / "release/data/profile/board.yaml").read_text())
    (tmp_path / "s.yaml").write_text(
        format_yaml(scenario(algorithms=[{"name": "centralized", "device": "board.yaml"}]))
    )
    [run] = expand(open_scenario(tmp_path / "s.yaml", {}))
    assert list(run.profiles) == [str(tmp_path / "board.yaml")]
    assert expand(Document.of(run.scenario.model_dump(mode="json")))[0].identity == run.identity


def test_a_sweep_of_the_links_runs_it_once(scenario):
    sweep = {"fleet.0.link.up": ["1 MB/s", "2 MB/s"], "server.max_staleness": [1, None]}
    runs = expand(Document.of(scenario(algorithms=["centralized"], sweep=sweep)))
    assert (len({run.identity.folder for run in runs}), len({run.identity.work for run in runs})) == (4, 1)


def test_the_exported_split_is_the_fleets(scenario, tmp_path):
    export_partition(Document.of(scenario(algorithms=["centralized", "fedavg"])), None, tmp_path / "split.csv", False)
    assert set(np.loadtxt(tmp_path / "split.csv", delimiter=",", skiprows=1)[:, 1]) == {0, 1, 2}
    with pytest.raises(simfl.InputError, match="none of these runs on the scenario's own fleet"):
        export_partition(Document.of(scenario(algorithms=["centralized"])), None, tmp_path / "other.csv", False)


@pytest.mark.parametrize(
    ("settings", "changes", "reason"),
    [
        ({"selection": "uniform"}, {}, "nothing to select"),
        ({"upload": "int8"}, {}, "nothing to encode"),
        ({"deadline": "1 s"}, {}, "this closes a round"),
        ({"server": {"concurrency": 2}}, {}, "server.concurrency: centralized sets this itself"),
        ({"device": "raspberry-pi-44"}, {}, r"\(centralized\).*Did you mean 'raspberry-pi-4'"),
        ({}, {"tasks": {"count": 1, "private_classes": 0, "shared_classes": 2}}, "its own stream of tasks"),
    ],
)
def test_what_means_nothing_for_it_is_refused(scenario, settings, changes, reason):
    with pytest.raises(simfl.InputError, match=reason):
        expand(Document.of(scenario(algorithms=[{"name": "centralized"} | settings], **changes)))


def test_a_users_preset_changes_its_own_runs_alone(scenario, tmp_path):
    def everyone(scenario):
        return {"server.concurrency": sum(group["count"] for group in scenario["fleet"]), "train.lr": 0.5}

    study = scenario(algorithms=[Preset(FedAvg, scenario_changes=everyone), "fedbuff"], server={"concurrency": 1})
    runs = expand(open_with_objects(study, {}, tmp_path))
    assert [(run.scenario.concurrency, run.scenario.train.lr) for run in runs] == [(3, 0.5), (1, 0.05)]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda scenario: {"train.lr": 2 * scenario["train"]["lr"]}, "would change its own result again"),
        (lambda scenario: None, "must return a dict"),
        (lambda scenario: {"seeds": [1]}, "cannot set seeds"),
        (lambda scenario: {"algorithms.0.label": "x"}, "cannot set algorithms.0.label"),
        (lambda scenario: {"train.rl": 1}, r"\(FedAvg\): train.rl: unknown key"),
    ],
)
def test_faulty_changes_are_refused(scenario, tmp_path, function, reason):
    with pytest.raises(simfl.InputError, match=reason):
        expand(open_with_objects(scenario(algorithms=[Preset(FedAvg, scenario_changes=function)]), {}, tmp_path))
