"""A model that runs on the kernels, in the fastest way that still gives its own answers."""

import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.module import _global_forward_hooks, _global_forward_pre_hooks

from simfl.errors import describe
from simfl.kernels import BY_LAYER, PYTORCH, REWRITTEN, KernelPath
from simfl.kernels.aliases import AliasWatcher
from simfl.kernels.layout import copy_into, viewed
from simfl.kernels.recording import NotRecordable, Value, converted, memory_of, record
from simfl.kernels.rewriting import LayerByLayer, LossGradient, Program, Rates
from simfl.models.seeding import seeded_globals
from simfl.models.state import in_mode, leaving_no_trace, state_of
from simfl.usercode.memento import Memento

Pass = Callable[[Tensor], Any]
_MOST_PROGRAMS = 160  # An epoch's last batch can have any size.


class TunedModel:
    """A pass is recorded and rewritten for each shape and mode, and again whenever the model's attributes change."""

    def __init__(self, module: nn.Module, rewrites: bool = True) -> None:
        self._module = module
        self._rewrites = rewrites
        self._layers = list(module.modules())
        self._programs: dict[Hashable, tuple[Memento, Program]] = {}
        self._own_hooks = self._hooks()
        self._has_warned = False
        self._is_running = False
        self._free_weights: set[Tensor] = set()
        """Those that may lie as the kernels like."""
        self._is_private = False
        self._confirmed: dict[Hashable, Program] = {}
        """The programs that are known to be current, because only programs have run since they were checked."""

    def run(self, forward: Pass, name: Hashable, inputs: Tensor, rates: Rates | None = None) -> Any:
        """`forward(inputs)`, where that is a pass through the model which is the same for the same name.

        With rates, the result must go through one backward pass alone, in which parameters may take their step.
        """
        if self._is_running or not _suits_the_kernels(inputs):
            return forward(inputs)
        self._is_running = True
        try:
            if self._rewrites:
                try:
                    return self._program(forward, name, inputs).run(inputs, rates or {})
                except NotRecordable as refusal:
                    if not self._has_warned:
                        warnings.warn(f"a pass of the model runs layer by layer, since {refusal}", stacklevel=1)
                    self._has_warned = True
            self._confirmed.clear()
            with LayerByLayer():
                return converted(forward(inputs), Tensor, Tensor.contiguous)
        finally:
            self._is_running = False

    def descend(self, name: Hashable, inputs: Tensor, rates: Rates, loss_gradient: LossGradient) -> bool:
        """Repeat a private model's pass, and do its backward pass, without autograd. Returns whether that could be
        done. It gives the same bits, and saves a small model about a tenth of its time."""
        program = self._confirmed.get(self._key(name, inputs)) if _suits_the_kernels(inputs) else None
        return program is not None and program.descend(inputs, rates, loss_gradient)

    def _key(self, name: Hashable, inputs: Tensor) -> Hashable:
        return name, inputs.shape, torch.is_grad_enabled(), *(layer.training for layer in self._layers)

    def _program(self, forward: Pass, name: Hashable, inputs: Tensor) -> Program:
        key = self._key(name, inputs)
        if key in self._confirmed:
            return self._confirmed[key]
        if self._hooks() - self._own_hooks:  # What it does may change from pass to pass, unseen.
            raise NotRecordable("a hook has been added")
        kept = self._programs.pop(key, None)
        if not kept or kept[0].changes() or not kept[1].is_current:
            program = self._rewritten(forward, inputs)
            kept = state_of(self._module, without=[*self._module.parameters(), *self._module.buffers()]), program
        self._programs[key] = kept
        if len(self._programs) > _MOST_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        if self._is_private:
            self._confirmed[key] = kept[1]
        return kept[1]

    def _hooks(self) -> set[int]:
        tables = [table for layer in self._layers for table in (layer._forward_hooks, layer._forward_pre_hooks)]
        return set().union(_global_forward_hooks, _global_forward_pre_hooks, *tables)

    def _rewritten(self, forward: Pass, inputs: Tensor) -> Program:
        with LayerByLayer():  # PyTorch's own kernels would take longer, and be compiled for each new shape.
            recording = record(self._module, forward, inputs)
        return Program(recording)

    def load(self, own: Mapping[str, Tensor], values: Mapping[str, Tensor], is_private: bool) -> None:
        """Copy values into the model's tensors. `is_private` promises that until the next load, nothing but the
        model's own passes will read or change it."""
        self._is_private = is_private
        self._confirmed.clear()
        for name, tensor in values.items():
            if own[name] in self._free_weights:
                own[name].data = viewed(own[name].data, filters_last=is_private)
            copy_into(own[name], tensor)

    def plain_copy(self, own: Tensor) -> Tensor:
        """A contiguous copy of one of the model's tensors."""
        return copy_into(own.new_empty(own.shape), own.detach())

    def install(self, inputs: Tensor) -> None:
        """Have calls of the model and of its parts go to the kernels. Raises `NotRecordable`."""
        if self._rewrites:
            weights = []
            for training in (False, True):
                with (
                    leaving_no_trace(self._module, without=self._module.parameters()),
                    torch.set_grad_enabled(training),
                ):
                    in_mode(self._module, training=training)
                    weights.append(self._rewritten(self._module, inputs).convolution_weights)
            self._free_weights = set.intersection(*weights) & _unshared_parameters(self._module)
        for part in self._layers:
            if part is self._module or (part._modules and _has_convolution(part)):
                part.forward = _TunedForward(self, part.forward)


