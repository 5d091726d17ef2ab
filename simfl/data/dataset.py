"""A labelled data set held in memory, and the way to it from samples as a reader finds them."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl import limits
from simfl.errors import InputError, some_of
from simfl.randomness import stream
from simfl.scenario.settings import NUMBER

UNSEEN = -100
"""The label of a test sample whose class the training set lacks. No answer equals it, and PyTorch's losses skip it."""
_IMAGE_CHANNELS = (1, 2, 3, 4)
_ROWS_PER_PASS = 64
_DEFAULT_TEST_SHARE = 0.2
_SAMPLES_PER_CLASS = 10  # Where classes are this large on average, one of a single sample stands out.
_FEW_CLASSES = 26  # An alphabet is still a likely set of classes.
_WIDE_ROW = 200  # From here on, a row is likely to be a flattened image or an embedding.


@dataclass(frozen=True, eq=False)
class Dataset:
    """Inputs as stored (images as N x C x H x W), with labels from 0."""

    x_train: NDArray[Any]
    y_train: NDArray[np.int64]
    x_test: NDArray[Any]
    y_test: NDArray[np.int64]
    class_names: tuple[str, ...] = ()
    owners: NDArray[np.int64] | None = None
    """Each training sample's client, if the data has clients of its own."""
    test_owners: NDArray[np.int64] | None = None
    """Each test sample's client under the same numbers, or -1 if that has no training sample."""
    origins: NDArray[np.int64] | None = None
    """Each training sample's place in its source, if some of that were held out or left out."""
    source_count: int | None = None
    """How many samples that source has."""
    given_y_test: NDArray[np.int64] | None = None
    """The source's own class numbers, if `y_test` has UNSEEN in place of some."""
    vocabulary_size: int | None = None
    """Given if the inputs are token numbers."""
    vocabulary: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    """Those of a table that became the inputs."""
    scaling: tuple[NDArray[Any], NDArray[Any]] | None = None
    """The mean and deviation that have been taken out of a table's columns."""
    fills: dict[str, float] = field(default_factory=dict)
    """What stands for a missing value in each of a table's columns of numbers."""
    warnings: tuple[str, ...] = ()
    """What a user should know about this data before a run, in whole sentences."""

    @property
    def is_regression(self) -> bool:
        return self.y_train.dtype.kind == "f"

    @property
    def is_text(self) -> bool:
        return self.x_train.dtype.kind == "O"

    @cached_property
    def checksum(self) -> str:
        digest = hashlib.sha256(repr((self.x_train.shape, self.class_names)).encode())
        for array in (self.x_train, self.y_train, self.x_test, self._source_y_test, self.owners, self.origins):
            if array is not None:
                digest.update(repr(array.tolist()).encode() if array.dtype.kind == "O" else array.data)
        return f"sha256:{digest.hexdigest()[:16]}"

    @property
    def input_shape(self) -> tuple[int, ...]:
        return tuple(self.x_train.shape[1:])

    @cached_property
    def num_classes(self) -> int:
        return int(max(self.y_train.max(), self._source_y_test.max())) + 1

    @property
    def _source_y_test(self) -> NDArray[np.int64]:
        return self.y_test if self.given_y_test is None else self.given_y_test

    @property
    def commonest_class_share(self) -> float:
        """The test accuracy of always answering the test set's commonest class."""
        return int(np.bincount(self.y_test[self.y_test != UNSEEN]).max()) / len(self.y_test)

    @cached_property
    def channel_moments(self) -> tuple[NDArray[np.float32], NDArray[np.float32]] | None:
        """The training images' mean and deviation, or None if these are not images."""
        if self.x_train.ndim != 4:
            return None
        # In pieces: a float64 copy of the whole set would be eight times its size.
        origin = self.x_train[0].mean(axis=(1, 2), keepdims=True, dtype=np.float64)
        total, squares = np.zeros((2, len(origin)))
        for start in range(0, len(self.x_train), _ROWS_PER_PASS):
            piece = self.x_train[start : start + _ROWS_PER_PASS] - origin
            total += np.einsum("nchw->c", piece)
            squares += np.einsum("nchw,nchw->c", piece, piece)
        count = self.x_train.size / len(origin)
        deviation = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
        deviation[deviation == 0] = 1
        mean = origin + (total / count)[:, None, None]
        return mean.astype(np.float32), deviation[:, None, None].astype(np.float32)

    @cached_property
    def brightest(self) -> float:
        """The value of a white pixel, for a model that has a preprocessing of its own."""
        least, most = self.x_train.min(), self.x_train.max()
        if least < 0 or most > 255 or (most > 1 and self.x_train.dtype != np.uint8 and (self.x_train % 1).any()):
            raise InputError(f"an hf: model needs pixels from 0 to 1 or 0 to 255, and these are {least:g} to {most:g}.")
        return 255.0 if most > 1 else 1.0


