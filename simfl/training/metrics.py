"""From a model's answers to its metrics: on a whole set of samples, and for each client or group."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfl.data.client_data import DataSource
from simfl.data.dataset import UNSEEN, Dataset
from simfl.data.partition import Indices
from simfl.scenario.metrics import BY_CLASS, UNSEEN_CLASS
from simfl.training.problem import NO_ANSWER

Metrics = dict[str, float]
Array = NDArray[Any]
ScoreTable = dict[str, NDArray[np.float64]]
"""Each metric with a value for each client or group. It is NaN for one that has nothing to be scored on."""


class Answered(NamedTuple):
    """Test samples, each with the client that it is scored for and the answer of that client's model."""

    clients: Indices
    samples: Indices
    answers: Array


class Judge(ABC):
    names: tuple[str, ...]
    """The metrics of a whole set, but for those by class."""
    test_labels: Array
    validation_labels: Array | None
    classes: dict[int, str]
    """The name of each class that the test set has, by its number."""

    @abstractmethod
    def metrics(self, answers: Array, labels: Array) -> Metrics:
        """Those of `names`, and those by class."""

    @abstractmethod
    def in_own_units(self, outputs: Array) -> Array:
        """The model's outputs as a user's metric gets them."""

    @abstractmethod
    def on_own_samples(self, answered: Answered, holders: Indices) -> ScoreTable:
        """`holders` maps each client to the row of the table that it counts towards."""

    @abstractmethod
    def without_own_samples(self, answers: Sequence[Array], data: DataSource, holders: Indices) -> ScoreTable:
        """`answers` are on the whole test set, of one model for all clients or of one for each."""

    @abstractmethod
    def constant_answer(self) -> Array:
        """The best that can be done without looking at a sample."""

    def constant_scores(self) -> Metrics:
        answers = np.repeat(self.constant_answer(), len(self.test_labels), axis=0)
        scores = self.metrics(answers, self.test_labels)
        return {name: scores[name] for name in self.names}

    @property
    def names_by_class(self) -> list[str]:
        return [f"{kind}_{name}" for kind in BY_CLASS for name in self.classes.values()]


def judge_of(dataset: Dataset) -> Judge:
    return RegressionJudge(dataset) if dataset.is_regression else ClassJudge(dataset)


class ClassJudge(Judge):
    """Named classes that the training set lacks have no number, and count together as one more class."""

    names = ("accuracy", "macro_f1", "balanced_accuracy", "worst_class_recall")

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._count = dataset.num_classes + 1
        self._is_trained = np.bincount(dataset.y_train, minlength=self._count) > 0
        labels = dataset.y_test if dataset.given_y_test is None else dataset.given_y_test
        self.test_labels = self._numbered(labels)
        self.validation_labels = None if dataset.y_validation is None else self._numbered(dataset.y_validation)
        names = [*(dataset.class_names or map(str, range(dataset.num_classes))), UNSEEN_CLASS]
        self.classes = {number: names[number] for number in np.unique(self.test_labels).tolist()}

    def metrics(self, answers: Array, labels: Array) -> Metrics:
        samples, hits = self._tally(answers, labels)
        answered = np.bincount(answers[answers != NO_ANSWER], minlength=self._count)
        recall, precision, is_present = hits / np.maximum(samples, 1), hits / np.maximum(answered, 1), samples > 0
        # As in scikit-learn, a class that is answered but never right counts towards F1 even if it has no sample.
        f1 = (2 * hits / np.maximum(samples + answered, 1))[is_present | (answered > 0)]
        overall = [hits.sum() / len(labels), f1.mean(), recall[is_present].mean(), recall[is_present].min()]
        return dict(zip(self.names, map(float, overall), strict=True)) | {
            f"{kind}_{name}": float(values[number])
            for kind, values in zip(BY_CLASS, (recall, precision), strict=True)
            for number, name in self.classes.items()
            if is_present[number]
        }

    def in_own_units(self, outputs: Array) -> Array:
        return outputs.copy()

    def on_own_samples(self, answered: Answered, holders: Indices) -> ScoreTable:
        labels = self.test_labels[answered.samples]
        return self._table(
            holders, answered.clients, labels, np.ones(len(labels)), self._hits(answered.answers, labels)
        )

    def without_own_samples(self, answers: Sequence[Array], data: DataSource, holders: Indices) -> ScoreTable:
        """The test set's recalls, weighted by each client's own mix of classes."""
        clients, labels, samples = data.label_counts(self._dataset).T
        clients, labels, samples = (each[np.isin(labels, list(self.classes))] for each in (clients, labels, samples))
        tallies = (self._tally(each, self.test_labels) for each in answers)
        recalls = np.array([hits / np.maximum(tested, 1) for tested, hits in tallies])
        return self._table(holders, clients, labels, samples, samples * recalls[clients % len(answers), labels])

    def constant_answer(self) -> Array:
        return np.array([np.bincount(self._dataset.y_test[self._dataset.y_test != UNSEEN]).argmax()])

    def _numbered(self, labels: Array) -> Array:
        return np.where(labels == UNSEEN, self._count - 1, labels)

    def _tally(self, answers: Array, labels: Array) -> tuple[Array, Array]:
        """How many samples each class has, and how many of them are answered rightly."""
        hits = labels[self._hits(answers, labels)]
        return np.bincount(labels, minlength=self._count), np.bincount(hits, minlength=self._count)

    def _hits(self, answers: Array, labels: Array) -> Array:
        """A class that the training set lacks can be answered only by luck, which does not count."""
        return np.asarray((answers == labels) & self._is_trained[labels])

    def _table(self, holders: Indices, clients: Indices, labels: Array, samples: Array, hits: Array) -> ScoreTable:
        cells, places = np.unique(holders[clients] * self._count + labels, return_inverse=True)
        samples, hits, rows = np.bincount(places, samples), np.bincount(places, hits), cells // self._count
        recall, worst = hits / samples, np.full(holders[-1] + 1, np.nan)
        np.fmin.at(worst, rows, recall)
        return {
            "accuracy": _means(recall, rows, len(worst), weights=samples),
            "balanced_accuracy": _means(recall, rows, len(worst)),
            "worst_class_recall": worst,
        }


