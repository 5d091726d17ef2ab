"""Passes over one local batch that train nothing, such as those that judge a merge."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from simfl.models.state import in_mode
from simfl.models.zoo import ModelSpec
from simfl.training.arithmetic import Tensors
from simfl.training.problem import CLASSIFICATION, Problem
from simfl.training.resident import ResidentModel


class Probe:
    """The plain loss on one batch, with dropout off and batch-norm's statistics left alone."""

    def __init__(self, model: ResidentModel, spec: "ProbeSpec", inputs: Tensor, labels: Tensor) -> None:
        self._model = model
        self._problem = spec.problem
        self._parameters = model.prepare(spec.frozen)
        self._inputs = inputs
        self._labels = labels
        self.frozen = spec.frozen

    def loss(self, tensors: Tensors) -> Tensor:
        with torch.no_grad():
            return self._loss(tensors)

    def loss_and_gradients(self, tensors: Tensors) -> tuple[Tensor, Tensors]:
        """The gradients are those of the parameters that are not frozen."""
        loss = self._loss(tensors)
        gradients = torch.autograd.grad(loss, list(self._parameters.values()), materialize_grads=True)
        return loss.detach(), dict(zip(self._parameters, gradients, strict=True))

    def _loss(self, tensors: Tensors) -> Tensor:
        self._model.load(tensors)
        self._model.module.eval()
        return self._problem.loss(self._model.forward(self._inputs), self._labels)


ProbeFunction = Callable[..., Sequence[Tensor]]
"""Called with a `Probe`, then weights, then numbers. Returns tensors of one value each."""


@dataclass(frozen=True)
class Embedding:
    """A pass that maps a client's samples to rows of numbers, as `function(module, inputs)` in evaluation mode."""

    model: ModelSpec
    function: Callable[[Any, Tensor], Tensor]
    problem: Problem = CLASSIFICATION

    def run(self, module: nn.Module, inputs: Tensor) -> Tensor:
        with torch.no_grad():
            return self.function(in_mode(module, training=False), inputs)


@dataclass(frozen=True)
class ProbeSpec:
    """All that decides which operators a probe runs, but for the size of its batch."""

    model: ModelSpec
    function: ProbeFunction
    weights_count: int
    numbers_count: int
    frozen: frozenset[str]
    problem: Problem = CLASSIFICATION
