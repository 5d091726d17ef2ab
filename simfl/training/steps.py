"""One local training step. Workers run this code, and the clock counts its operators."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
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
    label_smoothing: float = 0.0
    _with_features: Mapping[str | None, Callable[[Tensor], tuple[Tensor, Tensor]]] = field(default_factory=dict)

    def cross_entropy(self, scores: Tensor | None = None) -> Tensor:
        scores = self.model(self.inputs) if scores is None else scores
        return torch.nn.functional.cross_entropy(scores, self.labels, label_smoothing=self.label_smoothing)

    def scores_and_features(self) -> tuple[Tensor, Tensor]:
        """The features are what goes into the last layer. This needs `references_to_run`."""
        return self._with_features[None](self.inputs)

    def reference_features(self, name: str) -> Tensor:
        """The same under one of `references_to_run`, in evaluation mode."""
        with torch.no_grad():
            return self._with_features[name](self.inputs)[1]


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
    label_smoothing: float = 0.0
    references_to_run: tuple[str, ...] = ()
    last_layer: str = ""

    @classmethod
    def of(
        cls,
        model: ModelSpec,
        train: Train,
        objective: Loss | None = None,
        references: tuple[str, ...] = (),
        frozen: frozenset[str] = frozenset(),
    ) -> Self:
        optimiser = (
            train.momentum,
            train.weight_decay,
            train.clip_norm,
            train.accumulate,
            train.label_smoothing or 0.0,
        )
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
        runners: dict[str | None, ResidentModel] = {None: model}
        for name in recipe.references_to_run:
            runners[name] = model.twin(name)
            runners[name].load(references[name])
        self._with_features = {
            name: partial(runner.forward_with_features, recipe.last_layer) for name, runner in runners.items()
        }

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
        step = Step(
            self._model.forward,
            self._parameters,
            self._references,
            inputs,
            labels,
            self._recipe.label_smoothing,
            self._with_features,
        )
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
