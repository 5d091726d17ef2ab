"""One update of the parameters. The optimiser's state is a plain mapping, which is changed in place.

These are PyTorch's functional forms, because constructing an Optimizer imports the compiler, which takes seconds.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from simfl.training.arithmetic import Tensors

_ONE_BY_ONE: dict[str, Any] = {"foreach": False, "fused": False, "maximize": False}
_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False}


@dataclass(frozen=True)
class Optimiser:
    is_adam: bool = False
    momentum: float = 0.0
    weight_decay: float = 0.0
    clip_norm: float | None = None

    @property
    def has_state(self) -> bool:
        return self.is_adam or bool(self.momentum)

    def zero_state(self, parameters: Tensors) -> Tensors:
        if not self.is_adam:
            return {name: torch.zeros_like(p) for name, p in parameters.items() if self.momentum}
        state = {f"{name} {kind}": torch.zeros_like(p) for name, p in parameters.items() for kind in ("mean", "square")}
        return state | {f"{name} steps": torch.zeros(()) for name in parameters}

    def descend(self, parameters: Tensors, state: Tensors, lr: float) -> None:
        """Parameters without a gradient stay as they are."""
        gradients = {name: p.grad for name, p in parameters.items() if p.grad is not None}
        if self.has_state or self.weight_decay or self.clip_norm:  # Only plain SGD takes a sparse gradient.
            gradients = {name: each.to_dense() if each.is_sparse else each for name, each in gradients.items()}
        if self.clip_norm:
            norm = torch.stack([gradient.norm() for gradient in gradients.values()]).norm()
            scale = (self.clip_norm / (norm + 1e-6)).clamp(max=1)
            gradients = {name: gradient * scale for name, gradient in gradients.items()}
        moving = {name: parameters[name] for name in gradients}
        (self._adam if self.is_adam else self._sgd)(moving, gradients, state, lr)

    def _sgd(self, parameters: Tensors, gradients: Tensors, state: Tensors, lr: float) -> None:
        velocities = [state.get(name) for name in gradients]
        settings: dict[str, Any] = {
            "lr": lr,
            "momentum": self.momentum,
            "weight_decay": self.weight_decay,
            **_ONE_BY_ONE,
        }
        sgd([*parameters.values()], [*gradients.values()], velocities, dampening=0, nesterov=False, **settings)
        state |= {name: v for name, v in zip(gradients, velocities, strict=True) if v is not None}

    def _adam(self, parameters: Tensors, gradients: Tensors, state: Tensors, lr: float) -> None:
        state |= self.zero_state({name: p for name, p in parameters.items() if f"{name} steps" not in state})
        means, squares, steps = (
            [state[f"{name} {kind}"] for name in gradients] for kind in ("mean", "square", "steps")
        )
        settings: dict[str, Any] = {"lr": lr, "weight_decay": self.weight_decay, **_ADAM, **_ONE_BY_ONE}
        adam([*parameters.values()], [*gradients.values()], means, squares, [], steps, **settings)


PLAIN_SGD = Optimiser()
