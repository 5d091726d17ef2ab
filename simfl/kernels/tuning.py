"""Choosing the fastest way to run a model that still gives the model's own answers."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from simfl.devices.operators import OperatorWatcher
from simfl.kernels.deferred import Deferred, as_tensor, defer_convolution
from simfl.kernels.stages import Chain
from simfl.models.seeding import seeded_globals

_PROBE_SAMPLES = 4
_FIXED_LAYERS = (nn.Conv2d, nn.ReLU, nn.MaxPool2d, nn.Flatten, nn.Linear)


def tuned(module: nn.Module, input_shape: tuple[int, ...]) -> nn.Module:
    """A copy of `module` with fused blocks or else with channels last, or `module` itself if neither works."""
    if not any(isinstance(layer, nn.Conv2d) for layer in module.modules()):
        return module
    inputs = torch.randn(_PROBE_SAMPLES, *input_shape, generator=torch.Generator().manual_seed(0))
    expected = _probe(deepcopy(module), inputs)
    ways: list[Callable[[nn.Module], nn.Module | None]] = [partial(_fused, inputs=inputs), _channels_last]
    for way in ways:
        try:
            candidate = way(deepcopy(module))
            if candidate and all(map(_is_close, _probe(deepcopy(candidate), inputs), expected)):
                return candidate
        except Exception:  # The model does something that this way cannot serve.
            continue
    return module


def _fused(module: nn.Module, inputs: Tensor) -> nn.Module | None:
    convolutions = [layer for layer in module.modules() if _is_plain_convolution(layer)]
    for layer in convolutions:
        layer.forward = partial(_deferred_forward, layer)
    with _UnfusedWeights() as unfused, torch.no_grad(), seeded_globals(0):
        as_tensor(module.eval()(inputs))
    for layer in convolutions:
        if id(layer.weight) in unfused.ids:  # No pool follows it, so deferring gains nothing.
            del layer.forward
    if not any("forward" in vars(layer) for layer in convolutions):
        return None
    module.forward = _Whole(module)
    return module


class _Whole:
    """A model's forward pass, ending in a real tensor.

    A plain `Sequential` always does the same, so if it comes to one chain, that is kept and run directly.
    """

    def __init__(self, module: nn.Module) -> None:
        self._forward = module.forward
        self._layers = list(module.children())
        self._is_fixed = type(module) is nn.Sequential and all(type(layer) in _FIXED_LAYERS for layer in self._layers)
        self._chains: dict[tuple[torch.Size, torch.dtype], Chain] = {}

    def __call__(self, inputs: Tensor) -> Any:
        key = (inputs.shape, inputs.dtype)
        is_fixed = self._is_fixed and not any(each._forward_hooks or each._forward_pre_hooks for each in self._layers)
        if is_fixed and key in self._chains:
            return self._chains[key].run(inputs)
        outputs = self._forward(inputs)
        if is_fixed and isinstance(outputs, Deferred) and outputs.is_whole and outputs.inputs is inputs:
            self._chains[key] = outputs.chain
        return as_tensor(outputs)


def _channels_last(module: nn.Module) -> nn.Module:
    for parameter in module.parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.to(memory_format=torch.channels_last)
    return module


def _is_plain_convolution(layer: nn.Module) -> bool:
    if type(layer) is not nn.Conv2d or "forward" in vars(layer) or layer.padding_mode != "zeros":
        return False
    is_centred = layer.padding != "same" or all(side % 2 for side in layer.kernel_size)
    return is_centred and (layer.stride, layer.dilation, layer.groups) == ((1, 1), (1, 1), 1)


def _deferred_forward(layer: Any, inputs: Any) -> Any:
    columns, _, rows, _ = layer._reversed_padding_repeated_twice  # This also spells out "same" and "valid".
    return defer_convolution(inputs, layer.weight, layer.bias, (rows, columns))


class _UnfusedWeights(OperatorWatcher):
    def __init__(self) -> None:
        super().__init__()
        self.ids: set[int] = set()

    def see(self, func: Any, args: Any, inputs: list[Tensor], result: Any) -> None:
        if func is torch.ops.aten.convolution.default:
            self.ids.add(id(args[1]))


def _probe(module: nn.Module, inputs: Tensor) -> list[Tensor]:
    """The scores in both modes. The backward pass must work, too."""
    with seeded_globals(0):
        with torch.no_grad():
            evaluated = module.eval()(inputs.clone())
        trained = module.train()(inputs.clone())
        trained.square().sum().backward()
    return [evaluated, trained.detach()]


def _is_close(found: Tensor, expected: Tensor) -> bool:
    return bool((found - expected).abs().max() <= 1e-3 * expected.abs().max())
