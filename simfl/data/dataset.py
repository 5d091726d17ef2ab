"""A labelled data set held in memory, and how the names of its classes and clients become numbers."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl.errors import InputError, unknown_name
from simfl.scenario.settings import SettingError, plain_key

UNSEEN = -100
"""The label of a test sample whose class the training set lacks. No answer equals it, and PyTorch's losses skip it."""
_ROWS_PER_PASS = 64


@dataclass(frozen=True, eq=False)
class Dataset:
    """Inputs as stored: images as N x C x H x W, and series as N x C x T.

    Labels are class numbers from 0. A regression's are float64, N x outputs, in the targets' own units.
    """

    x_train: NDArray[Any]
    y_train: NDArray[Any]
    x_test: NDArray[Any]
    y_test: NDArray[Any]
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
    """The mean and deviation of a table's columns."""
    is_standardised: bool = False
    """Whether those have been taken out."""
    fills: dict[str, float] = field(default_factory=dict)
    """What stands for a missing value in each of a table's columns of numbers."""
    warnings: tuple[str, ...] = ()
    """What a user should know about this data before a run, in whole sentences."""
    x_validation: NDArray[Any] | None = None
    y_validation: NDArray[Any] | None = None
    target_names: tuple[str, ...] = ()
    """The columns of a table that a regression predicts."""
    is_test_held_out: bool = False
    """Whether the test set was taken from the training samples' source."""

    @property
    def is_regression(self) -> bool:
        return self.y_train.dtype.kind == "f"

    @property
    def is_text(self) -> bool:
        return self.x_train.dtype.kind == "O"

    @property
    def is_series(self) -> bool:
        return self.x_train.ndim == 3

    @cached_property
    def checksum(self) -> str:
        """A second part, after a plus, stands for any validation set and any owners that came with the test set."""
        arrays = (self.x_train, self.y_train, self.x_test, self._source_y_test, self.owners, self.origins)
        first = f"sha256:{_digest((self.x_train.shape, self.class_names), arrays)}"
        others = (self.x_validation, self.y_validation, None if self.is_test_held_out else self.test_owners)
        if all(array is None for array in others):
            return first
        return f"{first}+{_digest([array is None for array in others], others)}"

    def has_checksum(self, checksum: str) -> bool:
        """The first part is enough, since stored scenarios may hold no more."""
        return checksum in (self.checksum, self.checksum.partition("+")[0])

    @property
    def input_shape(self) -> tuple[int, ...]:
        return tuple(self.x_train.shape[1:])

    @cached_property
    def num_classes(self) -> int:
        if self.is_regression:
            raise InputError("this needs classes, and data with 'task: regression' has none.")
        return int(max(self.y_train.max(), self._source_y_test.max())) + 1

    @property
    def outputs(self) -> int:
        """The number of targets, or of classes."""
        return int(self.y_train.shape[1]) if self.is_regression else self.num_classes

    @cached_property
    def target_moments(self) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None:
        """Each target's mean and deviation over the training set, or None if the labels are classes."""
        if not self.is_regression:
            return None
        shifted = self.y_train - self.y_train[0]  # So that rounding gives a constant no deviation.
        deviation = shifted.std(axis=0)
        deviation[deviation == 0] = 1
        return self.y_train[0] + shifted.mean(axis=0), deviation

    @property
    def _source_y_test(self) -> NDArray[np.int64]:
        return self.y_test if self.given_y_test is None else self.given_y_test

    @cached_property
    def channel_moments(self) -> tuple[NDArray[Any], NDArray[Any]] | None:
        """Each channel's or column's mean and deviation over the training set, if these are still to be taken out."""
        if self.scaling and not self.is_standardised:
            mean, deviation = (self._by_channel(each) for each in self.scaling)
            return mean, deviation
        if self.x_train.ndim < 3 or self.scaling:
            return None
        images = self.x_train[:, :, None] if self.is_series else self.x_train
        # In pieces: a float64 copy of the whole set would be eight times its size.
        origin = images[0].mean(axis=(1, 2), keepdims=True, dtype=np.float64)
        total, squares = np.zeros((2, len(origin)))
        for start in range(0, len(self.x_train), _ROWS_PER_PASS):
            piece = images[start : start + _ROWS_PER_PASS] - origin
            total += np.einsum("nchw->c", piece)
            squares += np.einsum("nchw,nchw->c", piece, piece)
        count = self.x_train.size / len(origin)
        deviation = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
        deviation[deviation == 0] = 1
        mean = origin.ravel() + total / count
        return self._by_channel(mean).astype(np.float32), self._by_channel(deviation).astype(np.float32)

    def in_own_units(self) -> "Dataset":
        """With a table's scaling undone, so that all kinds of data are as a user has them."""
        if not (self.scaling and self.is_standardised):
            return self
        mean, deviation = map(self._by_channel, self.scaling)
        inputs = {name: getattr(self, name) for name in ("x_train", "x_test", "x_validation")}
        unscaled = {name: each * deviation + mean for name, each in inputs.items() if each is not None}
        return replace(self, is_standardised=False, **unscaled)

    def _by_channel(self, values: NDArray[Any]) -> NDArray[Any]:
        return values.reshape(-1, *[1] * (self.x_train.ndim - 2))

    @cached_property
    def brightest(self) -> float:
        """The value of a white pixel, for a model that has a preprocessing of its own."""
        least, most = self.x_train.min(), self.x_train.max()
        if least < 0 or most > 255 or (most > 1 and self.x_train.dtype != np.uint8 and (self.x_train % 1).any()):
            raise InputError(f"an hf: model needs pixels from 0 to 1 or 0 to 255, and these are {least:g} to {most:g}.")
        return 255.0 if most > 1 else 1.0


def _digest(heading: object, arrays: Sequence[NDArray[Any] | None]) -> str:
    digest = hashlib.sha256(repr(heading).encode())
    for array in arrays:
        if array is not None:
            digest.update(repr(array.tolist()).encode() if array.dtype.kind == "O" else array.data)
    return digest.hexdigest()[:16]


def as_texts(texts: Sequence[str]) -> NDArray[Any]:
    return np.array(texts, dtype=object)  # Fixed-width strings would all be as long as the longest.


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


def find_class(written: str, places: Mapping[str, int], key: str) -> int:
    """The place of the class that a scenario names under `key`."""
    if written in places:
        return places[written]
    alike = [name for name in places if _plain_class(name) == _plain_class(written)]
    if len(alike) > 1:
        raise SettingError(key, f"{written!r} could mean {' or '.join(map(repr, alike))}. Write one of them in quotes.")
    if not alike:
        raise SettingError(key, unknown_name("training class", written, places))
    return places[alike[0]]


def _plain_class(name: str) -> str | float:
    """Tables fold the case of their labels, and YAML drops the zeros of 07 and 1.50."""
    if re.fullmatch(r"[-+]?\d{1,15}(\.\d+)?", name):
        return float(name)
    return plain_key(unicodedata.normalize("NFC", name).casefold())


def _in_natural_order(name: str) -> tuple[list[Any], str]:
    pieces = re.split(r"(^-?\d{1,18}|\d{1,18})", name)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], name
