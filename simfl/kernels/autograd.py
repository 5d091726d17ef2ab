"""The native kernels as autograd operators: one over a run of layers, and one for Winograd's convolution."""

import math
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from simfl.kernels import _native

# Of Winograd's convolution:
_CHANNEL_MULTIPLE = 16
_MOST_CHANNELS = 128  # Beyond this, the transformed filters no longer fit the cache.
_LEAST_SIDE = 8
_ALONG_ONE_AXIS = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]
_FILTER_TRANSFORM = torch.kron(*[torch.tensor(_ALONG_ONE_AXIS, dtype=torch.float32, device="cpu")] * 2) / 24**2


class Stage(NamedTuple):
    """A convolution with its 2x2 max-pool, or a dense layer; either with or without a ReLU."""

    sizes: tuple[int, ...]
    """The fields of `Block` or `Dense` in kernels.h, up to `relu`."""
    output_shape: tuple[int, ...]
    relu: bool = False


class Chain(NamedTuple):
    stages: tuple[Stage, ...] = ()
    parameters: tuple[Tensor | None, ...] = ()
    """Each stage's weight and bias."""

    def then(self, stage: Stage, weight: Tensor, bias: Tensor | None) -> "Chain":
        return Chain((*self.stages, stage), (*self.parameters, weight, bias))

    def run(self, inputs: Tensor) -> Tensor:
        """All tensors must be float32 on the CPU, the parameters contiguous, and the sizes true."""
        layout = _layout(self.stages, torch.is_grad_enabled())
        outputs: Tensor = _Fused.apply(inputs.contiguous(), layout, *self.parameters)
        return outputs


class _Layout(NamedTuple):
    """Where each stage's output lies in one scratch tensor. A block's winners lie a `size` further on."""

    calls: list[tuple[bool, tuple[int, ...], int]]
    """Whether the stage is a block, its arguments, and its offset in bytes."""
    size: int
    output_shape: tuple[int, ...]
    is_training: bool


@lru_cache(maxsize=256)
def _layout(stages: tuple[Stage, ...], is_training: bool) -> _Layout:
    *starts, size = accumulate((math.prod(stage.output_shape) for stage in stages), initial=0)
    calls = [(len(s.output_shape) == 4, (*s.sizes, s.relu), 4 * at) for s, at in zip(stages, starts, strict=True)]
    return _Layout(calls, size, stages[-1].output_shape, is_training)


class _Fused(torch.autograd.Function):
    """Python costs as much here as the arithmetic, so the stages pass addresses and not tensors."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, layout: _Layout, *parameters: Tensor | None) -> Tensor:
        scratch = inputs.new_empty(2 * layout.size)
        base, x, held = scratch.data_ptr(), inputs.data_ptr(), _addresses(parameters)
        for index, (is_block, sizes, offset) in enumerate(layout.calls):
            weight, bias, y = held[2 * index], held[2 * index + 1], base + offset
            if is_block:
                _native.block_forward(*sizes, x, weight, bias, y, y + 4 * layout.size if layout.is_training else 0)
            else:
                _native.dense_forward(*sizes, x, weight, bias, y)
            x = y
        ctx.layout = layout
        ctx.save_for_backward(inputs, scratch, *parameters)
        # A copy, so that the caller may change it in place, as it may PyTorch's own result.
        return scratch[layout.calls[-1][2] // 4 : layout.size].view(layout.output_shape).clone()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        _refuse_second_derivative()
        layout, needs = ctx.layout, ctx.needs_input_grad
        inputs, scratch, *parameters = ctx.saved_tensors
        wanted = zip((inputs, None, *parameters), needs, strict=True)
        found = tuple(torch.empty_like(tensor) if is_needed else None for tensor, is_needed in wanted)  # type: ignore[arg-type]
        passed, gradient = scratch.new_empty(layout.size), gradients[0].contiguous()
        base, held, out, dy = scratch.data_ptr(), _addresses(parameters), _addresses(found), gradient.data_ptr()
        for index in reversed(range(len(layout.calls))):
            is_block, sizes, offset = layout.calls[index]
            below, at = layout.calls[index - 1][2], 2 + 2 * index
            x, dx = (base + below, passed.data_ptr() + below) if index else (inputs.data_ptr(), out[0])
            dx = dx if any(needs[:at]) else 0  # Otherwise all the layers below are frozen.
            backward = _native.block_backward if is_block else _native.dense_backward
            backward(*sizes, x, held[at - 2], base + offset + is_block * 4 * layout.size, dy, dx, out[at], out[at + 1])
            if not (dy := dx):
                break
        return found


def suits_winograd(layer: nn.Conv2d) -> bool:
    """For a plain convolution of stride 1."""
    widths = (layer.in_channels, layer.out_channels)
    is_narrow = all(width % _CHANNEL_MULTIPLE == 0 and width <= _MOST_CHANNELS for width in widths)
    return is_narrow and layer.kernel_size == (3, 3) and layer.padding in ((1, 1), "same")


def winograd(layer: nn.Conv2d, inputs: Tensor) -> Tensor:
    """A narrow 3x3 convolution with no pool behind it, as in small residual networks, by Winograd's algorithm."""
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
        _refuse_second_derivative()
        inputs, weight = ctx.saved_tensors
        gradient = gradients[0].contiguous(memory_format=torch.channels_last)
        passed = _correlate(gradient, weight.flip(2, 3).transpose(0, 1)) if ctx.needs_input_grad[0] else None
        if not ctx.needs_input_grad[1]:
            return passed, None
        filters, channels = weight.shape[:2]
        transformed = weight.new_empty(len(_FILTER_TRANSFORM), channels * filters)
        addresses = (inputs.data_ptr(), gradient.data_ptr(), transformed.data_ptr())
        _native.winograd_filter_gradient(*inputs.shape, filters, *addresses)
        by_position = (_FILTER_TRANSFORM.T @ transformed).view(3, 3, channels, filters)
        return passed, by_position.permute(3, 2, 0, 1).contiguous()


def _correlate(inputs: Tensor, weight: Tensor) -> Tensor:
    transformed = _FILTER_TRANSFORM @ weight.permute(2, 3, 1, 0).reshape(9, -1)
    shape = (len(inputs), len(weight), *inputs.shape[2:])
    outputs = torch.empty(shape, dtype=inputs.dtype, device=inputs.device, memory_format=torch.channels_last)
    _native.winograd_forward(*inputs.shape, len(weight), inputs.data_ptr(), transformed.data_ptr(), outputs.data_ptr())
    return outputs


def are_native(weight: Any, bias: Any) -> bool:
    """Whether the kernels can read these as they lie."""
    for each in (weight,) if bias is None else (weight, bias):
        if not (isinstance(each, Tensor) and each.dtype == torch.float32 and each.is_cpu and each.is_contiguous()):
            return False
    return (bias is None or bias.shape == weight.shape[:1]) and not torch.is_autocast_enabled("cpu")


def _refuse_second_derivative() -> None:
    if torch.is_grad_enabled():
        raise RuntimeError("the tuned kernels have no second derivative. Write 'kernels: pytorch'.")


def _addresses(tensors: Any) -> list[int]:
    return [0 if tensor is None else tensor.data_ptr() for tensor in tensors]
