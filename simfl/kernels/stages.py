"""The native kernels as one autograd operator over a run of layers."""

import math
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor

from simfl.kernels import _native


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
        refuse_second_derivative()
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


def refuse_second_derivative() -> None:
    if torch.is_grad_enabled():
        raise RuntimeError("the tuned kernels have no second derivative. Write 'kernels: pytorch'.")


def _addresses(tensors: Any) -> list[int]:
    return [0 if tensor is None else tensor.data_ptr() for tensor in tensors]
