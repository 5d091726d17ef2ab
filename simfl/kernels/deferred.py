"""Recognising blocks while a model runs, whether it is written with modules, functions or methods.

A narrow convolution returns a `Deferred` instead of computing. That takes note of each ReLU, pool, flatten
and dense layer which follows, and becomes a real tensor as soon as anything else is asked of it.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._pytree import tree_map_only

from simfl.kernels.autograd import Chain, Stage, are_native

# Beyond these sizes PyTorch's own kernels are as fast: the data of eight samples no longer fits the cache.
_MOST_IMAGE_VALUES = 40_000
_MOST_FILTER_VALUES = 60_000
_MOST_DENSE_WEIGHTS = 1_000_000
_LEAST_DENSE_INPUTS = 16


class Deferred:
    __slots__ = ("_is_pooled", "_tracks_gradients", "_value", "chain", "inputs", "shape")

    def __init__(self, inputs: Tensor, chain: Chain, shape: tuple[int, ...], is_pooled: bool) -> None:
        self.shape = torch.Size(shape)
        self.inputs = inputs
        self.chain = chain
        self._is_pooled = is_pooled
        """False while the last stage is a convolution that still lacks its pool."""
        self._tracks_gradients = torch.is_grad_enabled()
        self._value: Tensor | None = None

    @property
    def is_whole(self) -> bool:
        """Whether running its chain on its inputs gives it, shape and all."""
        return self._value is None and self._is_pooled and self.shape == self.chain.stages[-1].output_shape

    def tensor(self) -> Tensor:
        if self._value is None:
            with torch.set_grad_enabled(self._tracks_gradients):
                self._value = self._compute()
        return self._value

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> Any:
        if self._can_extend() and self._is_pooled and (start_dim, end_dim) == (1, -1):
            return Deferred(self.inputs, self.chain, (self.shape[0], math.prod(self.shape[1:])), True)
        return self.tensor().flatten(start_dim, end_dim)

    def view(self, *shape: Any) -> Any:
        samples, features = self.shape[0], math.prod(self.shape[1:])
        is_flat = shape in [(samples, -1), (-1, features), (samples, features)]
        return self.flatten(1) if is_flat else self.tensor().view(*shape)

    reshape = view

    def relu(self, inplace: bool = False) -> Any:
        if not self._can_extend():
            return functional.relu(self.tensor(), inplace)
        *earlier, last = self.chain.stages
        chain = self.chain._replace(stages=(*earlier, last._replace(relu=True)))
        if not inplace:
            return Deferred(self.inputs, chain, self.shape, self._is_pooled)
        self.chain = chain
        return self

    def _max_pool2d(self, kernel_size: Any, stride: Any = None, *others: Any, **options: Any) -> Any:
        is_plain = kernel_size in (2, (2, 2)) and stride in (None, 2, (2, 2)) and not others
        is_plain &= options.get("dilation", 1) == 1 and not any(v for k, v in options.items() if k != "dilation")
        if is_plain and self._can_extend() and not self._is_pooled:
            return Deferred(self.inputs, self.chain, self.chain.stages[-1].output_shape, True)
        return functional.max_pool2d(self.tensor(), kernel_size, stride, *others, **options)

    def _linear(self, weight: Tensor, bias: Tensor | None = None) -> Any:
        fits = self._can_extend() and are_native(weight, bias) and weight.ndim == len(self.shape) == 2
        if fits and _LEAST_DENSE_INPUTS <= weight.shape[1] == self.shape[1] and weight.numel() <= _MOST_DENSE_WEIGHTS:
            shape = (self.shape[0], weight.shape[0])
            chain = self.chain.then(Stage((*self.shape, shape[1]), shape), weight, bias)
            return Deferred(self.inputs, chain, shape, True)
        return functional.linear(self.tensor(), weight, bias)

    def _can_extend(self) -> bool:
        return self._value is None and self._tracks_gradients == torch.is_grad_enabled()

    def _compute(self) -> Tensor:
        if self._is_pooled:
            outputs = self.chain.run(self.inputs)
            return outputs if outputs.shape == self.shape else outputs.view(self.shape)
        (*blocks, last), (*parameters, weight, bias) = self.chain
        assert weight is not None
        inputs = Chain(tuple(blocks), tuple(parameters)).run(self.inputs) if blocks else self.inputs
        outputs = functional.conv2d(inputs, weight, bias, padding=last.sizes[-2:])
        return outputs.relu() if last.relu else outputs

    @classmethod
    def __torch_function__(cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in _UNDERSTOOD and args and isinstance(args[0], cls):
            return _UNDERSTOOD[function](*args, **(kwargs or {}))
        args, kwargs = tree_map_only(cls, cls.tensor, (args, kwargs or {}))
        return function(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.tensor(), name)


_UNDERSTOOD: dict[Callable[..., Any], Callable[..., Any]] = {
    functional.relu: Deferred.relu,
    torch.relu: Deferred.relu,
    functional.max_pool2d: Deferred._max_pool2d,
    torch.max_pool2d: Deferred._max_pool2d,
    torch.flatten: Deferred.flatten,
    functional.linear: Deferred._linear,
}


def _forward_operator(name: str) -> Callable[..., Any]:
    return lambda self, *others: getattr(self.tensor(), name)(*map(as_tensor, others))


# Python looks operators up on the class, so `__getattr__` never sees them.
_ARITHMETIC = [side + name for name in ("add", "sub", "mul", "truediv", "pow") for side in ("", "r", "i")]
for _name in [*_ARITHMETIC, "matmul", "neg", "abs", "eq", "ne", "lt", "le", "gt", "ge", "len", "getitem", "setitem"]:
    setattr(Deferred, f"__{_name}__", _forward_operator(f"__{_name}__"))


def as_tensor(value: Any) -> Any:
    return value.tensor() if isinstance(value, Deferred) else value


def defer_convolution(layer: Any, inputs: Any) -> Any:
    """The forward pass of a convolution of stride 1, deferred if the kernels suit its shapes."""
    left, _, top, _ = layer._reversed_padding_repeated_twice  # This also spells out "same" and "valid".
    weight, bias, padding = layer.weight, layer.bias, (top, left)
    continues = isinstance(inputs, Deferred) and inputs._can_extend() and inputs._is_pooled
    if not continues:
        inputs = as_tensor(inputs)
    source = inputs.inputs if continues else inputs
    if len(inputs.shape) == 4 and are_native(weight, bias) and source.dtype == torch.float32 and source.is_cpu:
        samples, channels, height, width = inputs.shape
        filters, depth, kernel_height, kernel_width = weight.shape
        rows, columns = height + 2 * padding[0] - kernel_height + 1, width + 2 * padding[1] - kernel_width + 1
        is_narrow = channels * height * width <= _MOST_IMAGE_VALUES and weight.numel() <= _MOST_FILTER_VALUES
        if is_narrow and depth == channels and min(rows, columns) >= 2:
            sizes = (*inputs.shape, filters, kernel_height, kernel_width, *padding)
            stage = Stage(sizes, (samples, filters, rows // 2, columns // 2))
            chain = (inputs.chain if continues else Chain()).then(stage, weight, bias)
            return Deferred(source, chain, (samples, filters, rows, columns), is_pooled=False)
    return functional.conv2d(as_tensor(inputs), weight, bias, padding=padding)
