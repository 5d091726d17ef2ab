"""One local training step. Workers run this code, and the clock counts its operators."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any, Protocol, Self

import torch
from torch import Tensor

from simfl.errors import InputError
from simfl.models.zoo import ModelSpec
from simfl.scenario.schema import Train
from simfl.training.arithmetic import Tensors
from simfl.training.optimisers import PLAIN_SGD, Optimiser
from simfl.training.resident import ResidentModel


@dataclass(frozen=True)
class Batch:
    inputs: Tensor
    labels: Tensor
    in_task: Tensor | None = None
    replayed: Tensor | None = None

    def pieces(self, count: int) -> list["Batch"]:
        inputs, labels = self.inputs.chunk(count), self.labels.chunk(count)
        # So that each piece has some, a few may be replayed twice.
        replayed = cycle([None] if self.replayed is None else self.replayed.chunk(len(inputs)))
        return [Batch(x, y, self.in_task, old) for x, y, old in zip(inputs, labels, replayed, strict=False)]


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
    in_task: Tensor | None = None
    """Whether each class belongs to the client's current task. None if the scenario has no tasks."""
    replayed: Tensor | None = None
    """Inputs drawn from the samples that the objective asked to replay, if any."""
    _models: Mapping[str | None, ResidentModel] = field(default_factory=dict)
    _features_layer: str = ""

    def cross_entropy(self, scores: Tensor | None = None) -> Tensor:
        scores = self.model(self.inputs) if scores is None else scores
        return torch.nn.functional.cross_entropy(scores, self.labels, label_smoothing=self.label_smoothing)

    def module(self, reference: str | None = None) -> Any:
        """The `nn.Module` in training, or one of `references_to_run` in evaluation mode."""
        return self._models[reference].module

    def scores_and_features(self) -> tuple[Tensor, Tensor]:
        """The features are what goes into the last layer. This needs `references_to_run`."""
        return self._models[None].forward_with_features(self._features_layer, self.inputs)

    def reference_features(self, name: str) -> Tensor:
        """The same under one of `references_to_run`, in evaluation mode."""
        with torch.no_grad():
            return self._models[name].forward_with_features(self._features_layer, self.inputs)[1]


class Loss(Protocol):
    def loss(self, step: Step) -> Tensor: ...

    def settings_alone(self) -> "Loss": ...


@dataclass(frozen=True)
class Recipe:
    """All that decides which operators a step runs, but for the size of its batch."""

    model: ModelSpec
    objective: Loss | None = None
    """None is plain cross-entropy."""
    references: tuple[str, ...] = ()
    frozen: frozenset[str] = frozenset()
    optimiser: Optimiser = PLAIN_SGD
    accumulate: int = 1
    """In how many pieces a batch goes through the model before the one update."""
    label_smoothing: float = 0.0
    references_to_run: tuple[str, ...] = ()
    features_layer: str = ""
    has_task: bool = False
    replayed: int = 0
    """How many old samples there are to replay. Each batch is joined by as many as it has new ones, or by all."""

    @classmethod
    def of(
        cls,
        model: ModelSpec,
        train: Train,
        objective: Loss | None = None,
        references: tuple[str, ...] = (),
        frozen: frozenset[str] = frozenset(),
    ) -> Self:
        optimiser = Optimiser(train.optimizer == "adam", train.momentum, train.weight_decay, train.clip_norm)
        return cls(model, objective, references, frozen, optimiser, train.accumulate, train.label_smoothing or 0.0)


class Stepper:
    """Trains a resident model. The optimiser's `state` is updated in place."""

    def __init__(self, model: ResidentModel, recipe: Recipe, references: Mapping[str, Tensors], state: Tensors) -> None:
        self._recipe = recipe
        # A copy, since what it caches must reach neither the recipe nor other jobs.
        self._objective = recipe.objective and recipe.objective.settings_alone()
        self._references = references
        self._parameters = model.prepare(recipe.frozen)
        self.state = state
        self._models: dict[str | None, ResidentModel] = {None: model}
        for name in recipe.references_to_run:
            self._models[name] = model.twin(name)
            self._models[name].load(references[name])
            self._models[name].module.eval()

    def step(self, batch: Batch, lr: float) -> None:
        if self._recipe.accumulate == 1:
            self._loss(batch).backward()
        else:
            for piece in batch.pieces(self._recipe.accumulate):
                (self._loss(piece) * (len(piece.labels) / len(batch.labels))).backward()
        with torch.no_grad():
            self._recipe.optimiser.descend(self._parameters, self.state, lr)
        for parameter in self._parameters.values():
            parameter.grad = None

    def _loss(self, batch: Batch) -> Tensor:
        recipe = self._recipe
        given = (batch.inputs, batch.labels, recipe.label_smoothing, batch.in_task, batch.replayed)
        step = Step(
            self._models[None].forward, self._parameters, self._references, *given, self._models, recipe.features_layer
        )
        loss = self._objective.loss(step) if self._objective else step.cross_entropy()
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            raise InputError(f"{type(recipe.objective).__name__}.loss must return a tensor of one value.")
        return loss
