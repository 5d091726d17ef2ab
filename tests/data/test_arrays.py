"""Regression, series, validation sets and test owners, for data that comes as arrays."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from pytest import approx
from torch.utils.data import TensorDataset

from simfl.data.dataset import UNSEEN
from simfl.data.sources import load_dataset
from simfl.errors import InputError
from simfl.runner.api import open_with_objects
from simfl.scenario.data import Data

PLACES = np.arange(100)
ROWS = np.stack([PLACES, -PLACES], axis=1)
"""Each sample's first feature is its place."""
GIVEN = {"x_train": ROWS, "y_train": PLACES % 2, "x_test": ROWS[:4], "y_test": PLACES[:4] % 2}


@pytest.fixture
def load(tmp_path):
    def load(arrays, **settings):
        np.savez(tmp_path / "own.npz", **arrays)
        return load_dataset(Data(path=tmp_path / "own.npz", **settings))

    return load


@pytest.fixture
def load_objects(tmp_path):
    return lambda data: load_dataset(Data(**open_with_objects({"data": data}, {}, tmp_path).content["data"]))


def test_targets_keep_their_units_and_gain_an_axis(load):
    dataset = load(GIVEN | {"y_train": PLACES - 50, "y_test": [0.5, 1, 2, 3]}, task="regression")
    assert (dataset.y_train.dtype, dataset.y_train.shape, dataset.outputs) == (np.float64, (100, 1), 1)
    assert dataset.y_test.tolist() == [[0.5], [1], [2], [3]]
    assert np.ravel(dataset.target_moments) == approx([-0.5, ((100**2 - 1) / 12) ** 0.5])
    assert dataset.warnings == ()
    assert (load(GIVEN).target_moments, load(GIVEN).outputs) == (None, 2)


def test_a_constant_target_has_a_deviation_of_one(load):
    dataset = load({"x_train": ROWS, "y_train": np.stack([PLACES / 7, np.full(100, 0.1)], 1)}, task="regression")
    assert (dataset.outputs, len(dataset.y_test), dataset.target_moments[1][1]) == (2, 20, 1)
    assert dataset.y_train[:, 0] == approx(dataset.origins / 7)


def test_targets_from_tensors_keep_every_digit(load_objects):
    targets = torch.full((100,), 101325.02, dtype=torch.float64)
    dataset = load_objects({"x_train": ROWS, "y_train": targets, "task": "regression"})
    assert set(dataset.y_train.ravel()) == {101325.02}


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({"y_test": [1, 2, np.inf, 3]}, {"task": "regression"}, "y_test holds NaN or infinite"),
        ({"y_train": ["a"] * 100}, {"task": "regression"}, "y_train holds 'a'"),
        ({"y_test": np.ones((4, 2))}, {"task": "regression"}, "y_train has 1 targets a sample, and y_test has 2"),
        ({"y_train": np.ones((100, 2, 2))}, {"task": "regression"}, "a row of numbers"),
        ({"y_train": PLACES / 3}, {}, "data.task to regression"),
        ({"y_train": np.ones((100, 2))}, {}, "data.task to regression"),
        ({}, {"task": "regression", "classes": 2}, "no classes"),
        ({}, {"channels": "last"}, "kind: series"),
        ({}, {"kind": "images"}, "three or four axes"),
        ({"x_train": np.ones((100, 1, 2, 3))}, {"kind": "series"}, "samples x channels x time"),
        ({"x_val": ROWS, "y_val": PLACES % 2}, {"validation_share": 0.1}, "validation set already"),
        ({}, {"validation_share": 0.001}, "raise validation_share"),
    ],
)
def test_arrays_that_do_not_fit_the_keys_are_refused(load, changes, settings, message):
    with pytest.raises(ValueError, match=message):
        load(GIVEN | changes, **settings)


def test_a_folder_of_images_has_no_targets(tmp_path):
    (tmp_path / "1").mkdir()
    Image.new("L", (2, 2)).save(tmp_path / "1/a.png")
    with pytest.raises(InputError, match="gives classes"):
        load_dataset(Data(path=tmp_path, task="regression"))


def test_leaf_gives_series_targets_and_test_owners(tmp_path):
    for name, users in [("train", "ac"), ("test", "bc")]:
        samples = {"x": [list(range(784))], "y": [[1.5, -2]]}
        (tmp_path / f"{name}.json").write_text(json.dumps({"user_data": dict.fromkeys(users, samples)}))
    dataset = load_dataset(Data(path=tmp_path, task="regression", kind="series"))
    assert (dataset.input_shape, dataset.y_test.tolist()) == ((1, 784), [[1.5, -2]] * 2)
    assert list(dataset.test_owners) == [-1, 1]


@pytest.mark.parametrize("channels", ["first", "last"])
def test_each_channel_of_a_series_has_its_own_moments(load, channels):
    series = (np.random.default_rng(0).normal(size=(100, 2, 9)) * [[3], [1e-3]] + [[101325.02], [0]]).astype("f4")
    given = series if channels == "first" else series.transpose(0, 2, 1)
    dataset = load(GIVEN | {"x_train": given, "x_test": given[:4] + 1}, kind="series", channels=channels)
    assert np.array_equal(dataset.x_train, series)
    mean, deviation = dataset.channel_moments
    assert mean.shape == deviation.shape == (2, 1)
    assert mean[:, 0] == approx(series.mean((0, 2), dtype="f8"), rel=1e-7)
    assert deviation[:, 0] == approx(series.std((0, 2), dtype="f8"))
    assert dataset.warnings == ()


