"""Choosing the fastest way to run a model that still gives the model's own answers."""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils._pytree import tree_map_only

from simfl.kernels import PYTORCH
from simfl.kernels.autograd import Chain, Stage, are_native, suits_winograd, winograd
from simfl.models.layers import OperatorLog
from simfl.models.seeding import seeded_globals
from simfl.models.state import in_mode, leaving_no_trace

_FIXED_LAYERS = (nn.Conv2d, nn.ReLU, nn.MaxPool2d, nn.Flatten, nn.Linear)
# Beyond these sizes PyTorch's own kernels are as fast: the data of eight samples no longer fits the cache.
_MOST_IMAGE_VALUES = 40_000
_MOST_FILTER_VALUES = 60_000
_MOST_DENSE_WEIGHTS = 1_000_000
_LEAST_DENSE_INPUTS = 16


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
        layer.forward = partial(_defer_convolution, layer)
    with leaving_no_trace(module), OperatorLog() as log, torch.no_grad(), seeded_globals(0):
        _as_tensor(in_mode(module, training=False)(inputs.clone()))
    unfused_weights = {ids[1] for operator, ids in log.calls if operator is torch.ops.aten.convolution.default}
    for layer in convolutions:
        if id(layer.weight) in unfused_weights:  # No pool follows it, so deferring gains nothing.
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
        return _as_tensor(outputs)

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


class Deferred:
    """What a narrow convolution returns instead of computing, so that blocks are recognised while a model runs.

    It takes note of each ReLU, pool, flatten and dense layer which follows, whether that is written as a module,
    a function or a method. It becomes a real tensor as soon as anything else is asked of it.
    """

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
    return lambda self, *others: getattr(self.tensor(), name)(*map(_as_tensor, others))


# Python looks operators up on the class, so `__getattr__` never sees them.
_ARITHMETIC = [side + name for name in ("add", "sub", "mul", "truediv", "pow") for side in ("", "r", "i")]
for _name in [*_ARITHMETIC, "matmul", "neg", "abs", "eq", "ne", "lt", "le", "gt", "ge", "len", "getitem", "setitem"]:
    setattr(Deferred, f"__{_name}__", _forward_operator(f"__{_name}__"))


def _as_tensor(value: Any) -> Any:
    return value.tensor() if isinstance(value, Deferred) else value


def _defer_convolution(layer: Any, inputs: Any) -> Any:
    """The forward pass of a convolution of stride 1, deferred if the kernels suit its shapes."""
    left, _, top, _ = layer._reversed_padding_repeated_twice  # This also spells out "same" and "valid".
    weight, bias, padding = layer.weight, layer.bias, (top, left)
    continues = isinstance(inputs, Deferred) and inputs._can_extend() and inputs._is_pooled
    if not continues:
        inputs = _as_tensor(inputs)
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
    return functional.conv2d(_as_tensor(inputs), weight, bias, padding=padding)
