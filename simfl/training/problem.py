"""What a model is trained to predict, and how its predictions are judged."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from simfl.data.dataset import UNSEEN
from simfl.scenario.schema import Train

Metrics = dict[str, float]
Tallies = dict[str, tuple[float, int]]
"""Each metric as a sum and a count, so that the tallies of several slices add up."""


class Problem(ABC):
    def for_training(self, train: Train) -> Self:
        """The same problem, with the loss that the scenario's `train` asks for."""
        return self

    @abstractmethod
    def stand_in_labels(self, count: int, device: str) -> Tensor:
        """The labels of a batch, for when there is no data."""

    @abstractmethod
    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The mean over a batch."""

    @abstractmethod
    def sample_losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The loss of each sample."""

    @abstractmethod
    def tally(self, outputs: Tensor, labels: Tensor) -> Tallies:
        """The metrics of some test samples."""


@dataclass(frozen=True)
class Classification(Problem):
    label_smoothing: float = 0.0

    def for_training(self, train: Train) -> Self:
        return replace(self, label_smoothing=train.label_smoothing or 0.0)

    def stand_in_labels(self, count: int, device: str) -> Tensor:
        return torch.zeros(count, dtype=torch.int64, device=device)

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return cross_entropy(outputs, labels, label_smoothing=self.label_smoothing)

    def sample_losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return cross_entropy(outputs, labels, label_smoothing=self.label_smoothing, reduction="none")

    def tally(self, outputs: Tensor, labels: Tensor) -> Tallies:
        """A sample of a class that training never sees is wrong, and has no loss."""
        is_right = (outputs.argmax(dim=1) == labels) & ~outputs.isnan().any(dim=1)
        return {
            "accuracy": (int(is_right.sum()), len(labels)),
            "loss": (float(cross_entropy(outputs, labels, reduction="sum")), int((labels != UNSEEN).sum())),
        }


CLASSIFICATION = Classification()