def dataset_from_arrays(x_train: Any, y_train: Any, x_test: Any, y_test: Any) -> Dataset:
    """Check the arrays, and bring images into channels-first order."""
    dataset = Dataset(
        _inputs("x_train", x_train),
        _labels("y_train", y_train, len(x_train)),
        _inputs("x_test", x_test),
        _labels("y_test", y_test, len(x_test)),
    )
    if dataset.x_test.shape[1:] != dataset.input_shape:
        shapes = f"{np.shape(x_train)[1:]} and {np.shape(x_test)[1:]}"
        raise InputError(f"the samples of x_train and x_test differ in shape: {shapes}.")
    return dataset


def _inputs(name: str, values: Any) -> NDArray[Any]:
    inputs = np.asarray(values)
    if inputs.ndim == 1 and inputs.dtype.kind in "OU" and all(isinstance(each, str) for each in inputs):
        return inputs.astype(object)
    if inputs.ndim < 2 or inputs.size == 0 or inputs.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold a row of numbers for each sample; its shape is {inputs.shape}.")
    if inputs.dtype.kind == "f" and not np.isfinite(inputs).all():
        raise InputError(f"{name} holds NaN or infinite values. Fill them in, or leave those samples out.")
    if inputs.ndim == 3:
        inputs = inputs[:, None]
    elif inputs.ndim == 4 and inputs.shape[3] in _IMAGE_CHANNELS and inputs.shape[3] < inputs.shape[1]:
        inputs = inputs.transpose(0, 3, 1, 2)
    return np.require(inputs, np.uint8 if inputs.dtype == np.uint8 else np.float32, ["C", "W"])


def _labels(name: str, values: Any, sample_count: int) -> NDArray[np.int64]:
    labels = np.asarray(values)
    if labels.shape not in [(sample_count,), (sample_count, 1)]:
        raise InputError(f"{name} must hold one label for each of {sample_count} samples, not {labels.shape}.")
    if labels.dtype.kind not in "biuf" or not (np.isfinite(labels) & (labels >= 0) & (labels % 1 == 0)).all():
        raise InputError(f"{name} must hold class numbers: whole numbers from 0.")
    limits.check(f"{name} must number its classes from 0. Its highest", int(labels.max(initial=0)), limits.CLASSES)
    return labels.reshape(-1).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Labelled:
    inputs: NDArray[Any]
    """Numbers, or one text for each sample."""
    labels: NDArray[Any]
    """Class numbers, or names."""
    clients: NDArray[Any] | None = None

    def __getitem__(self, chosen: NDArray[Any]) -> "Labelled":
        return Labelled(
            self.inputs[chosen], self.labels[chosen], None if self.clients is None else self.clients[chosen]
        )


Parts = tuple[Labelled, Labelled | None]
"""The training samples, and the test samples if there are any."""


def as_texts(texts: Sequence[str]) -> NDArray[Any]:
    return np.array(texts, dtype=object)  # Fixed-width strings would all be as long as the longest.


def assemble(
    train: Labelled, test: Labelled | None, test_share: float | None, lines: NDArray[np.int64] | None = None
) -> Dataset:
    """`lines` are those of the training samples in their file, for messages."""
    if not len(train.labels) or (test and not len(test.labels)):
        raise InputError("it holds no samples.")
    if test and test_share:
        raise InputError("this data has a test set already. Leave test_share out.")
    if train.clients is not None and train.clients.shape != (len(train.labels),):
        raise InputError(f"{len(train.labels)} training samples need one client each, not {train.clients.shape}.")
    origins = source_count = None
    if test is None:
        is_held_out = hold_out(train.labels, train.clients, test_share)
        origins, source_count = np.flatnonzero(~is_held_out), len(is_held_out)
        train, test = train[~is_held_out], train[is_held_out]
    dataset = _with_classes(train, test)
    return replace(
        dataset,
        owners=None if train.clients is None else numbered(train.clients)[1],
        origins=origins,
        source_count=source_count,
        warnings=_rare_classes(dataset, lines) + dataset.warnings,
    )


def _with_classes(train: Labelled, test: Labelled) -> Dataset:
    """Only the training set's names get a number, so a class that it lacks leaves the model as it is."""
    names: tuple[str, ...] = ()
    y_train, y_test = train.labels, test.labels
    if y_train.dtype.kind in "OU":
        labels = np.concatenate([y_train, y_test], axis=None, dtype=object)
        if any(label is None or label != label for label in set(labels)):  # As pandas gives an empty cell.
            raise InputError("some labels are None or NaN. Leave those samples out.")
        names, numbers = numbered(labels, known=y_train.size)
        y_train, y_test = np.split(numbers, [y_train.size])
    dataset = replace(dataset_from_arrays(train.inputs, y_train, test.inputs, y_test), class_names=names)
    is_unseen = ~np.isin(dataset.y_test, dataset.y_train)
    if not is_unseen.any():
        return dataset
    given = test.labels.ravel() if names else dataset.y_test
    if is_unseen.all():
        raise InputError(
            f"no class of the test set, such as {given.item(0)!r}, is among those of the training set, "
            f"such as {train.labels.item(0)!r}. Write the labels of both alike."
        )
    return replace(
        dataset,
        y_test=np.where(is_unseen, UNSEEN, dataset.y_test),
        given_y_test=None if names else given,
        warnings=_unseen_classes(given[is_unseen], len(given)),
    )


