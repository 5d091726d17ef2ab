"""A run's folder is enough to use its model: the scores of what `load_model` gives are the run's own."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx
from torch import nn
from torch.nn.functional import cross_entropy

import simfl
from tests.release.support import DATA
from tests.support import clients

RANDOM = np.random.default_rng(0)
LABELS = np.arange(60) % 3


def loss_of(model, inputs, labels):
    return cross_entropy(model(torch.as_tensor(inputs)), torch.as_tensor(labels)).item()


@pytest.mark.parametrize(
    ("model", "algorithm"),
    [
        ({"name": "moon-cnn", "head": "three-layer", "activation": "swish"}, "fedavg"),
        ("resnet8", "fedavg"),
        ("hf", {"name": "fedavg", "freezing": "lora"}),
    ],
)
def test_it_takes_images_as_they_are_stored(simulate, pictures, vit, model, algorithm):
    run = simulate(data=str(pictures), model=f"hf:{vit}" if model == "hf" else model, algorithms=[algorithm])
    data = np.load(pictures)
    loss = loss_of(simfl.load_model(run.path), data["x_test"].transpose(0, 3, 1, 2), data["y_test"])
    assert loss == approx(run.curve["loss"].iloc[-1], rel=1e-4)


def test_it_takes_a_tables_rows_and_gives_a_quantity_in_their_own_units(simulate, tmp_path):
    table = pd.DataFrame(RANDOM.normal(size=(60, 2)) * [0.1, 50] + [101325, 0], columns=["pressure", "speed"])
    table["label"] = 1000 + 3 * table["speed"]
    table[:45].to_csv(tmp_path / "train.csv", index=False)
    table[45:].to_csv(tmp_path / "test.csv", index=False)
    run = simulate(data={"path": f"{tmp_path}/train.csv", "test_path": f"{tmp_path}/test.csv", "task": "regression"})
    predictions = simfl.load_model(run.path)(torch.tensor(table[45:].to_numpy()[:, :2])).detach().numpy()
    assert abs(predictions[:, 0] - table["label"][45:]).mean() == approx(run.curve["mae"].iloc[-1], rel=1e-4)


def test_it_takes_series_and_tokens(simulate):
    series = RANDOM.normal(size=(60, 2, 8)) * [[1], [100]] + [[5], [-300]]
    tokens = RANDOM.integers(20, size=(60, 8))
    for inputs, model, settings in [(series, "mlp", {"kind": "series"}), (tokens, "textcnn", {"tokens": "numbers"})]:
        data = {"x_train": inputs[:45], "y_train": LABELS[:45], "x_test": inputs[45:], "y_test": LABELS[45:]}
        run = simulate(data=data | settings, model=model)
        assert loss_of(simfl.load_model(run.path), inputs[45:], LABELS[45:]) == approx(run.curve["loss"].iloc[-1], 1e-4)


def test_it_needs_neither_the_users_files_nor_the_folders_old_place(simulate, table, tmp_path):
    (code := tmp_path / "code").mkdir()
    (code / "parts.py").write_text("from torch.nn import Linear\n")
    (code / "net.py").write_text("import parts\n\ndef make(shape, outputs):\n    return parts.Linear(4, outputs)\n")
    run, data = simulate(model=f"{code}/net.py:make"), np.load(table)
    shutil.rmtree(code)
    model = simfl.load_model(shutil.copytree(run.path, tmp_path / "moved"))
    assert loss_of(model, data["x_test"], data["y_test"]) == approx(run.curve["loss"].iloc[-1], rel=1e-5)


def test_each_client_gets_its_own_architecture(simulate, pictures, vit):
    tasks = {"count": 1, "private_classes": 0, "shared_classes": 8, "rounds": 2}
    algorithm = {"name": "small-alone", "encoders": ["lenet5", "resnet8"]}
    run = simulate(
        data=str(pictures), model=f"hf:{vit}", tasks=tasks, fleet=clients(0.01, 0.02), algorithms=[algorithm]
    )
    data = simfl.load_data(pictures)
    losses = [loss_of(simfl.load_model(run.path, client=client), data.x_test, data.y_test) for client in (0, 1)]
    assert np.mean(losses) == approx(run.curve["loss"].iloc[-1], rel=1e-4)
    with pytest.raises(simfl.InputError, match="give `client`"):
        simfl.load_model(run.path)


def test_a_model_that_was_an_object_is_given_again(simulate, table):
    run, data = simulate(model=nn.Linear(4, 2)), np.load(table)
    with pytest.raises(simfl.InputError, match="give it as `network`"):
        simfl.load_model(run.path)
    with pytest.raises(simfl.InputError, match="does not fit"):
        simfl.load_model(run.path, network=nn.Linear(4, 3))
    model = simfl.load_model(run.path, network=nn.Linear(4, 2))
    assert loss_of(model, data["x_test"], data["y_test"]) == approx(run.curve["loss"].iloc[-1], rel=1e-5)


def test_other_folders_are_refused_with_the_cause(tmp_path):
    study = DATA / "finished/results"
    for folder, message in [(study, "whole study"), (min(study.glob("runs/*")), "older simfl"), (tmp_path, "finished")]:
        with pytest.raises(simfl.InputError, match=message):
            simfl.load_model(folder)


@pytest.mark.parametrize("windows", [{}, {"kind": "series", "window": 3, "stride": 1, "horizon": 1}])
def test_it_takes_a_table_as_load_data_gives_it(simulate, tmp_path, windows):
    table = pd.DataFrame(np.random.default_rng(0).normal([101325, 900], [0.1, 50], (60, 2)), columns=["x", "label"])
    table.to_csv(tmp_path / "own.csv", index=False)
    settings = {"path": f"{tmp_path}/own.csv", "task": "regression", "validation_share": 0.2} | windows
    run, data = simulate(data=settings, model="mlp"), simfl.load_data(settings)
    for inputs, labels, name in [
        (data.x_test, data.y_test, "mae"),
        (data.x_validation, data.y_validation, "validation_mae"),
    ]:
        errors = simfl.load_model(run.path)(torch.from_numpy(inputs)).detach().numpy() - labels
        assert abs(errors).mean() == approx(run.curve[name].iloc[-1], rel=1e-4)
    mean, deviation = data.channel_moments
    assert ((data.x_train - mean) / deviation).std() == approx(1, abs=0.05)


def test_grey_images_need_no_axis_for_their_channel(simulate):
    images = np.random.default_rng(0).integers(256, size=(60, 6, 6), dtype=np.uint8)
    run = simulate(data={"x_train": images, "y_train": LABELS, "x_test": images, "y_test": LABELS}, model="resnet8")
    assert loss_of(simfl.load_model(run.path), images, LABELS) == approx(run.curve["loss"].iloc[-1], rel=1e-4)
