"""Which stage does the work of a PyTorch call, and which calls after it the stage can take over too.

A rule has its call's signature, with values in place of tensors. It leaves to PyTorch any call that PyTorch would
refuse, since the kernels trust their sizes.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from simfl.kernels.native import NARROW_LANES
from simfl.kernels.recording import Call, Value
from simfl.kernels.stages import Block, Convolution, Dense, Flatten, Norm, Pool, Shape, Stage, Window

_MOST_BLOCK_IMAGE_VALUES = 40_000  # Beyond these sizes, the samples in a block's lanes no longer fit the cache.
_MOST_BLOCK_WEIGHTS = 60_000
_LEAST_WINOGRAD_CHANNELS = 16  # With fewer, its transforms cost more than a block's products.
_MOST_POOL_TAPS = 256  # A winner's number has one byte.

_RELUS = {functional.relu, torch.relu, torch.relu_, Tensor.relu, Tensor.relu_}
_SUMS = {torch.add, Tensor.add, Tensor.add_}
RESHAPES = {torch.flatten, torch.reshape, Tensor.flatten, Tensor.reshape, Tensor.view}


class Match(NamedTuple):
    stage: Stage
    source: Value
    operands: tuple[Value | None, ...]
    result: Value


def first_stage(call: Call) -> Match | None:
    """The stage that does this one call's work, if there is one."""
    rule = _RULES.get(call.function)
    if not (rule and call.args and isinstance(call.result, Value) and call.result.is_native):
        return None
    source, (stage, operands) = call.args[0], rule(*call.args, **call.kwargs)
    is_native = all(each.is_native for each in (source, *operands) if each)
    return Match(stage, source, operands, call.result) if stage and is_native else None


def next_stage(last: Match, call: Call) -> Match | None:
    """The same, but only if the call alone takes the last stage's result."""
    if last.result.uses != 1 or not call.args or call.args[0] is not last.result:
        return None
    batch, *others = last.result.shape
    if call.function in RESHAPES and call.result.is_native and call.result.shape == (batch, math.prod(others)):
        return Match(Flatten(last.result.shape), last.result, (), call.result)
    return first_stage(call)


def fused(last: Match, call: Call) -> Match | None:
    """The last stage with this call's work added, if it can do that as it goes."""
    stage, is_passed_on = last.stage, last.result.uses == 1 and any(each is last.result for each in call.args)
    if is_passed_on and call.function in _RELUS and isinstance(stage, Convolution | Block | Norm | Dense):
        return last._replace(stage=replace(stage, relu=True), result=call.result)
    if is_passed_on and call.function in _SUMS and isinstance(stage, Norm) and not (stage.relu or last.operands[-1]):
        shortcut = _shortcut(last.result, call)
        return last._replace(operands=(*last.operands[:-1], shortcut), result=call.result) if shortcut else None
    if is_passed_on and call.function in _POOLS and isinstance(stage, Convolution):
        is_block = _is_narrow(stage) and _lies_plainly(last.operands[1])
        if is_block and _pool_window(*call.args, **call.kwargs) == Window(last.result.shape, (2, 2), (2, 2), (0, 0)):
            return last._replace(stage=Block(stage.window, stage.filters, stage.relu), result=call.result)
    return None


def _shortcut(normalised: Value, call: Call) -> Value | None:
    if len(call.args) != 2 or call.kwargs:
        return None
    other = call.args[call.args[0] is normalised]
    if not (isinstance(other, Value) and other.is_native and other.shape == normalised.shape):
        return None
    # A sum into the shortcut would be missed by whatever else shares its memory.
    return None if call.function is Tensor.add_ and other is call.args[0] else other


def _is_narrow(convolution: Convolution) -> bool:
    window, (_, channels, *sides) = convolution.window, convolution.window.shape
    weights = convolution.filters * channels * math.prod(window.kernel)
    fits = channels * math.prod(sides) <= _MOST_BLOCK_IMAGE_VALUES and weights <= _MOST_BLOCK_WEIGHTS
    is_winograd_faster = convolution.suits_winograd and channels >= _LEAST_WINOGRAD_CHANNELS
    return fits and window.stride == (1, 1) and not is_winograd_faster


_Made = tuple[Stage | None, tuple[Value | None, ...]]
_NO_STAGE: _Made = None, ()


def _convolution(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> _Made:
    kernel = weight.shape[2:]
    if padding == "same" and all(side % 2 for side in kernel):
        padding = [side // 2 for side in kernel]
    if not len(x.shape) == len(weight.shape) == 4 or padding == "same" or _pair(dilation) != (1, 1) or groups != 1:
        return _NO_STAGE
    window = Window(x.shape, kernel, _pair(stride), _pair(0 if padding == "valid" else padding))
    if not (window.is_valid and _connects(x, weight, bias)):
        return _NO_STAGE
    return Convolution(window, weight.shape[0]), (weight, bias)


def _norm(
    x: Value,
    running_mean: Value | None,
    running_var: Value | None,
    weight: Value | None = None,
    bias: Value | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> _Made:
    operands = (weight, bias, running_mean, running_var)
    if not (_fills_vectors(x) and weight and bias and all(map(_lies_plainly, operands))):
        return _NO_STAGE
    has_statistics = math.prod(x.shape) > x.shape[1] if training else bool(running_mean)
    are_whole = bool(running_mean) == bool(running_var) and all(each.shape == x.shape[1:2] for each in operands if each)
    if not (has_statistics and are_whole):
        return _NO_STAGE
    return Norm(x.shape, training, float(momentum), float(eps)), (*operands, None)


def _pool(x: Value, *settings: Any, **named: Any) -> _Made:
    if not (_fills_vectors(x) and (window := _pool_window(x, *settings, **named)) and window.is_valid):
        return _NO_STAGE
    never_is_empty = all(2 * padding <= side for padding, side in zip(window.padding, window.kernel, strict=True))
    return (Pool(window), ()) if never_is_empty and math.prod(window.kernel) <= _MOST_POOL_TAPS else _NO_STAGE


def _pool_window(
    x: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Window | None:
    if _pair(dilation) != (1, 1) or ceil_mode or return_indices:
        return None
    return Window(x.shape, _pair(kernel_size), _pair(stride or kernel_size), _pair(padding))


def _dense(x: Value, weight: Value, bias: Value | None = None) -> _Made:
    is_plain = len(x.shape) == len(weight.shape) == 2 and _connects(x, weight, bias)
    if not (is_plain and _lies_plainly(weight) and _lies_plainly(bias)):
        return _NO_STAGE
    return Dense(x.shape[0], x.shape[1], weight.shape[0]), (weight, bias)


def _connects(x: Value, weight: Value, bias: Value | None) -> bool:
    return x.shape[1] == weight.shape[1] and (not bias or bias.shape == weight.shape[:1])


def _fills_vectors(maps: Value) -> bool:
    return len(maps.shape) == 4 and maps.shape[1] % NARROW_LANES == 0


def _lies_plainly(operand: Value | None) -> bool:
    return operand is None or (operand.held is not None and operand.held.is_contiguous())


def _pair(sides: Any) -> Shape:
    return (sides, sides) if isinstance(sides, int) else (sides[0], sides[-1])


_POOLS: set[Callable[..., Any]] = {functional.max_pool2d, torch.max_pool2d}
_RULES: dict[Callable[..., Any], Callable[..., _Made]] = dict.fromkeys(_POOLS, _pool)
_RULES |= {functional.conv2d: _convolution, functional.batch_norm: _norm, functional.linear: _dense}
LAYERS = frozenset(_RULES)
