import math

import numpy as np
import pandas as pd
import pytest
import torch

import simfl
from simfl.data.client_data import make_streams
from simfl.data.sources import load_dataset
from simfl.results.records import continual_measures
from simfl.scenario.data import Data
from simfl.scenario.partition import Tasks
from tests.support import clients, tiny

TASKS = {"count": 2, "private_classes": 2, "shared_classes": 2, "rounds": 3}
HEADS = {"name": "local", "objective": "task-heads"}


@pytest.fixture(scope="module")
def streams(pictures):
    return {"data": {"path": str(pictures)}, "tasks": TASKS, "stop": {"uploads": 99}}


def test_private_classes_have_one_holder_and_shared_ones_are_divided(pictures):
    dataset = load_dataset(Data(path=pictures))
    tasks = [task for own in make_streams(dataset, 3, Tasks(**TASKS), seed=0) for task in own]
    assert sorted(np.bincount([label for task in tasks for label in task.classes])) == [1] * 6 + [3] * 2
    assert sorted(np.concatenate([task.shard for task in tasks])) == list(range(96))
    assert all({*dataset.y_train[task.shard]} == {*dataset.y_test[task.test]} == {*task.classes} for task in tasks)


@pytest.mark.parametrize("name", ["fedavg", "fedasync", "fedbuff", "fedasmu", "port", "fedsa", "local"])
def test_each_client_does_its_rounds_under_any_rule(simulate, streams, name):
    run = simulate(algorithms=[name], **streams)
    assert run.outcome["cause"] == "tasks"
    assert run.arrived["client"].value_counts().to_dict() == {0: 6, 1: 6, 2: 6}
    cells = run.tasks.groupby(["after_task", "task"]).size().to_dict()
    assert cells == {(1, 1): 3, (2, 1): 3, (2, 2): 3}


def test_under_a_buffer_a_task_is_scored_before_the_next_begins(simulate, streams):
    run = simulate(algorithms=["fedbuff"], **streams)
    fourth_start_s = run.updates.groupby("client").nth(3).set_index("client")["start_s"]
    assert run.tasks.query("after_task == 1").set_index("client")["time_s"].le(fourth_start_s).all()


def test_shares_of_the_data_are_those_of_one_task(simulate, streams):
    equal = streams | {"tasks": TASKS | {"samples_per_class": 4}}
    assert list(simulate(plan=True, algorithms=["aso-fed"], **equal).updates["weight"]) == pytest.approx([1 / 3] * 18)


def test_training_alone_is_never_stale(simulate, streams):
    assert simulate(plan=True, algorithms=["local"], server={"max_staleness": 0}, **streams).outcome["applied"] == 18


def test_the_matrix_is_that_of_the_final_model(simulate, streams, pictures):
    run, dataset = simulate(algorithms=["fedavg"], **streams), load_dataset(Data(path=pictures))
    mean, deviation = dataset.channel_moments
    scores = ((dataset.x_test - mean) / deviation).reshape(32, -1) @ run.model["1.weight"].numpy().T
    scores += run.model["1.bias"].numpy()
    last = run.tasks[run.tasks["after_task"] == 2]
    for _, rows in last.groupby("client"):
        tasks = [np.array(classes.split(), int) for classes in rows["classes"]]
        for own, row in zip(tasks, rows.to_dict("records"), strict=True):
            chosen = np.isin(dataset.y_test, own)
            for column, among in [("accuracy_known", own), ("accuracy_unknown", np.concatenate(tasks))]:
                assert row[column] == np.mean(among[scores[chosen][:, among].argmax(1)] == dataset.y_test[chosen])
    assert run.curve["accuracy"].iloc[-1] == pytest.approx(last["accuracy_unknown"].mean())


def test_a_head_is_frozen_when_its_task_ends_even_under_weight_decay(simulate, streams):
    alone = streams | {"algorithms": [HEADS], "fleet": clients(0.01), "train": {"weight_decay": 0.1}}
    early, late = simulate(**alone | {"stop": {"uploads": 3}}), simulate(**alone)
    changed = (early.model_of(0)["1.weight"] != late.model_of(0)["1.weight"]).any(dim=1)
    assert " ".join(map(str, torch.nonzero(changed).flatten().tolist())) == late.tasks["classes"].iloc[-1]
    assert late.outcome["bytes_up"] == late.outcome["bytes_down"] == 0


def test_final_mean_and_forgetting_by_hand():
    cells = [(1, 1, 0.8), (2, 1, 0.9), (2, 2, 0.7), (3, 1, 0.5), (3, 2, 0.8), (3, 3, 0.2)]
    scores = pd.DataFrame(cells, columns=["after_task", "task", "accuracy_known"]).assign(
        client=0, accuracy_unknown=0.1
    )
    found = continual_measures(scores, {"tasks": 3, "clients": 1})
    assert list(found.values()) == pytest.approx([0.5, 0.1, ((0.9 - 0.5) + (0.7 - 0.8)) / 2, 0])
    assert all(map(math.isnan, continual_measures(scores, {"tasks": 3, "clients": 2}).values()))


def test_the_reports_figure_agrees_with_its_table(scenario, streams, tmp_path):
    results = simfl.run(scenario(algorithms=["fedavg", HEADS], seeds=[0, 1], **streams), out=tmp_path, jobs=1)
    summary = results.summary.set_index("algorithm")
    assert summary.loc["local", "forgetting_known"] == 0
    over_time = pd.read_csv(tmp_path / "forgetting.csv").query("after_task == 2")
    assert list(over_time["forgetting_unknown"]) == pytest.approx(list(summary["forgetting_unknown"]))
    assert list(over_time["accuracy_known"]) == pytest.approx(list(summary["final_mean_known"]))
    assert (tmp_path / "accuracy_matrix.png").exists()
    assert "Task streams" in (tmp_path / "summary.md").read_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tasks": TASKS | {"count": 3}}, "3 equal tasks"),
        ({"tasks": TASKS | {"private_classes": 4}}, "make 14"),
        ({"partition": "dirichlet"}, "Leave this out"),
        ({"tasks": None, "algorithms": [HEADS]}, "needs task streams"),
        ({"algorithms": [{"name": "local", "freezing": "alf"}], "model": tiny("noisy")}, "global model"),
    ],
)
def test_refusals(scenario, streams, tmp_path, changes, message):
    with pytest.raises(simfl.InputError, match=message):
        simfl.plan(scenario(**streams | changes), out=tmp_path)
