"""One model that serves every client of a process in turn."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from simfl.errors import InputError
from simfl.training.arithmetic import Tensors
from simfl.training.weights import Layout


class ResidentModel:
    """`load` and `prepare` reset all that one client could leave behind for the next."""

    def __init__(self, module: nn.Module, rebuild: Callable[[], nn.Module] | None = None) -> None:
        self.module = module
        self._rebuild = rebuild
        self._twins: dict[str, ResidentModel] = {}
        # Parameters that the model's author froze are its base: they never change, so they never travel.
        self.parameters: Tensors = {n: p for n, p in module.named_parameters() if p.requires_grad}
        self._batch_norms = [layer for layer in module.modules() if isinstance(layer, _BatchNorm)]
        saved = module.state_dict()
        buffers = dict(module.named_buffers())
        # A buffer with infinities is a constant mask, and would make every upload look diverged.
        statistics = {n: b for n, b in buffers.items() if n in saved and _is_finite(b)}
        self._local_buffers = {name: b.clone() for name, b in buffers.items() if name not in statistics}
        sizes_bytes = {name: tensor.nbytes for name, tensor in (self.parameters | statistics).items()}
        self.layout = Layout(sizes_bytes, frozenset(statistics))

    def load(self, tensors: Tensors) -> None:
        own = self._own_tensors()
        with torch.no_grad():
            for name, tensor in (self._local_buffers | tensors).items():
                own[name].copy_(tensor)

    def export(self, device: str | None = None) -> Tensors:
        own = self._own_tensors()
        return {name: plain_copy(own[name]).to(device) for name in self.layout.sizes_bytes}

    def prepare(self, frozen: frozenset[str]) -> Tensors:
        """Enter training mode, and return the parameters that train."""
        self.module.train()
        for name, parameter in self.parameters.items():
            parameter.requires_grad_(name not in frozen)
            parameter.grad = None
        return {name: parameter for name, parameter in self.parameters.items() if name not in frozen}

    def forward(self, inputs: Tensor) -> Tensor:
        # One sample has no batch statistics, so it is normalised with the running ones. If a norm keeps none,
        # the sample goes through twice, since PyTorch refuses a single value.
        if len(inputs) == 1 and not all(layer.track_running_stats for layer in self._batch_norms):
            return self.forward(torch.cat([inputs, inputs]))[:1]
        paused = [layer for layer in self._batch_norms if layer.training] if len(inputs) == 1 else []
        for layer in paused:
            layer.eval()
        scores: Tensor = self.module(inputs)
        for layer in paused:
            layer.train()
        return scores

    def forward_with_features(self, layer_name: str, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The scores, and what went into the named layer."""
        seen: list[Tensor] = []

        def catch(_layer: nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            seen.append(arguments[0].contiguous())  # Also makes a deferred tensor real, once for both uses.
            return seen[-1], *arguments[1:]

        with self.module.get_submodule(layer_name).register_forward_pre_hook(catch):
            scores = self.forward(inputs)
        if not seen:
            raise InputError(f"the model never calls its last layer, {layer_name}, so its features cannot be seen.")
        return scores, seen[-1].flatten(1)[: len(inputs)]

    def twin(self, name: str) -> "ResidentModel":
        """Another resident copy, in evaluation mode."""
        assert self._rebuild
        if name not in self._twins:
            self._twins[name] = ResidentModel(self._rebuild().eval())
        return self._twins[name]

    def _own_tensors(self) -> Tensors:
        # Buffers are looked up afresh, because a module may replace one instead of updating it.
        return self.parameters | dict(self.module.named_buffers())


def plain_copy(tensor: Tensor) -> Tensor:
    return tensor.detach().clone(memory_format=torch.contiguous_format)


def _is_finite(tensor: Tensor) -> bool:
    return tensor.is_meta or bool(tensor.isfinite().all())