def numbered(written: NDArray[Any], known: int | None = None) -> tuple[tuple[str, ...], NDArray[np.int64]]:
    """The distinct names, with 2 before 10, and each item's place among them.

    With `known`, only so many of the first items give names, and any other name has the place after the last.
    """
    items = written.tolist()
    plain = {each: unicodedata.normalize("NFC", str(each)) for each in set(items)}
    names = sorted({plain[each] for each in set(items[:known])}, key=_in_natural_order)
    places = {name: place for place, name in enumerate(names)}
    by_item = {each: places.get(name, len(names)) for each, name in plain.items()}
    return tuple(names), np.fromiter(map(by_item.__getitem__, items), np.int64, len(items))


def _in_natural_order(name: str) -> tuple[list[Any], str]:
    pieces = re.split(r"(^-?\d{1,18}|\d{1,18})", name)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], name


def hold_out(labels: NDArray[Any], clients: NDArray[Any] | None, share: float | None) -> NDArray[np.bool_]:
    """The same share of each class, and the same samples under every seed. Each client keeps at least one."""
    order = stream(0, "test split").permutation(len(labels))
    if clients is not None:
        order = np.delete(order, np.unique(numbered(clients)[1][order], return_index=True)[1])
    classes = numbered(labels.reshape(len(labels), -1)[:, 0])[1]
    counts = np.bincount(classes)
    wanted = np.minimum(np.rint((share or _DEFAULT_TEST_SHARE) * counts), counts - 1)
    order = order[np.argsort(classes[order], kind="stable")]
    ranks = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])  # Each within its class.
    is_held_out = np.zeros(len(labels), bool)
    is_held_out[order[ranks < wanted[classes[order]]]] = True
    if not is_held_out.any():
        raise InputError("there are too few samples of each class to hold out a test set. Is the label a class?")
    return is_held_out


def _rare_classes(dataset: Dataset, lines: NDArray[np.int64] | None) -> tuple[str, ...]:
    """A warning on classes of one sample. `lines` are those of the training samples in their file, if it has any."""
    counts = np.bincount(dataset.y_train)
    lone = np.flatnonzero(counts[dataset.y_train] == 1)
    if not len(lone) or len(dataset.y_train) + len(dataset.y_test) < _SAMPLES_PER_CLASS * np.count_nonzero(counts):
        return ()
    names = dataset.class_names or range(len(counts))
    found = [repr(names[dataset.y_train[n]]) + ("" if lines is None else f" (line {lines[n]})") for n in lone]
    return (
        f"A class with only one training sample is too rare to learn: {some_of(found)}. "
        "If that is a note, a total or a slip, remove it or correct it.",
    )


def _unseen_classes(unseen_labels: NDArray[Any], test_count: int) -> tuple[str, ...]:
    """`unseen_labels` has the name or number of each test sample whose class the training set lacks."""
    names = some_of([repr(label) for label in dict.fromkeys(unseen_labels.tolist())])
    return (
        f"{len(unseen_labels):,} of the {test_count:,} test samples have a class that the training set lacks: {names}. "
        f"They count as wrong, so accuracy cannot pass {1 - len(unseen_labels) / test_count:.1%}, and the loss "
        "leaves them out. If that is not meant, correct their labels or remove them.",
    )


def like_a_quantity(dataset: Dataset) -> tuple[str, ...]:
    """Many numbers as labels are doubtful for a few features, and for any input if they skip most of their range."""
    if not all(re.fullmatch(NUMBER, name) for name in dataset.class_names):
        return ()
    values = sorted(float(name.replace(",", ".")) for name in dataset.class_names)
    values = values or list(map(float, np.flatnonzero(np.bincount(dataset.y_train))))
    width = len({column.partition("=")[0] for column in dataset.columns}) or dataset.input_shape[0]
    has_few_features = len(dataset.input_shape) == 1 and not dataset.vocabulary_size and width < _WIDE_ROW
    if len(values) <= _FEW_CLASSES or not (has_few_features or values[-1] > 2 * len(values)):
        return ()
    return (
        f"The label has {len(values):,} different numbers from {values[0]:.9g} to {values[-1]:.9g}, "
        "and looks like a quantity. simfl takes each number as a class, so a near miss counts as wrong. "
        "If it is a quantity, group its values into a few ranges. "
        f"If they are classes, set data.classes to {len(values)}, which ends this warning.",
    )
