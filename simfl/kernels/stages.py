"""Layers, alone or a few together, as the kernels compute them. Each is made for tensors of one shape."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from simfl.kernels import native
from simfl.kernels.layout import copy_into, has_filters_last, with_filters_last
from simfl.kernels.native import NARROW_LANES, WIDE_LANES, address

Shape = tuple[int, ...]
Saved = tuple[Any, ...]
"""The tensors that a stage keeps for its backward pass. Some may be None."""
Rate = float | None
"""What an operand needs: None for nothing, 0.0 for its gradient, or the rate of a step of SGD if it can take one."""
Gradients = tuple[Tensor | None, ...]

_LEAST_RATE = torch.finfo(torch.float32).tiny  # A smaller one could reach a kernel as 0, which asks for the gradient.
_WINOGRAD_KERNELS = ((3, 3), (5, 5))
_WINOGRAD_TILE_SIDE = 4
_LEAST_WINOGRAD_TILES = 16  # Or transforming the filters costs more than it saves.


class Stage(ABC):
    """Its operands are its tensors besides the input: float32, on the CPU, or None where PyTorch allows that.

    They are contiguous, but for a convolution's weight and a shortcut.
    """

    @abstractmethod
    def plain(self, x: Tensor, *operands: Any) -> Tensor:
        """The same in PyTorch, without any side effect."""

    @abstractmethod
    def forward(self, x: Tensor, *operands: Any) -> tuple[Tensor, Saved]: ...

    @abstractmethod
    def backward(self, dy: Tensor, saved: Saved, passes: bool, rates: list[Rate]) -> Gradients:
        """The input's gradient if it `passes` one on, and then each operand's."""


@dataclass(frozen=True)
class Window:
    """How a convolution or a pool goes over a batch of maps."""

    shape: Shape
    kernel: Shape
    stride: Shape
    padding: Shape

    @property
    def is_valid(self) -> bool:
        return min(*self.kernel, *self.stride) > 0 and min(self.padding) >= 0 and min(self.out_sides) > 0

    @cached_property
    def out_sides(self) -> Shape:
        along = zip(self.shape[2:], self.kernel, self.stride, self.padding, strict=True)
        return tuple((side + 2 * padding - kernel) // stride + 1 for side, kernel, stride, padding in along)

    @cached_property
    def sizes(self) -> Shape:
        """The fields of `Window` in direct.c."""
        return (*self.shape, *self.out_sides, *self.kernel, *self.stride, *self.padding)


@dataclass(frozen=True)
class Convolution(Stage):
    """Then optionally ReLU. Its operands are the weight and the bias."""

    window: Window
    filters: int
    relu: bool = False

    def plain(self, x: Tensor, *operands: Any) -> Tensor:
        weight, bias = operands
        return _activated(functional.conv2d(x, weight, bias, self.window.stride, self.window.padding), self.relu)

    @property
    def suits_winograd(self) -> bool:
        """If the batch is large enough."""
        window = self.window
        return (
            window.kernel in _WINOGRAD_KERNELS
            and window.stride == (1, 1)
            and window.shape[1] % NARROW_LANES == self.filters % NARROW_LANES == 0
            and min(window.out_sides) >= _WINOGRAD_TILE_SIDE
        )

    @property
    def is_winograd(self) -> bool:
        places = self.window.shape[0] * math.prod(self.window.out_sides)
        return self.suits_winograd and places >= _LEAST_WINOGRAD_TILES * _WINOGRAD_TILE_SIDE**2

    def forward(self, x: Tensor, *operands: Any) -> tuple[Tensor, Saved]:
        (forward, _, sizes), (weight, bias) = self._kernels, operands
        x, laid_out = _channels_last(x), with_filters_last(weight)
        y = _maps((len(x), self.filters, *self.window.out_sides))
        forward(*sizes, x.data_ptr(), laid_out.data_ptr(), y.data_ptr())
        if bias is not None:
            y.add_(bias[:, None, None])
        return y.relu_() if self.relu else y, (x, weight, laid_out, y if self.relu else None)

    def backward(self, dy: Tensor, saved: Saved, passes: bool, rates: list[Rate]) -> Gradients:
        (_, backward, sizes), (x, weight, laid_out, y) = self._kernels, saved
        dy = _channels_last(torch.ops.aten.threshold_backward(dy, y, 0) if self.relu else dy)
        dx, is_copy = _maps(x.shape) if passes else None, not has_filters_last(weight)
        dweight, to_weight = _gradient(laid_out, rates[0], is_copy)
        backward(*sizes, x.data_ptr(), laid_out.data_ptr(), dy.data_ptr(), address(dx), *to_weight)
        if is_copy and dweight is not None:
            dweight = copy_into(torch.empty_like(weight), dweight)
        return dx, dweight, None if rates[1] is None else dy.sum((0, 2, 3))

    @cached_property
    def _kernels(self) -> tuple[Any, Any, Shape]:
        window, (batch, channels, *sides) = self.window, self.window.shape
        if self.is_winograd:
            build = native.for_channels(channels, self.filters)
            return build.winograd_forward, build.winograd_backward, (*window.sizes, self.filters)
        if (window.kernel, window.stride, window.padding) == ((1, 1), (1, 1), (0, 0)):  # Each place is a sample.
            window = Window((batch * math.prod(sides), channels, 1, 1), (1, 1), (1, 1), (0, 0))
        return native.widest.direct_forward, native.widest.direct_backward, (*window.sizes, self.filters)


@dataclass(frozen=True)
class Block(Stage):
    """A narrow convolution of stride 1, a 2x2 max-pool, and optionally ReLU. Its operands are the convolution's."""

    window: Window
    filters: int
    relu: bool = False

    def plain(self, x: Tensor, *operands: Any) -> Tensor:
        return functional.max_pool2d(Convolution(self.window, self.filters, self.relu).plain(x, *operands), 2)

    def forward(self, x: Tensor, *operands: Any) -> tuple[Tensor, Saved]:
        x, (weight, bias) = x.contiguous(), operands
        laid_out = weight.contiguous()
        y, winners = x.new_empty(self._out_shape), x.new_empty(self._out_shape)
        tensors = (x.data_ptr(), laid_out.data_ptr(), address(bias), y.data_ptr(), winners.data_ptr())
        native.widest.block_forward(*self._sizes, *tensors)
        return y, (x, weight, bias, winners)

    def backward(self, dy: Tensor, saved: Saved, passes: bool, rates: list[Rate]) -> Gradients:
        x, weight, bias, winners = saved
        dy, dx, laid_out = dy.contiguous(), x.new_empty(x.shape) if passes else None, weight.contiguous()
        dweight, to_weight = _gradient(laid_out, rates[0], is_copy=laid_out is not weight)
        dbias, to_bias = _gradient(bias, rates[1])
        tensors = (x.data_ptr(), laid_out.data_ptr(), winners.data_ptr(), dy.data_ptr(), address(dx))
        build = native.widest if self.window.shape[1] >= WIDE_LANES else native.narrow
        build.block_backward(*self._sizes, *tensors, *to_weight, *to_bias)
        return dx, dweight, dbias

    @cached_property
    def _out_shape(self) -> Shape:
        return (self.window.shape[0], self.filters, *(side // 2 for side in self.window.out_sides))

    @cached_property
    def _sizes(self) -> Shape:
        return (*self.window.shape, self.filters, *self.window.kernel, *self.window.padding, self.relu)


@dataclass(frozen=True)
class Pool(Stage):
    """A max-pool, over channels that fill whole vectors."""

    window: Window

    def plain(self, x: Tensor, *operands: Any) -> Tensor:
        pooled: Tensor = functional.max_pool2d(x, self.window.kernel, self.window.stride, self.window.padding)
        return pooled

    def forward(self, x: Tensor, *operands: Any) -> tuple[Tensor, Saved]:
        x, y = _channels_last(x), _maps((*x.shape[:2], *self.window.out_sides))
        winners = torch.empty_like(y, dtype=torch.uint8)
        native.for_channels(x.shape[1]).pool_forward(*self.window.sizes, x.data_ptr(), y.data_ptr(), winners.data_ptr())
        return y, (winners,)

    def backward(self, dy: Tensor, saved: Saved, passes: bool, rates: list[Rate]) -> Gradients:
        dy, dx = _channels_last(dy), _maps(self.window.shape)
        tensors = (saved[0].data_ptr(), dy.data_ptr(), dx.data_ptr())
        native.for_channels(dx.shape[1]).pool_backward(*self.window.sizes, *tensors)
        return (dx,)


@dataclass(frozen=True)
class Norm(Stage):
    """Batch-norm over channels that fill whole vectors, then optionally a sum with a shortcut, and ReLU.

    Its operands are the weight, the bias, the running mean and variance, and the shortcut.
    """

    shape: Shape
    uses_batch: bool
    momentum: float
    eps: float
    relu: bool = False

    def plain(self, x: Tensor, *operands: Any) -> Tensor:
        weight, bias, mean, variance, shortcut = operands
        mean, variance = (None, None) if self.uses_batch else (mean, variance)
        y = functional.batch_norm(x, mean, variance, weight, bias, self.uses_batch, eps=self.eps)
        return _activated(y if shortcut is None else y + shortcut, self.relu)

    def forward(self, x: Tensor, *operands: Any) -> tuple[Tensor, Saved]:
        weight, bias, mean, variance, shortcut = operands
        x, shortcut = _channels_last(x), None if shortcut is None else _channels_last(shortcut)
        y, statistics = _maps(self.shape), x.new_empty(2, self.shape[1])
        tensors = map(address, (x, weight, bias, shortcut, mean, variance, statistics, y))
        native.for_channels(self.shape[1]).norm_forward(*self._sizes, self.momentum, self.eps, *tensors)
        return y, (x, weight, bias, statistics, y if self.relu else None)

    def backward(self, dy: Tensor, saved: Saved, passes: bool, rates: list[Rate]) -> Gradients:
        x, weight, bias, statistics, y = saved
        dy, dx, has_shortcut = _channels_last(dy), _maps(self.shape), rates[-1] is not None
        passed = dy if not self.relu else _maps(self.shape) if has_shortcut else dx
        (dweight, to_weight), (dbias, to_bias) = _gradient(weight, rates[0]), _gradient(bias, rates[1])
        tensors = map(address, (x, weight, statistics, y, dy, passed, dx if passes else None))
        native.for_channels(self.shape[1]).norm_backward(*self._sizes, *tensors, *to_weight, *to_bias)
        return dx if passes else None, dweight, dbias, None, None, passed if has_shortcut else None

    @cached_property
    def _sizes(self) -> Shape:
        return (math.prod(self.shape) // self.shape[1], self.shape[1], self.uses_batch, self.relu)


@dataclass(frozen=True)
class Flatten(Stage):
    shape: Shape

    def plain(self, x: Tensor, *operands: Any) -> Tensor:
        return x.flatten(1)

    def forward(self, x: Tensor, *operands: Any) -> tuple[Tensor, Saved]:
        return x.flatten(1).detach(), ()  # Autograd lets nobody change a view that a custom operator returns.

    def backward(self, dy: Tensor, saved: Saved, passes: bool, rates: list[Rate]) -> Gradients:
        return (dy.reshape(self.shape),)


@dataclass(frozen=True)
class Dense(Stage):
    """Then optionally ReLU. Its operands are the weight and the bias."""

    batch: int
    inputs: int
    outputs: int
    relu: bool = False

    def plain(self, x: Tensor, *operands: Any) -> Tensor:
        return _activated(functional.linear(x, *operands), self.relu)

    def forward(self, x: Tensor, *operands: Any) -> tuple[Tensor, Saved]:
        x, (weight, bias), y = x.contiguous(), operands, x.new_empty(self.batch, self.outputs)
        native.widest.dense_forward(*self._sizes, x.data_ptr(), weight.data_ptr(), address(bias), y.data_ptr())
        return y, (x, weight, bias, y if self.relu else None)

    def backward(self, dy: Tensor, saved: Saved, passes: bool, rates: list[Rate]) -> Gradients:
        x, weight, bias, y = saved
        dy, dx = dy.contiguous(), x.new_empty(x.shape) if passes else None
        (dweight, to_weight), (dbias, to_bias) = _gradient(weight, rates[0]), _gradient(bias, rates[1])
        tensors = (x.data_ptr(), weight.data_ptr(), address(y), dy.data_ptr(), address(dx))
        native.widest.dense_backward(*self._sizes, *tensors, *to_weight, *to_bias)
        return dx, dweight, dbias

    @cached_property
    def _sizes(self) -> Shape:
        return (self.batch, self.inputs, self.outputs, self.relu)


def _gradient(parameter: Tensor, rate: Rate, is_copy: bool = False) -> tuple[Tensor | None, tuple[int, float]]:
    """The tensor that will hold its gradient, if one is needed, and the fields of `Gradient` in vectors.h."""
    if rate is None:
        return None, (0, 0.0)
    if abs(rate) >= _LEAST_RATE and not is_copy:
        return None, (parameter.data_ptr(), rate)
    gradient = torch.empty_like(parameter)
    return gradient, (gradient.data_ptr(), 0.0)


def _activated(x: Tensor, relu: bool) -> Tensor:
    return x.relu() if relu else x


def _maps(shape: Shape) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device="cpu", memory_format=torch.channels_last)


def _channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)
