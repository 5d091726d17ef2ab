"""A quantity in place of a class, from the loss to the report."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx
from sklearn import metrics as sk
from torch import nn
from torch.nn import functional

import simfl
from simfl.console.printing import print_results
from tests.plain import fedavg_scenario, plain_fedavg
from tests.support import InterruptAfter, clients


@pytest.fixture(scope="module")
def pressures(tmp_path_factory):
    """Two targets in very different units. Three clients own 16, 41 and 63 samples, and 10 test samples each."""
    random = np.random.default_rng(0)
    inputs = random.normal(size=(150, 4)).astype(np.float32)
    targets = (inputs @ random.normal(size=(4, 2)) + 0.1 * random.normal(size=(150, 2))) * [300, 0.01] + [101325, 0]
    path = tmp_path_factory.mktemp("data") / "pressures.npz"
    owners = {"client_train": np.repeat([0, 1, 2], [16, 41, 63]), "client_test": np.arange(30) % 3}
    np.savez(path, x_train=inputs[:120], y_train=targets[:120], x_test=inputs[120:], y_test=targets[120:], **owners)
    return path


def data_of(path, **settings):
    return {"path": str(path), "task": "regression", **settings}


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 2))


def scores(targets, predictions):
    functions = {"mae": sk.mean_absolute_error, "rmse": sk.root_mean_squared_error, "r2": sk.r2_score}
    return {name: function(targets, predictions) for name, function in functions.items()}


@pytest.mark.parametrize(("name", "loss"), [(None, "mse_loss"), ("mae", "l1_loss"), ("huber", "huber_loss")])
def test_fedavg_is_a_plain_loop_on_standardised_targets(simulate, pressures, tmp_path, name, loss):
    data = dict(np.load(pressures))
    mean, deviation = data["y_train"].mean(0), data["y_train"].std(0)
    scaled = {key: ((data[key] - mean) / deviation).astype(np.float32) for key in ("y_train", "y_test")}
    np.savez(tmp_path / "scaled.npz", **data | scaled)
    expected, _ = plain_fedavg(network, tmp_path / "scaled.npz", loss=getattr(functional, loss))
    run = simulate(**fedavg_scenario(pressures, loss=name) | {"data": data_of(pressures), "model": network()})
    torch.testing.assert_close(run.model, dict(expected), rtol=0, atol=1e-6)
    (model := network()).load_state_dict(expected)
    outputs = model(torch.tensor(data["x_test"])).detach().numpy()
    predictions = outputs * deviation + mean
    last = run.curve.iloc[-1]
    assert dict(last[["mae", "rmse", "r2"]]) == approx(scores(data["y_test"], predictions), rel=1e-5)
    assert last["loss"] == approx(sk.mean_squared_error(scaled["y_test"], outputs), rel=1e-5)
    for client, row in pd.read_csv(run.path / "clients.csv")[["mae", "rmse", "r2"]].iterrows():
        own = data["client_test"] == client
        assert dict(row) == approx(scores(data["y_test"][own], predictions[own]), rel=1e-5)
    inputs = json.loads((run.path / "inputs.json").read_text())
    assert (inputs["target_mean"], inputs["target_deviation"]) == (approx(mean), approx(deviation))


def test_a_squeezed_output_is_not_broadcast_against_the_targets(simulate, pressures):
    class Squeezed(nn.Linear):
        def forward(self, inputs):
            return super().forward(inputs).squeeze()

    data = {key: values[:, 0] if key[0] == "y" else values for key, values in np.load(pressures).items()}
    squeezed, plain = Squeezed(4, 1), nn.Linear(4, 1)
    plain.load_state_dict(squeezed.state_dict())
    settings = {"data": data | {"task": "regression"}, "train": {"batch_size": 13}}  # A last batch of one.
    assert simulate(model=squeezed, **settings).curve.equals(simulate(model=plain, **settings).curve)


def test_without_test_owners_only_personal_models_have_scores_by_client(simulate, pressures):
    assert "mae" not in pd.read_csv(simulate(data=data_of(pressures)).path / "clients.csv")
    run = simulate(data=data_of(pressures), algorithms=["local"])
    assert pd.read_csv(run.path / "clients.csv")["mae"].mean() == approx(run.curve["mae"].iloc[-1])


@pytest.mark.parametrize(
    "algorithm",
    ["fedasmu", "fedfreeze", "moon", "scaffold", "port", "centralized", {"name": "fedavg", "selection": "oort"}],
)
def test_methods_that_need_no_classes_learn_and_resume(simulate, pressures, algorithm, tmp_path, workers):
    settings = {"data": data_of(pressures), "model": "mlp", "algorithms": [algorithm], "stop": {"uploads": 18}}
    run = simulate(**settings)
    assert run.curve["mae"].iloc[-1] < 0.6 * run.curve["mae"].iloc[0]
    with pytest.raises(KeyboardInterrupt):
        simulate(folder=tmp_path, progress=InterruptAfter(6), checkpoint_every_s=0, **settings)
    assert simulate(folder=tmp_path, pool=workers, **settings).files == run.files


def test_a_lower_error_is_better_in_the_stop_the_tables_and_the_figures(scenario, pressures, tmp_path, capsys):
    settings = {
        "data": data_of(pressures),
        "fleet": clients(0.01, 0.025, 0.07),
        "algorithms": ["fedavg", "fedasync"],
        "sweep": {"train.lr": [0.05, 30]},
        "seeds": [0, 1],
        "target": {"metric": "mae", "value": 60},
        "stop": {"uploads": 45, "at_target": True},
    }
    with pytest.warns(UserWarning, match="diverged"):
        results = simfl.run(scenario(**settings), tmp_path, jobs=1)
    keys = ["algorithm", "train.lr", "seed"]
    sound, curves = results.runs.query("`train.lr` == '0.05'").set_index(keys), results.curves
    assert dict(sound["time_to_target_s"]) == dict(curves.query("mae <= 60").groupby(keys)["time_s"].min())
    assert set(sound["cause"]) == {"target"} and list(results.summary["reached"]) == [2, 0, 2, 0]
    times = sound["time_to_target_s"]
    assert results.summary["speedup"][2] == approx(np.sqrt(np.prod(times["fedavg"] / times["fedasync"])))
    assert results.summary["final_mae"][0] == approx(sound["final_mae"]["fedavg"].mean())
    print_results(results)
    assert "Simulated time to MAE ≤ 60" in capsys.readouterr().out
    assert "mae" in pd.read_csv(tmp_path / "time_to_accuracy.csv")
    assert (tmp_path / "figures/final_scores.png").exists()
    by_r2 = simfl.load(tmp_path, metric="r2", target=0).runs.set_index(keys)["time_to_target_s"].dropna()
    assert dict(by_r2) == dict(curves.query("r2 >= 0").groupby(keys)["time_s"].min())


def test_a_target_that_the_mean_meets_and_a_bounded_output_are_warned_of(scenario, pressures, tmp_path):
    settings = {
        "data": data_of(pressures),
        "model": network().append(nn.ReLU()),
        "target": {"metric": "r2", "value": -1},
    }
    with pytest.warns(UserWarning) as caught:
        simfl.plan(scenario(**settings), tmp_path)
    data = np.load(pressures)
    r2 = sk.r2_score(data["y_test"], np.tile(data["y_train"].mean(0), (30, 1)))
    messages = " ".join(str(each.message) for each in caught)
    assert f"Always answering the training set's mean scores {r2:#.4g}" in messages and "ends in Relu" in messages


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"algorithms": ["fed-lscl"]}, "fed-lscl needs classes"),
        ({"algorithms": ["heads-alone"]}, "heads-alone needs classes"),
        ({"algorithms": [{"name": "fedavg", "objective": "task-heads"}]}, "needs classes for its part TaskHeads"),
        ({"train": {"label_smoothing": 0.1}}, "label_smoothing needs classes"),
        ({"train": {"class_weights": "balanced"}}, "class_weights needs classes"),
        ({"partition": "dirichlet"}, "dirichlet"),
        ({"target": 0.7}, "a regression has no accuracy"),
    ],
)
def test_what_needs_classes_is_refused_by_name(scenario, pressures, tmp_path, changes, message):
    with pytest.raises(simfl.InputError, match=message):
        simfl.run(scenario(data=data_of(pressures), **changes), tmp_path, jobs=1)
