"""Warnings about classes, for every source of data, and as a user meets them."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from pytest import approx

import simfl
from simfl.data.sources import load_dataset
from simfl.errors import InputError
from simfl.scenario.data import Data
from tests.support import clients, simfl_command, tiny


def rows(labels, shape=(3,)):
    return np.random.default_rng(0).random((len(labels), *shape), np.float32)


def as_npz(folder, train, test, shape=(3,)):
    np.savez(folder / "own.npz", x_train=rows(train, shape), y_train=train, x_test=rows(test, shape), y_test=test)
    return {"path": folder / "own.npz"}


def as_function(folder, train, test):
    path = as_npz(folder, train, test)["path"]
    (folder / "load.py").write_text(f"import numpy\ndef load(): return dict(numpy.load({str(path)!r}))\n")
    return {"name": f"{folder / 'load.py'}:load"}


def as_table(folder, train, test):
    for name, labels in [("train", train), ("test", test)]:
        pd.DataFrame(rows(labels)).assign(label=labels).to_csv(folder / f"{name}.csv", index=False)
    return {"path": folder / "train.csv", "test_path": folder / "test.csv"}


def as_leaf(folder, train, test):
    for name, labels in [("train", train), ("test", test)]:
        content = {"user_data": {"u": {"x": rows(labels).tolist(), "y": labels}}}
        (folder / f"{name}.json").write_text(json.dumps(content))
    return {"path": folder}


def as_images(folder, train, test):
    for name, labels in [("train", train), ("test", test)]:
        for number, label in enumerate(labels):
            (folder / name / str(label)).mkdir(parents=True, exist_ok=True)
            Image.new("L", (2, 2), number).save(folder / name / str(label) / f"{number}.png")
    return {"path": folder}


@pytest.mark.parametrize("save", [as_npz, as_function, as_table, as_leaf, as_images])
@pytest.mark.parametrize(
    ("train", "test", "words"),
    [
        ([0, 1] * 20 + [2], [0, 1], "too rare"),
        ([0, 2] * 2, [0, 1, 2, 2], "1 of the 4 test samples have a class that the training set lacks"),
        ([*range(1950, 1990)] * 2, [1950], "40 different numbers from 1950 to 1989, and looks like a quantity"),
    ],
    ids=["rare", "unseen", "quantity"],
)
def test_every_source_warns_of_doubtful_classes(tmp_path, save, train, test, words):
    [warning] = load_dataset(Data(**save(tmp_path, train, test))).warnings
    assert words in warning


@pytest.mark.parametrize(
    ("classes", "shape", "settings"),
    [(100, (3, 4, 4), {}), (200, (3, 4, 4), {}), (62, (784,), {}), (26, (16,), {}), (80, (9,), {"tokens": "numbers"})],
    ids=["cifar100", "tiny-imagenet", "flat-femnist", "letters", "shakespeare"],
)
def test_honest_sets_with_many_classes_get_no_warning(tmp_path, classes, shape, settings):
    labels = np.arange(12 * classes) % classes
    np.savez(tmp_path / "own.npz", x_train=(rows(labels, shape) * 50).astype(int), y_train=labels)
    assert load_dataset(Data(path=tmp_path / "own.npz", **settings)).warnings == ()


def test_a_count_from_zero_beside_a_few_features_looks_like_a_quantity(tmp_path):
    [warning] = load_dataset(Data(**as_table(tmp_path, [*range(60)] * 10, [0]))).warnings
    assert "looks like a quantity" in warning


@pytest.mark.parametrize("save", [as_npz, as_function, as_table, as_leaf, as_images])
def test_giving_the_number_of_classes_says_that_they_are_no_quantity(tmp_path, save):
    source = save(tmp_path, [*range(100, 130)] * 2, [100])
    assert "set data.classes to 30" in load_dataset(Data(**source)).warnings[0]
    assert load_dataset(Data(**source, classes=30)).warnings == ()
    with pytest.raises(InputError, match="'classes' is 29, but the training set has 30"):
        load_dataset(Data(**source, classes=29))


def test_a_label_that_pandas_gives_as_nan_is_no_class(tmp_path):
    (tmp_path / "load.py").write_text(
        "import pandas\ndef load(): return {'x_train': [[0]] * 30, 'y_train': pandas.Series(['a', 'b', None] * 10)}\n"
    )
    with pytest.raises(InputError, match="labels are None or NaN"):
        load_dataset(Data(name=f"{tmp_path / 'load.py'}:load"))


def study(data, **changes):
    fleet, data = clients(0.01, 0.02), {key: str(value) for key, value in data.items()}
    plain = {"model": tiny("linear"), "fleet": fleet, "algorithms": ["fedavg"], "stop": {"versions": 2}}
    return {"data": data, **plain, **changes}


def test_an_unseen_class_counts_as_wrong_and_is_left_out_of_the_loss(simulate, tmp_path):
    def run(test):
        return simulate(**study(as_table(tmp_path, ["b", "c"] * 10, test)))

    known, both = run(["b", "c", "c"]), run(["b", "c", "c", "a", "d"])
    assert all(torch.equal(both.model[name], tensor) for name, tensor in known.model.items())
    assert list(both.curve.accuracy) == approx(list(known.curve.accuracy * 3 / 5), abs=1e-5)
    assert list(both.curve.loss) == approx(list(known.curve.loss), abs=1e-5)


def test_an_unseen_class_number_is_wrong_even_where_the_model_answers_it(simulate, tmp_path):
    (tmp_path / "model.py").write_text(
        "import torch\n"
        "def make(input_shape, num_classes):\n"
        "    layer = torch.nn.Linear(3, num_classes)\n"
        "    layer.bias.data[1] = 1000\n"
        "    return layer\n"
    )
    run = simulate(**study(as_npz(tmp_path, [0, 2] * 10, [0, 1, 1, 1]), model=f"{tmp_path / 'model.py'}:make"))
    assert set(run.curve.accuracy) == {0}


SKEWED = [0] * 97 + [1] * 3


def test_the_command_warns_and_runs(tmp_path):
    lines = ["x,unit,label", "?,mW,0", "1,MW,500", "2,mW,0.0", *(f"{n},mW,{n % 30}" for n in range(600))]
    (tmp_path / "train.csv").write_text("\n".join(lines))
    (tmp_path / "test.csv").write_text("x,unit,label\n" + "1,mW,0\n" * 97 + "2,mW,77\n" * 3)
    data = {"path": "train.csv", "test_path": "test.csv", "categories": "unit", "missing": "drop"}
    (tmp_path / "study.yaml").write_text(json.dumps(study(data, model="mlp", target=0.95)))
    done = simfl_command("run", "study.yaml", "-j", "1", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    said = " ".join(done.stderr.split())
    for words in ["1 of 603 rows", "kept apart", "the same", "too rare", "count as wrong", "a quantity", "commonest"]:
        assert words in said


def test_python_warns_of_a_target_that_the_commonest_class_meets(tmp_path):
    data = as_npz(tmp_path, SKEWED, SKEWED)
    with pytest.warns(UserWarning, match="commonest class"):
        simfl.plan(study(data, target=0.97), out=tmp_path / "met")


def test_python_warns_of_the_data_and_not_of_a_target_above_the_commonest_class(tmp_path):
    with pytest.warns(UserWarning, match="too rare") as caught:
        simfl.plan(study(as_npz(tmp_path, [*SKEWED, 2], SKEWED), target=0.98), out=tmp_path / "out")
    assert not any("commonest" in str(each.message) for each in caught)