def test_rows_are_series_of_one_channel(load):
    assert load(GIVEN, kind="series", channels="last").input_shape == (1, 2)


@pytest.mark.parametrize(
    ("shape", "settings", "words"),
    [
        ((3, 50), {}, "data.kind to series. "),
        ((50, 3), {}, "data.channels to last"),
        ((50, 3), {"kind": "series"}, "50 channels of 3 steps"),
        ((3, 50), {"kind": "images"}, None),
        ((28, 28), {}, None),
        ((50, 3), {"kind": "series", "channels": "first"}, None),
    ],
)
def test_doubtful_axes_get_a_warning(load, shape, settings, words):
    dataset = load({"x_train": np.ones((100, *shape)), "y_train": PLACES % 2}, **settings)
    assert [words in warning for warning in dataset.warnings] == ([True] if words else [])
    assert dataset.input_shape == (shape if settings.get("kind") == "series" else (1, *shape))


def test_a_change_that_32_bits_would_lose_gets_a_warning(load):
    [warning] = load({"x_train": 101325.02 + ROWS / 1e5, "y_train": PLACES % 2}, kind="series").warnings
    assert "channel 0 (near 101325)" in warning


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_the_validation_set_comes_out_of_training_and_leaves_the_test_set_alone(load, task):
    clients = np.minimum(PLACES, 30)
    arrays = {"x_train": ROWS, "y_train": PLACES % 4 == 0, "client_train": clients}
    plain, dataset = load(arrays, task=task), load(arrays, task=task, validation_share=0.25)
    train, test, validation = (x[:, 0].astype(int) for x in (dataset.x_train, dataset.x_test, dataset.x_validation))
    assert (plain.x_validation, plain.y_validation) == (None, None)
    assert np.array_equal(plain.x_test, dataset.x_test)
    assert (len(validation), sorted([*train, *test, *validation])) == (20, list(PLACES))
    assert list(dataset.y_validation.ravel()) == list(validation % 4 == 0)
    assert task == "regression" or dataset.y_validation.sum() == 5
    assert (list(dataset.origins), dataset.source_count) == (list(train), 100)
    assert (set(dataset.owners), list(dataset.test_owners)) == (set(range(31)), list(clients[test]))


def test_a_vocabulary_comes_from_the_training_samples_alone(load):
    texts = {"x_train": [f"the w{n}" for n in PLACES], "x_test": ["the"] * 4}
    dataset = load(GIVEN | texts, validation_share=0.1)
    assert set(dataset.vocabulary[3:]) == {f"w{n}" for n in dataset.origins}
    assert dataset.x_validation.tolist() == [[2, 1]] * 10


def test_a_given_validation_set_changes_no_other_array(load):
    texts = GIVEN | {"x_train": ["a b"] * 100, "x_test": ["b"] * 4}
    plain, dataset = load(texts), load(texts | {"x_val": ["b c a", "a"], "y_val": [1, 7]})
    assert (dataset.x_train.tolist(), dataset.num_classes) == (plain.x_train.tolist(), 2)
    assert (dataset.x_validation.tolist(), list(dataset.y_validation)) == ([[3, 1], [2, 0]], [1, UNSEEN])


@pytest.mark.parametrize(
    "extras",
    [{"x_val": ROWS}, {"x_val": ROWS[:, :1], "y_val": PLACES % 2}, {"client_test": [1]}, {"client_test": [None] * 4}],
)
def test_other_arrays_beside_a_test_set_stop_nothing(load, extras):
    arrays = GIVEN | {"client_train": PLACES % 3}
    dataset = load(arrays | extras)
    assert (dataset.checksum, len(dataset.warnings)) == (load(arrays).checksum, 1)


@pytest.mark.parametrize("extras", [{"client_test": [0, 1, 2, 9]}, {"x_validation": ROWS, "y_validation": PLACES % 2}])
def test_further_arrays_count_in_the_checksum_and_one_without_them_still_holds(load, extras):
    arrays = GIVEN | {"client_train": PLACES % 3}
    without, whole = load(arrays).checksum, load(arrays | extras).checksum
    assert load(arrays | extras, checksum=without).checksum == whole != without
    with pytest.raises(InputError, match="has changed"):
        load(arrays | {key: values[::-1] for key, values in extras.items()}, checksum=whole)


def test_test_owners_have_the_numbers_of_the_training_sets(load, load_objects):
    clients = {"client_train": [10, 2] * 50, "client_test": [2.0, 10.0, 5.0, 2.0]}
    assert list(load(GIVEN | clients).test_owners) == list(load_objects(GIVEN | clients).test_owners) == [0, 1, -1, 0]
    assert load(GIVEN | {"client_train": [10, 2] * 50}).test_owners is None


def test_lists_of_datasets_pair_up_only_if_they_are_equally_long(load_objects):
    one = TensorDataset(torch.ones(2, 3), torch.arange(2))
    assert list(load_objects(([one] * 3, [one] * 3)).test_owners) == [0, 0, 1, 1, 2, 2]
    assert load_objects(([one] * 3, [one])).test_owners is None
