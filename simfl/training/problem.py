"""What a model is trained to predict: the loss of a batch, and the answer that its outputs stand for."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, huber_loss, l1_loss, mse_loss

from simfl.data.dataset import UNSEEN, Dataset, find_class
from simfl.scenario.schema import Train
from simfl.scenario.settings import SettingError

NO_ANSWER = -1
"""The class of a sample whose scores hold NaN."""
_REGRESSION_LOSSES: dict[str, Callable[..., Tensor]] = {"mse": mse_loss, "mae": l1_loss, "huber": huber_loss}
_BOUNDED_ENDINGS = ("Relu", "Sigmoid", "Softplus", "Softmax", "Exp", "Abs", "Tanh", "Clamp")


class Problem(ABC):
    @abstractmethod
    def stand_in_labels(self, count: int, device: str) -> Tensor:
        """The labels of a batch, for when there is no data."""

    @abstractmethod
    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The mean over a batch."""

    def loss_gradient(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """That of `loss`, with respect to the outputs."""
        with torch.enable_grad():
            outputs = outputs.detach().requires_grad_()
            return torch.autograd.grad(self.loss(outputs, labels), outputs)[0]

    @abstractmethod
    def sample_losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The loss of each sample."""

    @abstractmethod
    def total_loss(self, outputs: Tensor, labels: Tensor) -> tuple[float, int]:
        """The sum of some test samples' losses, and how many have one."""

    @abstractmethod
    def answers(self, outputs: Tensor) -> Tensor:
        """All that the metrics need to know of the outputs."""

    @abstractmethod
    def output_warnings(self, evaluated: Tensor, trained: Tensor) -> Iterator[str]:
        """About a model's last operation, going by its outputs in both modes."""


@dataclass(frozen=True)
class Classification(Problem):
    label_smoothing: float = 0.0
    class_weights: tuple[float, ...] = ()

    def stand_in_labels(self, count: int, device: str) -> Tensor:
        return torch.zeros(count, dtype=torch.int64, device=device)

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        if not self.class_weights:
            return cross_entropy(outputs, labels, label_smoothing=self.label_smoothing)
        # PyTorch's mean divides by the batch's weights, which would cancel them on a client that holds one class.
        weights = outputs.new_tensor(self.class_weights)
        return cross_entropy(outputs, labels, weights, label_smoothing=self.label_smoothing, reduction="none").mean()

    def loss_gradient(self, outputs: Tensor, labels: Tensor) -> Tensor:
        if self.class_weights or self.label_smoothing or outputs.ndim != 2:
            return super().loss_gradient(outputs, labels)
        # Autograd's own two operators, which give its bits.
        at_logarithms = torch.zeros_like(outputs).scatter_(1, labels[:, None], -1 / len(labels))
        return torch._log_softmax_backward_data(at_logarithms, outputs.log_softmax(1), 1, outputs.dtype)

    def sample_losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return cross_entropy(outputs, labels, label_smoothing=self.label_smoothing, reduction="none")

    def total_loss(self, outputs: Tensor, labels: Tensor) -> tuple[float, int]:
        return float(cross_entropy(outputs, labels, reduction="sum")), int((labels != UNSEEN).sum())

    def answers(self, outputs: Tensor) -> Tensor:
        return outputs.argmax(dim=1).masked_fill(outputs.isnan().any(dim=1), NO_ANSWER)

    def output_warnings(self, evaluated: Tensor, trained: Tensor) -> Iterator[str]:
        is_softmax = any((each >= 0).all() and ((each.sum(1) - 1).abs() < 1e-2).all() for each in (evaluated, trained))
        if is_softmax or _last_operation(trained) == "Sigmoid":
            yield (
                f"The model ends in a {'softmax' if is_softmax else 'sigmoid'}, and cross-entropy applies a softmax of "
                "its own. That slows learning and distorts the loss. Return the raw scores."
            )


@dataclass(frozen=True)
class Regression(Problem):
    """Its labels are standardised, so that one learning rate suits a target in any unit."""

    outputs: int
    loss_name: str = "mse"

    def stand_in_labels(self, count: int, device: str) -> Tensor:
        return torch.zeros(count, self.outputs, device=device)

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return self._loss(outputs, labels, "mean")

    def sample_losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return self._loss(outputs, labels, "none").mean(dim=1)

    def total_loss(self, outputs: Tensor, labels: Tensor) -> tuple[float, int]:
        return float(self.sample_losses(outputs, labels).sum()), len(labels)

    def answers(self, outputs: Tensor) -> Tensor:
        return outputs.reshape(-1, self.outputs)

    def output_warnings(self, evaluated: Tensor, trained: Tensor) -> Iterator[str]:
        if (ending := _last_operation(trained)) in _BOUNDED_ENDINGS:
            yield (
                f"The model ends in {ending}, which bounds its outputs. It must predict the standardised target, "
                "which is negative below the mean and has no bound. End it with a linear layer."
            )

    def _loss(self, outputs: Tensor, labels: Tensor, reduction: str) -> Tensor:
        # A model may squeeze its one output, which would then be broadcast against the labels.
        return _REGRESSION_LOSSES[self.loss_name](self.answers(outputs), labels.to(outputs.dtype), reduction=reduction)


CLASSIFICATION = Classification()


def problem_of(dataset: Dataset) -> Problem:
    """With the plain loss, by which models are tested."""
    return Regression(dataset.outputs) if dataset.is_regression else CLASSIFICATION


def training_problem(dataset: Dataset, train: Train) -> Problem:
    """With the loss that the scenario's `train` asks for."""
    if not dataset.is_regression:
        if train.loss:
            raise SettingError("loss", "this is for regression. A classifier trains with cross-entropy.")
        return Classification(train.label_smoothing or 0.0, _class_weights(dataset, train))
    for key in ("label_smoothing", "class_weights"):
        if getattr(train, key):
            raise SettingError(key, f"{key} needs classes, and this is a regression. Leave it out.")
    return Regression(dataset.outputs, train.loss or "mse")


def _class_weights(dataset: Dataset, train: Train) -> tuple[float, ...]:
    if not train.class_weights:
        return ()
    if train.class_weights == "balanced":
        counts = np.bincount(dataset.y_train, minlength=dataset.num_classes)
        return tuple((np.sign(counts) * counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1))).tolist())
    places = {name: at for at, name in enumerate(dataset.class_names or map(str, range(dataset.num_classes)))}
    weights = {find_class(str(name), places, "class_weights"): weight for name, weight in train.class_weights.items()}
    return tuple(weights.get(place, 1.0) for place in places.values())


def _last_operation(outputs: Tensor) -> str:
    """The one that made them, apart from any change of shape."""
    step = outputs.grad_fn
    while step and step.name().startswith(("View", "Squeeze", "Unsqueeze")):
        step = step.next_functions[0][0]
    return step.name().partition("Backward")[0] if step else ""
