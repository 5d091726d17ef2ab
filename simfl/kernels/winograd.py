"""Narrow 3x3 convolutions with no pool behind them, as in small residual networks, by Winograd's algorithm."""

from typing import Any

import torch
from torch import Tensor, nn

from simfl.kernels import _native
from simfl.kernels.deferred import are_native
from simfl.kernels.stages import refuse_second_derivative

_CHANNEL_MULTIPLE = 16
_MOST_CHANNELS = 128  # Beyond this, the transformed filters no longer fit the cache.
_LEAST_SIDE = 8
_ALONG_ONE_AXIS = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]
_FILTER_TRANSFORM = torch.kron(*[torch.tensor(_ALONG_ONE_AXIS, dtype=torch.float32, device="cpu")] * 2) / 24**2


def suits(layer: nn.Conv2d) -> bool:
    """For a plain convolution of stride 1."""
    widths = (layer.in_channels, layer.out_channels)
    is_narrow = all(width % _CHANNEL_MULTIPLE == 0 and width <= _MOST_CHANNELS for width in widths)
    return is_narrow and layer.kernel_size == (3, 3) and layer.padding in ((1, 1), "same")


def convolve(layer: nn.Conv2d, inputs: Tensor) -> Tensor:
    weight, bias = layer.weight, layer.bias
    fits = inputs.ndim == 4 and len(inputs) and min(inputs.shape[2:]) >= _LEAST_SIDE
    fits = fits and weight.shape == (layer.out_channels, layer.in_channels, 3, 3) and inputs.shape[1] == weight.shape[1]
    if not (fits and are_native(weight, bias) and inputs.dtype == torch.float32 and inputs.is_cpu):
        return nn.Conv2d.forward(layer, inputs)
    outputs: Tensor = _Winograd.apply(inputs.contiguous(memory_format=torch.channels_last), weight)
    return outputs if bias is None else outputs.add_(bias[:, None, None])


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return _correlate(inputs, weight)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor | None]:
        refuse_second_derivative()
        inputs, weight = ctx.saved_tensors
        gradient = gradients[0].contiguous(memory_format=torch.channels_last)
        passed = _correlate(gradient, weight.flip(2, 3).transpose(0, 1)) if ctx.needs_input_grad[0] else None
        if not ctx.needs_input_grad[1]:
            return passed, None
        filters, channels = weight.shape[:2]
        transformed = weight.new_empty(len(_FILTER_TRANSFORM), channels * filters)
        addresses = (inputs.data_ptr(), gradient.data_ptr(), transformed.data_ptr())
        _native.winograd_filter_gradient(*inputs.shape, filters, *addresses)
        return passed, (_FILTER_TRANSFORM.T @ transformed).view(3, 3, channels, filters).permute(
            3, 2, 0, 1
        ).contiguous()


def _correlate(inputs: Tensor, weight: Tensor) -> Tensor:
    transformed = _FILTER_TRANSFORM @ weight.permute(2, 3, 1, 0).reshape(9, -1)
    shape = (len(inputs), len(weight), *inputs.shape[2:])
    outputs = torch.empty(shape, dtype=inputs.dtype, device=inputs.device, memory_format=torch.channels_last)
    _native.winograd_forward(*inputs.shape, len(weight), inputs.data_ptr(), transformed.data_ptr(), outputs.data_ptr())
    return outputs
