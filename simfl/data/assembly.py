"""From samples as a reader finds them to a data set."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl.data.dataset import UNSEEN, Dataset, numbered
from simfl.data.holdout import split
from simfl.data.inputs import as_inputs, doubts_about_inputs
from simfl.data.labelled import Labelled, Parts
from simfl.data.labels import as_classes, as_targets, class_names, rare_classes, unseen_classes
from simfl.errors import InputError
from simfl.scenario.data import Data


def assemble(parts: Parts, data: Data) -> Dataset:
    """Hold out the sets that the source lacks, and check them all."""
    source, count = parts.train, len(parts.train.labels)
    if not count or (parts.test and not len(parts.test.labels)):
        raise InputError("it holds no samples.")
    if len(source.inputs) != count:
        raise InputError(f"y_train must hold one label for each of {len(source.inputs)} samples, not {count}.")
    if source.clients is not None and source.clients.shape != (count,):
        raise InputError(f"{count} training samples need one client each, not {source.clients.shape}.")
    if parts.validation and data.validation_share:
        raise InputError("this data has a validation set already. Leave validation_share out.")
    if data.is_regression:
        source = replace(source, labels=as_targets("y_train", source.labels, count))
    places = split(source.labels, source.clients, data, has_test=bool(parts.test))
    is_whole = len(places.train) == count
    train = source if is_whole else source[places.train]
    validation = source[places.validation] if data.validation_share else None
    dataset = from_sets(train, parts.test or source[places.test], validation, data)
    if parts.validation:
        try:
            dataset = _with_validation(dataset, train, parts.validation, data)
        except InputError as error:
            if not parts.test:
                raise
            dataset = without_validation(dataset, str(error))
    dataset = replace(dataset, is_test_held_out=not parts.test, warnings=parts.warnings + dataset.warnings)
    return dataset if is_whole else replace(dataset, origins=places.train, source_count=count)


def from_sets(
    train: Labelled, test: Labelled, validation: Labelled | None, data: Data, lines: NDArray[np.int64] | None = None
) -> Dataset:
    """`lines` are those of the training samples in their file, for messages."""
    x_train, y_train = _checked("train", train, train, data)
    x_test, y_test = _checked("test", test, train, data)
    test_owners, doubts = _test_owners(train, test)
    dataset = Dataset(
        x_train=x_train,
        y_train=y_train,
        x_test=x_test,
        y_test=y_test,
        class_names=() if data.is_regression else class_names(train.labels),
        owners=None if train.clients is None else numbered(train.clients)[1],
        test_owners=test_owners,
    )
    y_test, unseen = _beside_training("test", dataset, x_test, y_test, train, test)
    rare = () if data.is_regression else rare_classes(dataset, lines)
    dataset = replace(
        dataset,
        y_test=y_test,
        given_y_test=dataset.y_test if unseen and not dataset.class_names else None,
        warnings=doubts_about_inputs(np.asarray(train.inputs), data) + rare + unseen + doubts,
    )
    return _with_validation(dataset, train, validation, data) if validation else dataset


def without_validation(dataset: Dataset, cause: str) -> Dataset:
    """Beside a test set, an .npz may hold any other arrays, so those that fit no validation set stop nothing."""
    warnings = (*dataset.warnings, f"The validation set is not used: {cause}")
    return replace(dataset, x_validation=None, y_validation=None, warnings=warnings)


def _with_validation(dataset: Dataset, train: Labelled, validation: Labelled, data: Data) -> Dataset:
    inputs, labels = _checked("validation", validation, train, data)
    if (inputs.dtype.kind == "O") != dataset.is_text or not len(inputs):
        raise InputError("x_validation must hold samples like those of x_train.")
    labels, unseen = _beside_training("validation", dataset, inputs, labels, train, validation)
    return replace(dataset, x_validation=inputs, y_validation=labels, warnings=dataset.warnings + unseen)


def _checked(name: str, part: Labelled, train: Labelled, data: Data) -> tuple[NDArray[Any], NDArray[Any]]:
    inputs = as_inputs(f"x_{name}", part.inputs, data)
    if data.is_regression:
        return inputs, as_targets(f"y_{name}", part.labels, len(inputs))
    return inputs, as_classes(f"y_{name}", part.labels, len(inputs), train.labels)


def _beside_training(
    name: str, dataset: Dataset, inputs: NDArray[Any], labels: NDArray[Any], train: Labelled, given: Labelled
) -> tuple[NDArray[Any], tuple[str, ...]]:
    """The labels of a set that fits the training set, with UNSEEN for any class that this lacks, and a warning."""
    if inputs.shape[1:] != dataset.input_shape:
        shapes = f"{train.inputs.shape[1:]} and {given.inputs.shape[1:]}"
        raise InputError(f"the samples of x_train and x_{name} differ in shape: {shapes}.")
    if dataset.is_regression:
        if labels.shape[1] != dataset.outputs:
            raise InputError(f"y_train has {dataset.outputs} targets a sample, and y_{name} has {labels.shape[1]}.")
        return labels, ()
    is_unseen = ~np.isin(labels, dataset.y_train)
    written = given.labels.ravel() if dataset.class_names else labels
    return np.where(is_unseen, UNSEEN, labels), unseen_classes(name, written, is_unseen, train.labels.item(0))


def _test_owners(train: Labelled, test: Labelled) -> tuple[NDArray[np.int64] | None, tuple[str, ...]]:
    if train.clients is None or test.clients is None:
        return None, ()
    if test.clients.shape != (count := len(test.labels),):
        return None, (f"The test set's clients are not used: {count} samples need one each, not {test.clients.shape}.",)
    names, numbers = numbered(np.concatenate([train.clients, test.clients], dtype=object), known=len(train.clients))
    return np.where(numbers < len(names), numbers, -1)[len(train.clients) :], ()
