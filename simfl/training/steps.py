"""One local training step. Workers run this code, and the clock counts its operators."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol, Self

import torch
from torch import Tensor
from torch.optim.sgd import sgd

from simfl.models.zoo import ModelSpec
from simfl.scenario.schema import Train
from simfl.training.arithmetic import Tensors
from simfl.training.resident import ResidentModel


@dataclass(frozen=True)
class Step:
    """What an objective sees of a step."""

    model: Callable[[Tensor], Tensor]
    parameters: Tensors
    """The parameters that train in this step."""
    references: Mapping[str, Tensors]
    """The fixed weights that the objective asked for."""
    inputs: Tensor
    labels: Tensor

    def cross_entropy(self) -> Tensor:
        return torch.nn.functional.cross_entropy(self.model(self.inputs), self.labels)


class Loss(Protocol):
    def loss(self, step: Step) -> Tensor: ...


@dataclass(frozen=True)
class Recipe:
    """All that decides which operators a step runs, but for the size of its batch."""

    model: ModelSpec
    objective: Loss | None = None
    """None is plain cross-entropy."""
    references: tuple[str, ...] = ()
    frozen: frozenset[str] = frozenset()
    momentum: float = 0.0
    weight_decay: float = 0.0
    clip_norm: float | None = None
    accumulate: int = 1
    """In how many pieces a batch goes through the model before the one update."""

    @classmethod
    def of(
        cls,
        model: ModelSpec,
        train: Train,
        objective: Loss | None = None,
        references: tuple[str, ...] = (),
        frozen: frozenset[str] = frozenset(),
    ) -> Self:
        optimiser = (train.momentum, train.weight_decay, train.clip_norm, train.accumulate)
        return cls(model, objective, references, frozen, *optimiser)


class Stepper:
    """SGD on a resident model. `velocities` is all of the optimiser's state, and is updated in place."""

    def __init__(
        self, model: ResidentModel, recipe: Recipe, references: Mapping[str, Tensors], velocities: Tensors
    ) -> None:
        self._model = model
        self._recipe = recipe
        self._references = references
        self._parameters = model.prepare(recipe.frozen)
        self.velocities = velocities

    def step(self, inputs: Tensor, labels: Tensor, lr: float) -> None:
        if (pieces := self._recipe.accumulate) == 1:
            self._loss(inputs, labels).backward()
        else:
            for some_inputs, some_labels in zip(inputs.chunk(pieces), labels.chunk(pieces), strict=True):
                (self._loss(some_inputs, some_labels) * (len(some_labels) / len(labels))).backward()
        with torch.no_grad():
            self._descend({name: p.grad for name, p in self._parameters.items() if p.grad is not None}, lr)
        for parameter in self._parameters.values():
            parameter.grad = None

    def _loss(self, inputs: Tensor, labels: Tensor) -> Tensor:
        step = Step(self._model.forward, self._parameters, self._references, inputs, labels)
        objective = self._recipe.objective
        return objective.loss(step) if objective else step.cross_entropy()

    def _descend(self, gradients: Tensors, lr: float) -> None:
        recipe = self._recipe
        if recipe.clip_norm:
            norm = torch.stack([gradient.norm() for gradient in gradients.values()]).norm()
            scale = (recipe.clip_norm / (norm + 1e-6)).clamp(max=1)
            gradients = {name: gradient * scale for name, gradient in gradients.items()}
        velocities = [self.velocities.get(name) for name in gradients]
        # The functional form, because constructing an Optimizer imports the compiler, which takes seconds.
        sgd(
            [self._parameters[name] for name in gradients],
            list(gradients.values()),
            velocities,
            foreach=False,
            fused=False,
            lr=lr,
            momentum=recipe.momentum,
            weight_decay=recipe.weight_decay,
            dampening=0,
            nesterov=False,
            maximize=False,
        )
        self.velocities |= {n: v for n, v in zip(gradients, velocities, strict=True) if v is not None}
