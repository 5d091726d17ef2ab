"""Samples as a reader finds them, and the way from there to a data set."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl.data.dataset import Dataset, dataset_from_arrays
from simfl.errors import InputError
from simfl.randomness import stream

_DEFAULT_TEST_SHARE = 0.2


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


def assemble(train: Labelled, test: Labelled | None, test_share: float | None) -> Dataset:
    if not len(train.labels) or (test and not len(test.labels)):
        raise InputError("it holds no samples.")
    if test and test_share:
        raise InputError("this data has a test set already. Leave test_share out.")
    names: tuple[str, ...] = ()
    if train.labels.dtype.kind in "OU":
        names, numbers = numbered([*train.labels, *(test.labels if test else ())])
        train, test_numbers = replace(train, labels=numbers[: len(train.labels)]), numbers[len(train.labels) :]
        if unknown := sorted(set(test_numbers) - set(train.labels)):
            raise InputError(f"the test set has the class {names[unknown[0]]!r}, and the training set has not.")
        test = test and replace(test, labels=test_numbers)
    origins = None
    if test is None:
        is_held_out = _hold_out(train, test_share or _DEFAULT_TEST_SHARE)
        train, test, origins = train[~is_held_out], train[is_held_out], np.flatnonzero(~is_held_out)
    if train.clients is not None and train.clients.shape != (len(train.labels),):
        raise InputError(f"{len(train.labels)} training samples need one client each, not {train.clients.shape}.")
    owners = None if train.clients is None else numbered(train.clients.tolist())[1]
    dataset = dataset_from_arrays(train.inputs, train.labels, test.inputs, test.labels)
    return replace(dataset, class_names=names, owners=owners, origins=origins)


def numbered(written: Sequence[Any]) -> tuple[tuple[str, ...], NDArray[np.int64]]:
    """The distinct names, with 2 before 10, and each item's place among them."""
    plain = {each: unicodedata.normalize("NFC", str(each)) for each in set(written)}
    names = sorted(set(plain.values()), key=_in_natural_order)
    places = {name: place for place, name in enumerate(names)}
    return tuple(names), np.array([places[plain[each]] for each in written], np.int64)


def _in_natural_order(name: str) -> tuple[list[Any], str]:
    pieces = re.split(r"(^-?\d{1,18}|\d{1,18})", name)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], name


def _hold_out(samples: Labelled, share: float) -> NDArray[np.bool_]:
    """The same share of each class, and the same samples under every seed. Each client keeps at least one."""
    random, is_held_out = stream(0, "test split"), np.zeros(len(samples.labels), bool)
    order = random.permutation(len(samples.labels))
    if samples.clients is not None:
        order = np.delete(order, np.unique(numbered(samples.clients.tolist())[1][order], return_index=True)[1])
    labels = samples.labels.reshape(len(samples.labels), -1)[:, 0]
    for label, count in zip(*np.unique(labels, return_counts=True), strict=True):
        is_held_out[order[labels[order] == label][: min(round(share * count), count - 1)]] = True
    if not is_held_out.any():
        raise InputError("there are too few samples of each class to hold out a test set. Is the label a class?")
    return is_held_out
