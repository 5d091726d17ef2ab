"""A set's labels, checked and turned into class numbers or a regression's targets, and the doubts about classes."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl import limits
from simfl.data.dataset import Dataset, numbered
from simfl.errors import InputError, some_of
from simfl.scenario.settings import NUMBER

_SAMPLES_PER_CLASS = 10  # Where classes are this large on average, one of a single sample stands out.
_FEW_CLASSES = 26  # An alphabet is still a likely set of classes.
_WIDE_ROW = 200  # From here on, a row is likely to be a flattened image or an embedding.
_IF_A_QUANTITY = "To predict a quantity, set data.task to regression."


def as_targets(name: str, values: NDArray[Any], sample_count: int) -> NDArray[np.float64]:
    targets = np.array(values.tolist()) if values.dtype.kind == "O" else values
    if targets.ndim not in (1, 2) or len(targets) != sample_count or not targets.size:
        raise InputError(
            f"{name} must hold a number or a row of numbers for each of {sample_count} samples, not {targets.shape}."
        )
    if targets.dtype.kind not in "biuf":
        odd = next((each for each in values.ravel().tolist() if not isinstance(each, int | float)), values.item(0))
        raise InputError(f"a regression predicts numbers, and {name} holds {odd!r}. For classes, leave data.task out.")
    if not np.isfinite(targets).all():
        raise InputError(f"{name} holds NaN or infinite values. Leave those samples out.")
    return np.array(targets.reshape(sample_count, -1), np.float64, order="C")


def class_names(training_labels: NDArray[Any]) -> tuple[str, ...]:
    return numbered(training_labels.ravel())[0] if training_labels.dtype.kind in "OU" else ()


def as_classes(name: str, labels: NDArray[Any], sample_count: int, training_labels: NDArray[Any]) -> NDArray[np.int64]:
    """Only the training set's names get a number, so a class that it lacks leaves the model as it is."""
    if labels.shape not in [(sample_count,), (sample_count, 1)]:
        hint = f" {_IF_A_QUANTITY}" if labels.ndim == 2 and len(labels) == sample_count else ""
        raise InputError(f"{name} must hold one label for each of {sample_count} samples, not {labels.shape}.{hint}")
    if training_labels.dtype.kind in "OU":
        both = np.concatenate([training_labels, labels], axis=None, dtype=object)
        if any(label is None or label != label for label in set(both)):  # As pandas gives an empty cell.
            raise InputError("some labels are None or NaN. Leave those samples out.")
        labels = numbered(both, known=training_labels.size)[1][training_labels.size :]
    if labels.dtype.kind not in "biuf" or not (np.isfinite(labels) & (labels >= 0) & (labels % 1 == 0)).all():
        raise InputError(f"{name} must hold class numbers: whole numbers from 0. {_IF_A_QUANTITY}")
    limits.check(f"{name} must number its classes from 0. Its highest", int(labels.max(initial=0)), limits.CLASSES)
    return labels.reshape(-1).astype(np.int64)


def unseen_classes(
    set_name: str, given: NDArray[Any], is_unseen: NDArray[np.bool_], training_label: object
) -> tuple[str, ...]:
    """A warning on the samples whose class the training set lacks. `given` has each sample's name or number."""
    if is_unseen.all():
        raise InputError(
            f"no class of the {set_name} set, such as {given.item(0)!r}, is among those of the training set, "
            f"such as {training_label!r}. Write the labels of both alike."
        )
    if not (count := np.count_nonzero(is_unseen)):
        return ()
    names = some_of([repr(label) for label in dict.fromkeys(given[is_unseen].tolist())])
    return (
        f"{count:,} of the {len(given):,} {set_name} samples have a class that the training set lacks: {names}. "
        f"They count as wrong, so accuracy cannot pass {1 - count / len(given):.1%}, and the loss "
        "leaves them out. If that is not meant, correct their labels or remove them.",
    )


def rare_classes(dataset: Dataset, lines: NDArray[np.int64] | None) -> tuple[str, ...]:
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


def like_a_quantity(dataset: Dataset) -> tuple[str, ...]:
    """Many numbers as labels are doubtful for a few features or a series, and always if they skip most of a range."""
    if not all(re.fullmatch(NUMBER, name) for name in dataset.class_names):
        return ()
    values = sorted(float(name.replace(",", ".")) for name in dataset.class_names)
    values = values or list(map(float, np.flatnonzero(np.bincount(dataset.y_train))))
    width = len({column.partition("=")[0] for column in dataset.columns}) or dataset.input_shape[0]
    has_few_features = len(dataset.input_shape) == 1 and not dataset.vocabulary_size and width < _WIDE_ROW
    if len(values) <= _FEW_CLASSES or not (has_few_features or dataset.is_series or values[-1] > 2 * len(values)):
        return ()
    return (
        f"The label has {len(values):,} different numbers from {values[0]:.9g} to {values[-1]:.9g}, "
        "and looks like a quantity. simfl takes each number as a class, so a near miss counts as wrong. "
        "If it is a quantity, set data.task to regression. "
        f"If they are classes, set data.classes to {len(values)}, which ends this warning.",
    )
