"""One model that serves every client of a process in turn."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from simfl.errors import InputError, RunError
from simfl.models.state import state_of
from simfl.training.arithmetic import Tensors
from simfl.training.weights import Entry, Layout
from simfl.usercode.memento import Memento

if TYPE_CHECKING:  # They need the extension, which may not have been built.
    from simfl.kernels.tuning import TunedModel


class ResidentModel:
    """`holding` and `prepare` reset all that one client could leave behind for the next."""

    def __init__(
        self,
        module: nn.Module,
        rebuild: Callable[[], "ResidentModel"] | None = None,
        kernels: "TunedModel | None" = None,
    ) -> None:
        self.module = module
        self._kernels = kernels
        self._rebuild = rebuild
        self._copies: dict[str, ResidentModel] = {}
        # Parameters that the model's author froze are its base. Unless `forward` changes one, they never travel.
        self.parameters: Tensors = {n: p for n, p in module.named_parameters() if p.requires_grad}
        self._base = {name: each for name, each in module.named_parameters() if not each.requires_grad}
        self._batch_norms = [layer for layer in module.modules() if isinstance(layer, _BatchNorm)]
        self._saved = frozenset(module.state_dict())
        buffers = dict(module.named_buffers())
        self._statistics = [name for name, buffer in buffers.items() if name in self._saved and _can_average(buffer)]
        self._unsaved_buffers = [name for name in buffers if name not in self._saved]

    def layout(self, also: Collection[str] = ()) -> Layout:
        """What travels. `also` names frozen parameters, which are then averaged as statistics are."""
        own, statistics = self._own_tensors(), [*self._statistics, *sorted(also)]
        return Layout({name: Entry.of(own[name]) for name in [*self.parameters, *statistics]}, frozenset(statistics))

    @contextmanager
    def holding(self, tensors: Tensors, is_private: bool = False) -> Iterator[None]:
        """`is_private` promises that no part's code will see the model, which lets the kernels take shortcuts.

        Its class and its globals are shared with other copies, so those are put back at once afterwards.
        """
        with self._first_state.restoring():
            self._copy_in(tensors, is_private)
            yield

    def load(self, tensors: Tensors) -> None:
        """Make it a new model with these weights. Set its mode afterwards, since some models then derive others."""
        self._first_state.restore()
        self._copy_in(tensors)

    def _copy_in(self, tensors: Tensors, is_private: bool = False) -> None:
        own = self._own_tensors()
        with torch.no_grad():
            if self._kernels:
                self._kernels.load(own, tensors, is_private)
            else:
                for name, tensor in tensors.items():
                    own[name].copy_(tensor)

    def export(self, names: Collection[str] | None = None, device: str | None = None) -> Tensors:
        own = self._own_tensors()
        return {name: self._plain_copy(own[name]).to(device) for name in (names or self.layout().entries)}

    def _plain_copy(self, tensor: Tensor) -> Tensor:
        return (
            self._kernels.plain_copy(tensor) if self._kernels and tensor.layout == torch.strided else plain_copy(tensor)
        )

    def changed_buffers(self, travelling: Collection[str]) -> Tensors:
        """The unsaved buffers that have changed since it was loaded, which the rest of the same job needs."""
        changed = {change.name: change for change in self._first_state.changes()}
        if lost := [name for name in changed if name in self._saved and name not in travelling]:
            raise RunError(
                f"training changes the model's {lost[0]}, which simfl took for a constant and does not send. "
                "Make it a buffer with finite values, by register_buffer."
            )
        if unfrozen := [name for name, parameter in self._base.items() if parameter.grad is not None]:
            for parameter in self._base.values():
                parameter.requires_grad_(False).grad = None
            raise RunError(f"the model unfreezes its {unfrozen[0]}, which simfl does not train. Return it trainable.")
        kept = {name: changed[name] for name in self._unsaved_buffers if name in changed}
        own = self._own_tensors() if kept else {}
        return {
            name: plain_copy(own[name]) for name in kept if name in own and own[name].shape == kept[name].before.shape
        }

    def prepare(self, frozen: frozenset[str]) -> Tensors:
        """Enter training mode, and return the parameters that train."""
        for name, parameter in self.parameters.items():
            parameter.requires_grad_(name not in frozen).grad = None
        self.module.train()  # A model may freeze more in its own `train`, as is usual for batch-norm.
        return {name: each for name, each in self.parameters.items() if each.requires_grad and name not in frozen}

    def forward(self, inputs: Tensor, rates: dict[int, float] | None = None) -> Tensor:
        """`rates` lets the kernels move the parameters with those ids by plain SGD, in the one backward pass.

        Those that they move get no gradient.
        """
        scores: Tensor = self._run(self._forward, None, inputs, rates)
        return scores

    def descend(self, inputs: Tensor, rates: dict[int, float], loss_gradient: Callable[[Tensor], Tensor]) -> bool:
        """`forward` and the backward pass of a loss, if the kernels can do those alone. Returns whether they could."""
        return self._kernels is not None and self._kernels.descend(None, inputs, rates, loss_gradient)

    def forward_with_features(self, layer_name: str, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The scores, and what went into the named layer."""
        scores, features = self._run(partial(self._forward_with_features, layer_name), layer_name, inputs)
        return scores, features

    def _run(
        self, forward: Callable[[Tensor], Any], name: str | None, inputs: Tensor, rates: dict[int, float] | None = None
    ) -> Any:
        return self._kernels.run(forward, name, inputs, rates) if self._kernels else forward(inputs)

    def _forward(self, inputs: Tensor) -> Tensor:
        # One sample has no batch statistics, so it is normalised with the running ones. If a norm keeps none,
        # the sample goes through twice, since PyTorch refuses a single value.
        if len(inputs) == 1 and not all(layer.track_running_stats for layer in self._batch_norms):
            return self._forward(torch.cat([inputs, inputs]))[:1]
        paused = [layer for layer in self._batch_norms if layer.training] if len(inputs) == 1 else []
        for layer in paused:
            layer.eval()
        scores: Tensor = self.module(inputs)
        for layer in paused:
            layer.train()
        # A model that ends in `squeeze()` drops the batch's axis too, if that has one sample.
        return scores[None] if len(inputs) == 1 and isinstance(scores, Tensor) and scores.ndim == 1 else scores

    def _forward_with_features(self, layer_name: str, inputs: Tensor) -> tuple[Tensor, Tensor]:
        seen: list[Tensor] = []
        layer = self.module.get_submodule(layer_name)
        with layer.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
            scores = self._forward(inputs)
        if not seen:
            raise InputError(f"the model never calls its last layer, {layer_name}, so its features cannot be seen.")
        return scores, seen[-1].flatten(1)[: len(inputs)]

    def copy(self, name: str) -> "ResidentModel":
        """Another resident model of the same kind, which is made once for each name."""
        assert self._rebuild
        if name not in self._copies:
            self._copies[name] = self._rebuild()
        return self._copies[name]

    @cached_property
    def _first_state(self) -> Memento:
        """Of all that `load` does not overwrite anyway: attributes, the frozen base and the other buffers."""
        own = self._own_tensors()
        return state_of(self.module, without=[own[name] for name in self.layout().entries])

    def _own_tensors(self) -> Tensors:
        # Looked up afresh, because a module may replace a buffer instead of updating it.
        return self.parameters | self._base | dict(self.module.named_buffers())


def plain_copy(tensor: Tensor) -> Tensor:
    return tensor.detach().to_dense().clone(memory_format=torch.contiguous_format)


def _can_average(buffer: Tensor) -> bool:
    """One with infinities is a constant mask, and would make every upload look diverged. A sparse one is a graph."""
    return buffer.layout == torch.strided and (buffer.is_meta or bool(buffer.isfinite().all()))
