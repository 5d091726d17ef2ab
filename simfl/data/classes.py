"""What is doubtful about the classes of a data set, from whatever source. None of it stops a run."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl.data.dataset import Dataset
from simfl.scenario.spelling import NUMBER

_MOST_LISTED = 5
_SAMPLES_PER_CLASS = 10  # Where classes are this large on average, one of a single sample stands out.
_FEW_CLASSES = 26  # An alphabet is still a likely set of classes.
_WIDE_ROW = 200  # From here on, a row is likely to be a flattened image or an embedding.


def some_of(items: Sequence[str]) -> str:
    more = f" and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(items[:_MOST_LISTED]) + more


def rare_classes(dataset: Dataset, lines: NDArray[np.int64] | None) -> tuple[str, ...]:
    """`lines` are those of the training samples in their file, if it has lines."""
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


def unseen_classes(unseen_labels: NDArray[Any], test_count: int) -> tuple[str, ...]:
    """`unseen_labels` has the name or number of each test sample whose class the training set lacks."""
    if not len(unseen_labels):
        return ()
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
