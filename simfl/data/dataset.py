"""A labelled data set held in memory."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl import limits
from simfl.errors import InputError

UNSEEN = -100
"""The label of a test sample whose class the training set lacks. No answer equals it, and PyTorch's losses skip it."""
_IMAGE_CHANNELS = (1, 2, 3, 4)
_ROWS_PER_PASS = 64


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