class RegressionJudge(Judge):
    """Its metrics are in the targets' own units, and are means over the targets if there are several."""

    names = ("mae", "rmse", "r2")

    def __init__(self, dataset: Dataset) -> None:
        assert dataset.target_moments
        self._mean, self._deviation = dataset.target_moments
        self.test_labels, self.validation_labels, self.classes = dataset.y_test, dataset.y_validation, {}

    def metrics(self, answers: Array, labels: Array) -> Metrics:
        table = self._table(answers, labels, np.zeros(len(labels), np.int64), 1)
        return {name: float(values[0]) for name, values in table.items()}

    def in_own_units(self, outputs: Array) -> Array:
        return np.asarray(outputs.reshape(len(outputs), -1) * self._deviation + self._mean)

    def on_own_samples(self, answered: Answered, holders: Indices) -> ScoreTable:
        labels = self.test_labels[answered.samples]
        return self._table(answered.answers, labels, holders[answered.clients], holders[-1] + 1)

    def without_own_samples(self, answers: Sequence[Array], data: DataSource, holders: Indices) -> ScoreTable:
        """One model would give all clients the same scores, which would only hide how they differ."""
        if len(answers) < len(holders):
            return {}
        clients, samples = np.divmod(np.arange(len(holders) * len(self.test_labels)), len(self.test_labels))
        return self.on_own_samples(Answered(clients, samples, np.concatenate(answers)), holders)

    def constant_answer(self) -> Array:
        return np.zeros((1, len(self._mean)))

    @np.errstate(all="ignore")  # A model that has diverged gives NaN or infinity.
    def _table(self, answers: Array, labels: Array, rows: Indices, count: int) -> ScoreTable:
        by_target = []
        for errors, targets in zip((self.in_own_units(answers) - labels).T, labels.T, strict=True):
            squared = _means(errors**2, rows, count)
            variance = _means((targets - _means(targets, rows, count)[rows]) ** 2, rows, count)
            is_constant = variance <= (1e-14 * abs(targets).max(initial=0)) ** 2
            r2 = np.where(is_constant, 1 - np.sign(squared), 1 - squared / variance)  # As scikit-learn has it.
            r2[np.bincount(rows, minlength=count) < 2] = np.nan
            by_target.append([_means(abs(errors), rows, count), np.sqrt(squared), r2])
        return dict(zip(self.names, np.mean(by_target, axis=0), strict=True))


@np.errstate(invalid="ignore")
def _means(values: Array, rows: Indices, count: int, weights: Array | None = None) -> Array:
    """Of the values of each row."""
    totals = np.bincount(rows, values if weights is None else values * weights, count)
    return np.asarray(totals / np.bincount(rows, weights, count))
