"""Choosing the fastest way to run a model that still gives the model's own answers."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from simfl.devices.operators import OperatorWatcher
from simfl.kernels import PYTORCH
from simfl.kernels.autograd import Chain, suits_winograd, winograd
from simfl.kernels.deferred import Deferred, as_tensor, defer_convolution
from simfl.models.seeding import seeded_globals
from simfl.models.state import in_mode, leaving_no_trace

_FIXED_LAYERS = (nn.Conv2d, nn.ReLU, nn.MaxPool2d, nn.Flatten, nn.Linear)


def tuned(build: Callable[[], nn.Module], inputs: Tensor) -> tuple[nn.Module, str]:
    """The model with fused blocks, or else with Winograd's convolutions, or as it is if neither gives its answers
    on these inputs; and the name of that path.

    Each candidate is built afresh, because a copy would lose hooks and share closures with its original.
    """
    reference = build()
    if not any(isinstance(layer, nn.Conv2d) for layer in reference.modules()):
        return reference, PYTORCH
    expected = _probe(reference, inputs)
    for way in (partial(_fused, inputs=inputs), _channels_last):
        # An error means that the model does something which this way cannot serve.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            module = build()
            if (path := way(module)) and _agree(_probe(module, inputs), expected):
                return module, path
    return reference, PYTORCH


def _fused(module: nn.Module, inputs: Tensor) -> str | None:
    convolutions = [layer for layer in module.modules() if _is_plain_convolution(layer)]
    for layer in convolutions:
        layer.forward = partial(defer_convolution, layer)
    with leaving_no_trace(module), _UnfusedWeights() as unfused, torch.no_grad(), seeded_globals(0):
        as_tensor(in_mode(module, training=False)(inputs.clone()))
    for layer in convolutions:
        if id(layer.weight) in unfused.ids:  # No pool follows it, so deferring gains nothing.
            del layer.forward
    if not any("forward" in vars(layer) for layer in convolutions):
        return None
    module.forward = _Whole(module)
    return "fused"


class _Whole:
    """A model's forward pass, ending in a real tensor.

    A plain `Sequential` always does the same, so if it comes to one chain, that is kept and run directly.
    """

    def __init__(self, module: nn.Module) -> None:
        self._forward = module.forward
        self._layers = list(module.children())
        self._is_fixed = type(module) is nn.Sequential and all(type(layer) in _FIXED_LAYERS for layer in self._layers)
        self._owned = [(layer._parameters, *item) for layer in self._layers for item in layer._parameters.items()]
        self._chains: dict[tuple[object, ...], Chain] = {}

    def __call__(self, inputs: Tensor) -> Any:
        key = (inputs.shape, inputs.dtype, torch.is_autocast_enabled("cpu"))
        is_fixed = self._is_fixed and self._is_untouched()
        if is_fixed and key in self._chains:
            return self._chains[key].run(inputs)
        outputs = self._forward(inputs)
        if is_fixed and isinstance(outputs, Deferred) and outputs.is_whole and outputs.inputs is inputs:
            self._chains[key] = outputs.chain
        return as_tensor(outputs)

    def _is_untouched(self) -> bool:
        """No hook has been added, and `functional_call` has not put other tensors in the parameters' place."""
        is_hooked = any(layer._forward_hooks or layer._forward_pre_hooks for layer in self._layers)
        return not is_hooked and all(slots[name] is parameter for slots, name, parameter in self._owned)


def _channels_last(module: nn.Module) -> str:
    """Only the activations change layout, so a loss may still view the parameters as it likes."""
    path = "channels-last"
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d):
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous(memory_format=torch.channels_last))
            if _is_plain_convolution(layer) and suits_winograd(layer):
                layer.forward = partial(winograd, layer)  # type: ignore[method-assign]
                path = "winograd"
    return path


def _is_plain_convolution(layer: nn.Module) -> bool:
    if type(layer) is not nn.Conv2d or "forward" in vars(layer) or layer.padding_mode != "zeros":
        return False
    is_centred = layer.padding != "same" or all(side % 2 for side in layer.kernel_size)
    return is_centred and (layer.stride, layer.dilation, layer.groups) == ((1, 1), (1, 1), 1)


class _UnfusedWeights(OperatorWatcher):
    def __init__(self) -> None:
        super().__init__()
        self.ids: set[int] = set()

    def see(self, func: Any, args: Any, inputs: list[Tensor], result: Any) -> None:
        if func is torch.ops.aten.convolution.default:
            self.ids.add(id(args[1]))


def _probe(module: nn.Module, inputs: Tensor) -> list[Tensor]:
    """The scores in both modes, and then each parameter's gradient."""
    with leaving_no_trace(module), seeded_globals(0):
        with torch.no_grad():
            evaluated = in_mode(module, training=False)(inputs.clone())
        trained = in_mode(module, training=True)(inputs.clone())
        (trained * torch.randn(trained.shape)).sum().backward()
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad.to_dense() for p in module.parameters()]
    return [evaluated, trained.detach(), *gradients]


def _agree(found: list[Tensor], expected: list[Tensor]) -> bool:
    # Gradients get more room: rounding can tip a ReLU, and a bias before a norm has only noise for one.
    noise = 1e-4 * max(float(gradient.norm()) for gradient in expected[2:])
    limits = [1e-3 * scores.norm() for scores in expected[:2]] + [0.05 * g.norm() + noise for g in expected[2:]]
    return all((one - other).norm() <= limit for one, other, limit in zip(found, expected, limits, strict=True))
