"""What a client computes on one batch: a training step, or a pass that trains nothing.

Workers run this code, and the clock counts its operators.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, Self

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from simfl.errors import InputError
from simfl.models.state import in_mode
from simfl.models.zoo import ModelSpec
from simfl.scenario.schema import Train
from simfl.training.arithmetic import Tensors
from simfl.training.batches import Batch, Extra
from simfl.training.losses import LossSums
from simfl.training.problem import CLASSIFICATION, Problem
from simfl.training.resident import ResidentModel

_ONE_BY_ONE: dict[str, Any] = {"foreach": False, "fused": False, "maximize": False}
_SGD = _ONE_BY_ONE | {"dampening": 0, "nesterov": False}
_ADAM = _ONE_BY_ONE | {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False}


@dataclass(frozen=True)
class Optimiser:
    """One update of the parameters. Its state is a plain mapping, which is changed in place.

    It calls PyTorch's functional forms, because constructing an Optimizer imports the compiler, which takes seconds.
    """

    is_adam: bool = False
    momentum: float = 0.0
    weight_decay: float = 0.0
    clip_norm: float | None = None

    @property
    def has_state(self) -> bool:
        return self.is_adam or bool(self.momentum)

    @property
    def is_plain_sgd(self) -> bool:
        return not (self.has_state or self.weight_decay or self.clip_norm)

    def zero_state(self, parameters: Tensors) -> Tensors:
        if not self.is_adam:
            return {name: torch.zeros_like(p) for name, p in parameters.items() if self.momentum}
        state = {f"{name} {kind}": torch.zeros_like(p) for name, p in parameters.items() for kind in ("mean", "square")}
        return state | {f"{name} steps": torch.zeros(()) for name in parameters}

    def resumed(self, state: Tensors, parameters: Tensors) -> Tensors:
        """A copy of the state that lies in memory as the parameters do, which the last bits of a step depend on."""
        owners = {name + kind: each for name, each in parameters.items() for kind in ("", " mean", " square")}
        return {name: torch.empty_like(owners.get(name, each)).copy_(each) for name, each in state.items()}

    def descend(self, parameters: Tensors, state: Tensors, lr: float) -> None:
        """Parameters without a gradient stay as they are."""
        gradients = {name: p.grad for name, p in parameters.items() if p.grad is not None}
        if not gradients:
            return
        if not self.is_plain_sgd:  # Only plain SGD takes a sparse gradient.
            gradients = {name: each.to_dense() if each.is_sparse else each for name, each in gradients.items()}
        if self.clip_norm:
            norm = torch.stack([gradient.norm() for gradient in gradients.values()]).norm()
            scale = (self.clip_norm / (norm + 1e-6)).clamp(max=1)
            gradients = {name: gradient * scale for name, gradient in gradients.items()}
        moving = {name: parameters[name] for name in gradients}
        (self._adam if self.is_adam else self._sgd)(moving, gradients, state, lr)

    def _sgd(self, parameters: Tensors, gradients: Tensors, state: Tensors, lr: float) -> None:
        velocities = [state.get(name) for name in gradients]
        settings: dict[str, Any] = _SGD | {"lr": lr, "momentum": self.momentum, "weight_decay": self.weight_decay}
        sgd([*parameters.values()], [*gradients.values()], velocities, **settings)
        state |= {name: v for name, v in zip(gradients, velocities, strict=True) if v is not None}

    def _adam(self, parameters: Tensors, gradients: Tensors, state: Tensors, lr: float) -> None:
        state |= self.zero_state({name: p for name, p in parameters.items() if f"{name} steps" not in state})
        means, squares, steps = (
            [state[f"{name} {kind}"] for name in gradients] for kind in ("mean", "square", "steps")
        )
        settings: dict[str, Any] = _ADAM | {"lr": lr, "weight_decay": self.weight_decay}
        adam([*parameters.values()], [*gradients.values()], means, squares, [], steps, **settings)


PLAIN_SGD = Optimiser()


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
    extras: Mapping[str, Any] = field(default_factory=dict)
    """What the objective added to the batch."""
    _models: Mapping[str | None, ResidentModel] = field(default_factory=dict)
    _problem: Problem = CLASSIFICATION
    _scores: list[tuple[Tensor, Tensor]] = field(default_factory=list)
    """What `cross_entropy` has been given to train on, with the labels."""

    @property
    def gradients(self) -> Tensors:
        """Those of `parameters`, in `adjust_gradients`. A parameter that the loss has not reached gets zeros."""
        for parameter in self.parameters.values():
            if parameter.grad is None or parameter.grad.is_sparse:
                parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad.to_dense()
        return {name: each.grad for name, each in self.parameters.items() if each.grad is not None}

    @property
    def replayed(self) -> Tensor | None:
        """Inputs drawn from the samples that `Objective.replay` gave, if any."""
        return self.extras.get("replay")

    def cross_entropy(self, scores: Tensor | None = None) -> Tensor:
        """The usual loss of these scores, or by default of the model's. In a regression, that is `train.loss`."""
        scores = self.model(self.inputs) if scores is None else scores
        if scores.requires_grad:
            self._scores.append((scores, self.labels))
        return self._problem.loss(scores, self.labels)

    def module(self, reference: str | None = None) -> Any:
        """The `nn.Module` in training, or one of `references_to_run` in evaluation mode."""
        return self._models[reference].module

    def outputs_and_features(self, layer: str, reference: str | None = None) -> tuple[Tensor, Tensor]:
        """The outputs of the model or of one of `references_to_run`, and what went into the named layer."""
        with torch.set_grad_enabled(torch.is_grad_enabled() and reference is None):
            return self._models[reference].forward_with_features(layer, self.inputs)


