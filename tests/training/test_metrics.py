"""Every metric, against scikit-learn on the predictions of the saved model."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn import metrics as sk
from sklearn.utils.class_weight import compute_class_weight

import simfl
from simfl.data.dataset import Dataset
from simfl.training.metrics import judge_of
from tests.support import InterruptAfter, clients, tiny

pytestmark = pytest.mark.filterwarnings(
    "ignore:y_pred contains classes", "ignore:A single label", "ignore:Precision is"
)
FLEET = clients(0.01, name="near", count=2) + clients(0.04, name="far")


@pytest.fixture(scope="module")
def skewed(tmp_path_factory):
    """Five overlapping classes of unequal size, with three owners whose mixes differ. The test set spans slices."""
    random = np.random.default_rng(0)
    labels = random.choice(5, 1500, p=[0.4, 0.3, 0.15, 0.1, 0.05])
    inputs = (random.normal(size=(5, 4))[labels] + random.normal(size=(1500, 4))).astype(np.float32)
    owners = np.minimum((labels + random.integers(2, size=1500)) // 2, 2)
    arrays = {"x": inputs, "y": labels, "client": owners}
    path = tmp_path_factory.mktemp("data") / "skewed.npz"
    np.savez(
        path, **{f"{k}_train": v[:300] for k, v in arrays.items()}, **{f"{k}_test": v[300:] for k, v in arrays.items()}
    )
    return path


def outputs_of(weights, inputs):
    return inputs @ weights["1.weight"].numpy().T + weights["1.bias"].numpy()


def overall(labels, answers):
    recalls = sk.recall_score(labels, answers, labels=np.unique(labels), average=None)
    return {
        "accuracy": sk.accuracy_score(labels, answers),
        "macro_f1": sk.f1_score(labels, answers, average="macro", zero_division=0),
        "balanced_accuracy": sk.balanced_accuracy_score(labels, answers),
        "worst_class_recall": recalls.min(),
    }


def of_holder(labels, answers, weights):
    is_held = weights > 0
    labels, answers, weights = labels[is_held], answers[is_held], weights[is_held]
    return {"accuracy": sk.accuracy_score(labels, answers, sample_weight=weights)} | {
        name: overall(labels, answers)[name] for name in ("balanced_accuracy", "worst_class_recall")
    }


def assert_row(row, expected):
    assert {name: row[name] for name in expected} == approx(expected, rel=1e-9)


def test_the_last_evaluation_is_that_of_the_saved_model(simulate, skewed):
    run, data = simulate(data=str(skewed), fleet=FLEET), np.load(skewed)
    outputs = outputs_of(run.model, data["x_test"])
    labels, answers = data["y_test"], outputs.argmax(1)
    assert_row(run.curve.iloc[-1], overall(labels, answers))
    assert run.curve["loss"].iloc[-1] == approx(sk.log_loss(labels, torch.tensor(outputs).softmax(1)), rel=1e-5)
    classes = pd.read_csv(run.path / "classes.csv")
    assert list(classes) == ["time_s", "version", "class", "recall", "precision"]
    assert list(classes["time_s"]) == list(run.curve["time_s"].repeat(5))
    precision, recall, *_ = sk.precision_recall_fscore_support(labels, answers, zero_division=0)
    assert (list(classes["recall"][-5:]), list(classes["precision"][-5:])) == (approx(recall), approx(precision))


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 5)), min_size=1, max_size=30))
def test_classes_that_are_absent_or_never_answered_count_as_in_scikit_learn(pairs):
    labels, answers = np.array(pairs).T
    judge = judge_of(Dataset(np.zeros((6, 1)), np.arange(6), np.zeros((len(labels), 1)), labels))
    assert_row(judge.metrics(answers, labels), overall(labels, answers))


def test_a_class_that_training_lacks_has_a_recall_of_zero_and_is_not_lost(scenario, skewed, tmp_path):
    data = dict(np.load(skewed))
    data["y_test"][:7] = [5, 5, 5, 6, 6, 6, 6]
    with pytest.warns(UserWarning, match="training set lacks"):
        results = simfl.run(scenario(data=data, train={"lr": 0.3}, stop={"uploads": 30}), tmp_path, jobs=1)
    run = results.runs.iloc[0]
    answers = simfl.load_model(tmp_path / run["path"])(torch.tensor(data["x_test"])).argmax(1).numpy()
    assert_row(run, {f"final_{name}": score for name, score in overall(data["y_test"], answers).items()})
    assert not {"5", "6"} & set(run["lost_classes"].split("; "))


@pytest.mark.parametrize("algorithm", ["fedasync", "local"])
@pytest.mark.parametrize("partition", ["natural", "dirichlet"])
def test_clients_and_groups_are_scored_on_their_own_samples_or_else_their_mix(simulate, skewed, partition, algorithm):
    run, data = simulate(data=str(skewed), fleet=FLEET, partition=partition, algorithms=[algorithm]), np.load(skewed)
    labels, held = data["y_test"], pd.read_csv(run.path / "labels.csv").set_index(["client", "label"])["samples"]
    models = [run.model_of(client) if algorithm == "local" else run.model for client in range(3)]
    answers = [outputs_of(model, data["x_test"]).argmax(1) for model in models]
    if partition == "natural":
        weights = [(data["client_test"] == client) * 1.0 for client in range(3)]
    else:
        weights = [(held[n].reindex(range(5), fill_value=0).to_numpy() / np.bincount(labels))[labels] for n in range(3)]
    table = pd.read_csv(run.path / "clients.csv")
    for client in range(3):
        assert_row(table.iloc[client], of_holder(labels, answers[client], weights[client]))
    both = np.tile(labels, 2), np.concatenate(answers[:2]), np.concatenate(weights[:2])
    recalls = sk.recall_score(*both[:2], sample_weight=both[2], labels=np.unique(both[0][both[2] > 0]), average=None)
    near = {"accuracy": sk.accuracy_score(*both[:2], sample_weight=both[2]), "worst_class_recall": recalls.min()}
    assert_row(run.outcome["groups"][0]["scores"], near | {"balanced_accuracy": recalls.mean()})
    assert list(table["group"]) == ["near", "near", "far"]
    outcomes = pd.crosstab(run.updates["client"], run.updates["outcome"])
    assert table[outcomes.columns].to_numpy().tolist() == outcomes.to_numpy().tolist()


def test_the_validation_set_has_the_same_metrics(simulate, skewed):
    settings = {"path": str(skewed), "validation_share": 0.3}
    run, data = simulate(data=settings), simfl.load_data(settings)
    answers = outputs_of(run.model, data.x_validation).argmax(1)
    assert_row(run.curve.iloc[-1], {f"validation_{k}": v for k, v in overall(data.y_validation, answers).items()})


@pytest.mark.parametrize("every", [5, 150])
def test_the_training_loss_is_the_mean_over_the_samples_since_the_last_evaluation(simulate, sites, every):
    run = simulate(data=str(sites), partition="natural", evaluate={"uploads": every}, stop={"uploads": 2 * every})
    jobs = run.arrived
    expected = [np.average(each["train_loss"], weights=each["samples"]) for each in (jobs[:every], jobs[every:])]
    assert list(run.curve["train_loss"]) == approx([np.nan, *expected], nan_ok=True)


def test_a_users_metric_gets_all_outputs_at_once_and_can_stop_the_run(simulate, skewed, tmp_path, workers):
    (tmp_path / "mine.py").write_text(
        "def top_2_error(labels, scores):\n    return 1 - (scores.argsort(1)[:, -2:] == labels[:, None]).mean() * 2\n"
    )
    settings = {
        "data": str(skewed),
        "metrics": [{"name": f"{tmp_path}/mine.py:top_2_error", "better": "lower"}],
        "target": {"metric": "top_2_error", "value": 0.3},
        "stop": {"uploads": 50, "at_target": True},
    }
    run, data = simulate(**settings), np.load(skewed)
    errors = run.curve["top_2_error"]
    assert errors.iloc[-1] == approx(1 - sk.top_k_accuracy_score(data["y_test"], outputs_of(run.model, data["x_test"])))
    assert (run.outcome["cause"], list(errors[-4:] <= 0.3)) == ("target", [False, True, True, True])
    with pytest.raises(KeyboardInterrupt):
        simulate(folder=tmp_path / "cut", progress=InterruptAfter(8), checkpoint_every_s=0, **settings)
    assert simulate(folder=tmp_path / "cut", pool=workers, **settings).files == run.files


def test_editing_a_metric_makes_a_new_run_and_a_function_may_be_given_as_it_is(scenario, tmp_path):
    for value in (1, 2):
        (tmp_path / "mine.py").write_text(f"def own(labels, scores):\n    return {value}\n")
        metrics = [{"name": f"{tmp_path}/mine.py:own", "better": "higher"}]
        metrics += [{"name": lambda labels, _: len(labels), "better": "higher", "label": "count"}]
        run = simfl.run(scenario(metrics=metrics), tmp_path / "out", jobs=1).runs.iloc[0]
        assert (run["final_own"], run["final_count"]) == (value, 40)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target": {"metric": "macro_f2", "value": 0.5}}, "Did you mean 'macro_f1'"),
        ({"target": {"metric": "recall_2", "value": 0.5}}, "Choose from: recall_0, recall_1"),
        ({"target": {"metric": "mae", "value": 5}}, "mae is for regression"),
        ({"target": {"metric": "macro_f1", "value": 70}}, "a fraction above 0 and at most 1"),
        ({"target": {"metric": "loss", "value": "5%"}}, "loss is no share"),
        ({"target": {"metric": "loss", "value": -1}}, "no model can reach"),
        ({"target": {"metric": "validation_accuracy", "value": 0.5}}, "Add data.validation_share"),
        ({"target": 0.5, "sweep": {"target.value": [0.1, 0.2]}}, "a target needs no sweep"),
        ({"metrics": ["macro_f1"]}, "always computed"),
        ({"metrics": [np.mean]}, "say which way is better"),
        ({"metrics": [{"name": np.add, "better": "lower"}]}, r"fails on labels of shape \(40,\)"),
        ({"metrics": [{"name": np.outer, "better": "lower"}]}, "must return one number"),
        ({"metrics": [{"name": np.dot, "better": "lower", "label": "recall_1"}]}, "a column recall_1 of its own"),
        ({"metrics": [{"name": np.dot, "better": "lower", "label": "loss"}]}, "a column loss of its own"),
        ({"train": {"class_weights": {2: 3}}}, "unknown training class '2'"),
        ({"train": {"class_weights": {1: -3}}}, "a weight of 0 or more"),
        ({"train": {"loss": "huber"}}, "this is for regression"),
    ],
)
def test_a_wrong_target_metric_or_loss_is_refused_before_any_run(scenario, tmp_path, changes, message):
    with pytest.raises(simfl.InputError, match=message):
        simfl.run(scenario(**changes), tmp_path / "out", jobs=1)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("weights", ["balanced", {4: 6, 0: 0.5}])
@pytest.mark.parametrize("accumulate", [1, 3])
def test_class_weights_multiply_each_samples_loss(simulate, skewed, weights, accumulate):
    data, once = np.load(skewed), {"data": str(skewed), "fleet": clients(0.01), "stop": {"uploads": 1}}
    first = simulate(**once, algorithms=["fedavg"], train={"lr": 0}).model
    train = {"batch_size": 300, "lr": 0.1, "class_weights": weights, "accumulate": accumulate}
    trained = simulate(**once, algorithms=["fedavg"], model=tiny("linear"), train=train).model
    labels = data["y_train"]
    by_class = compute_class_weight(weights, classes=np.arange(5), y=labels)
    errors = torch.tensor(outputs_of(first, data["x_train"])).softmax(1).numpy() - np.eye(5)[labels]
    expected = first["1.bias"].numpy() - 0.1 * (by_class[labels, None] * errors).mean(0)
    assert trained["1.bias"].numpy() == approx(expected, abs=1e-6)


@pytest.mark.filterwarnings("ignore:.*training set lacks")
@pytest.mark.parametrize("has_tasks", [False, True])
def test_a_users_metric_sees_what_the_shipped_ones_see(simulate, skewed, has_tasks):
    data = dict(np.load(skewed))
    keys = {"tasks": {"count": 1, "private_classes": 1, "shared_classes": 1, "rounds": 2}} if has_tasks else {}
    data["y_test"][:3] = data["y_test"][:3] if has_tasks else 6

    def share_right(labels, scores):
        return (scores[np.arange(len(labels)), labels] == scores.max(axis=1))[labels != 6].sum() / len(labels)

    run = simulate(data=data, metrics=[{"name": share_right, "better": "higher"}], stop={"versions": 2}, **keys)
    assert list(run.curve["share_right"]) == approx(list(run.curve["accuracy"]))