@dataclass(frozen=True, eq=False)
class _TunedForward:
    model: TunedModel
    forward: Callable[..., Any]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return (
            self.forward(*args, **kwargs) if kwargs or len(args) != 1 else self.model.run(self.forward, self, args[0])
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> Callable[..., Any]:
        return deepcopy(self.forward, memo)


def tuned(build: Callable[[], nn.Module], batches: list[Tensor]) -> tuple[nn.Module, TunedModel | None, KernelPath]:
    """The model, rewritten as a whole, or layer by layer, or as it is if neither gives its answers on any of these.

    One batch that agrees is enough: on a few samples, a ReLU that rounding tips can turn a deep model's gradients.
    After a failure the model is built afresh, because a copy would lose hooks and share closures with its original.
    """
    module = build()
    if not _has_convolution(module):
        return module, None, KernelPath()
    with AliasWatcher() as aliases:
        first, fallback = _probe(module, batches[0]), ""
    if aliases.has_found:
        return module, None, KernelPath(PYTORCH, "it changes a tensor in place through a reshaped view")
    for name in (REWRITTEN, BY_LAYER):
        kernels = TunedModel(module, rewrites=name == REWRITTEN)
        expected = chain([first], (_probe(build(), inputs) for inputs in batches[1:]))
        try:
            kernels.install(batches[0])
            if any(map(_agree, map(partial(_probe, module), batches), expected)):
                return module, kernels, KernelPath(name, fallback)
            fallback = "its scores, gradients or buffers on the kernels differ from its own"
        except NotRecordable as refusal:
            fallback = str(refusal)
        except Exception as error:  # The model does something that this path cannot serve.
            fallback = f"it fails on the kernels with {describe(error)}"
        module = build()
    return module, None, KernelPath(PYTORCH, fallback)


def _suits_the_kernels(inputs: object) -> bool:
    is_transformed = torch.is_autocast_enabled("cpu") or torch._C._are_functorch_transforms_active()
    return isinstance(inputs, Tensor) and Value.of(inputs).is_native and not is_transformed


def _has_convolution(module: nn.Module) -> bool:
    return any(isinstance(layer, nn.Conv2d) for layer in module.modules())


def _unshared_parameters(module: nn.Module) -> set[Tensor]:
    """Those that fill memory of their own. An attribute may be a view of one."""
    parameters = [*module.parameters()]
    sharers = Counter(map(memory_of, [*parameters, *state_of(module, without=parameters).tensors.values()]))
    return {each for each in parameters if each.ndim == 4 and each.is_contiguous() and sharers[memory_of(each)] == 1}


class _Answers(NamedTuple):
    scores: list[Tensor]
    """In both modes."""
    gradients: list[Tensor]
    buffers: list[Tensor]


def _probe(module: nn.Module, inputs: Tensor) -> _Answers:
    trained_parameters = [each for each in module.parameters() if each.requires_grad]  # Every job loads them anew.
    with leaving_no_trace(module, without=trained_parameters), seeded_globals(0):
        with torch.no_grad():
            evaluated = in_mode(module, training=False)(inputs.clone()).clone()
        trained = in_mode(module, training=True)(inputs.clone())
        (trained * torch.randn(trained.shape)).sum().backward()
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad.to_dense() for p in module.parameters()]
        buffers = [each.detach().clone() for each in module.buffers() if each.layout == torch.strided]
    return _Answers([evaluated, trained.detach()], gradients, buffers)


def _agree(found: _Answers, expected: _Answers) -> bool:
    # Gradients get more room: rounding can tip a ReLU, and a bias before a norm has only noise for one.
    noise = 1e-4 * max(float(gradient.norm()) for gradient in expected.gradients)
    limits = [1e-3 * each.norm() for each in expected.scores] + [0.05 * g.norm() + noise for g in expected.gradients]
    pairs = zip(found.scores + found.gradients, expected.scores + expected.gradients, limits, strict=True)
    same_buffers = map(partial(torch.allclose, rtol=1e-3, atol=1e-3, equal_nan=True), found.buffers, expected.buffers)
    return all((one - other).norm() <= limit for one, other, limit in pairs) and all(same_buffers)