class StepObjective(Protocol):
    """What a worker needs of an objective."""

    def loss(self, step: Step) -> Tensor: ...

    def adjust_gradients(self, step: Step) -> None: ...

    def references_to_run(self, names: tuple[str, ...]) -> tuple[str, ...]: ...

    def settings_alone(self) -> "StepObjective": ...


@dataclass(frozen=True)
class StepSpec:
    """All that decides which operators a step runs, but for the size of its batch."""

    model: ModelSpec
    objectives: tuple[StepObjective, ...] = ()
    """The first gives the loss. With none, the loss is the problem's."""
    references: tuple[str, ...] = ()
    frozen: frozenset[str] = frozenset()
    optimiser: Optimiser = PLAIN_SGD
    accumulate: int = 1
    """In how many pieces a batch goes through the model before the one update."""
    problem: Problem = CLASSIFICATION
    extras: tuple[Extra, ...] = ()

    @classmethod
    def of(cls, model: ModelSpec, problem: Problem, train: Train, **others: Any) -> Self:
        """A step with the scenario's `train` settings."""
        optimiser = Optimiser(
            is_adam=train.optimizer == "adam",
            momentum=train.momentum,
            weight_decay=train.weight_decay,
            clip_norm=train.clip_norm,
        )
        return cls(model, optimiser=optimiser, accumulate=train.accumulate, problem=problem, **others)


class Stepper:
    """Trains a resident model. The optimiser's `state` is updated in place, and so are any `losses`."""

    def __init__(
        self,
        model: ResidentModel,
        spec: StepSpec,
        references: Mapping[str, Tensors],
        state: Tensors,
        losses: LossSums | None = None,
    ) -> None:
        self._spec = spec
        self._losses = losses
        # Copies, since what they cache must reach neither the spec nor other jobs.
        self._objectives = [objective.settings_alone() for objective in spec.objectives]
        self._references = references
        self._parameters = model.prepare(spec.frozen)
        self.state = state
        self._models: dict[str | None, ResidentModel] = {None: model}
        for name in (name for each in self._objectives for name in each.references_to_run(spec.references)):
            self._models[name] = model.copy(name)
            self._models[name].load(references[name])
            self._models[name].module.eval()

    def step(self, batch: Batch, lr: float) -> None:
        if not self._objectives and self._spec.accumulate == 1 and self._spec.optimiser.is_plain_sgd:
            # Nothing else needs the gradients, so they need not be written out.
            rates = dict.fromkeys(map(id, self._parameters.values()), float(lr))
            if not self._models[None].descend(batch.inputs, rates, partial(self._loss_gradient, batch.labels)):
                self._loss(batch, rates).backward()
        elif self._spec.accumulate == 1:
            self._loss(batch).backward()
        else:
            for piece in batch.pieces(self._spec.accumulate):
                (self._loss(piece) * (len(piece.labels) / len(batch.labels))).backward()
        with torch.no_grad():
            for objective in self._objectives:
                objective.adjust_gradients(self._view(batch))
            self._spec.optimiser.descend(self._parameters, self.state, lr)
        for parameter in self._parameters.values():
            parameter.grad = None

    def _loss_gradient(self, labels: Tensor, scores: Tensor) -> Tensor:
        if self._losses is not None:
            self._losses.add(self._spec.problem.sample_losses(scores, labels).flatten())
        return self._spec.problem.loss_gradient(scores, labels)

    def _view(self, batch: Batch, rates: dict[int, float] | None = None) -> Step:
        return Step(
            model=partial(self._models[None].forward, rates=rates),
            parameters=self._parameters,
            references=self._references,
            inputs=batch.inputs,
            labels=batch.labels,
            extras=batch.constants | batch.drawn,
            _models=self._models,
            _problem=self._spec.problem,
        )

    def _loss(self, batch: Batch, rates: dict[int, float] | None = None) -> Tensor:
        step = self._view(batch, rates)
        loss = self._objectives[0].loss(step) if self._objectives else step.cross_entropy()
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            raise InputError(f"{type(self._objectives[0]).__name__}.loss must return a tensor of one value.")
        if self._losses is not None:
            self._losses.add(_sample_losses(step, loss))
        return loss


def _sample_losses(step: Step, loss: Tensor) -> Tensor:
    """The usual loss without any penalty. Under an objective that has no such term, each sample has the batch's."""
    if not step._scores:
        return loss.detach().reshape(1).expand(len(step.labels))
    scores, labels = step._scores[0]
    return step._problem.sample_losses(scores.detach(), labels).flatten()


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
