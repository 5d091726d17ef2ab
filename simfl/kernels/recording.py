"""A model's forward pass as a plain list of the PyTorch calls that it makes, for inputs of one shape."""

import gc
import pickle
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from simfl.devices.operators import OperatorWatcher
from simfl.models.seeding import seeded_globals
from simfl.models.state import state_of

_OF_THE_FORM = {"shape", "size", "dim", "ndim", "ndimension", "numel", "nelement", "__len__", "dtype", "device"}
_OF_THE_FORM |= {"is_floating_point", "is_complex", "is_cuda", "is_cpu", "is_nested", "is_sparse", "layout"}
"""What a model may ask of a tensor, since the answer is the same in every pass."""


class NotRecordable(Exception):
    """The pass may not always make the same calls. The message says why."""


@dataclass(eq=False)
class Value:
    """A tensor of the pass."""

    shape: tuple[int, ...]
    is_native: bool
    """Whether it holds some float32 numbers, densely, on the CPU."""
    held: Tensor | None = None
    """The tensor itself, if the model holds it, as it does a parameter."""
    uses: int = 0

    @classmethod
    def of(cls, tensor: Tensor, is_held: bool = False) -> Self:
        is_plain = type(tensor) in (Tensor, nn.Parameter) and tensor.layout == torch.strided
        is_native = is_plain and tensor.dtype == torch.float32 and tensor.is_cpu and tensor.numel() > 0
        return cls(tuple(tensor.shape), is_native, tensor if is_held else None)


@dataclass(frozen=True)
class Call:
    """It has values in place of its tensors."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any


@dataclass(frozen=True)
class Recording:
    inputs: Value
    calls: list[Call]
    outputs: Any


def record(module: nn.Module, forward: Callable[[Tensor], Any], inputs: Tensor) -> Recording:
    """Run a pass of this module, and then undo all that it has changed."""
    parameters, inputs = [*module.parameters()], inputs.detach().clone()
    # Those that train are large, so they are only guarded. A frozen one may be a norm's statistic, which no guard sees.
    state = state_of(module, without=[each for each in parameters if each.requires_grad])
    recorder = _Recorder(inputs, [*parameters, *state.tensors.values()])
    with state.restoring(), seeded_globals(0):
        draws = _python_generators()
        with _Guard(recorder.refusals, parameters), recorder:
            outputs = forward(inputs)
        outputs = recorder.as_values(outputs)
        if _python_generators() != draws:
            recorder.refusals.append("it draws from Python's or NumPy's random numbers")
        recorder.refusals += [f"it sets {each.name}" for each in state.changes() if not isinstance(each.holder, Tensor)]
    del inputs
    if not recorder.refusals and recorder.has_survivors():  # In a library's object, where `state` does not look.
        recorder.refusals.append("it keeps a tensor for later")
    if not all(isinstance(each, Value) for each in leaves(outputs)):
        recorder.refusals.append("it returns more than tensors")
    if recorder.refusals:
        raise NotRecordable(recorder.refusals[0])
    return Recording(recorder.inputs, recorder.calls, outputs)


def memory_of(tensor: Tensor) -> int:
    """The same for tensors that are views of one another."""
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else id(tensor)


def converted(tree: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    """A copy of a call's arguments or result, with all that is of this kind converted."""
    if isinstance(tree, kind):
        return convert(tree)
    if type(tree) in (tuple, list):
        return type(tree)([converted(each, kind, convert) for each in tree])
    return {key: converted(each, kind, convert) for key, each in tree.items()} if type(tree) is dict else tree


def unnamed(result: Any) -> Any:
    """A call's result, with a plain tuple in place of a named one, as of max."""
    return tuple(result) if isinstance(result, tuple) else result


def leaves(tree: Any) -> list[Any]:
    if type(tree) in (tuple, list, dict):
        return [leaf for each in (tree.values() if type(tree) is dict else tree) for leaf in leaves(each)]
    return [tree]


class _Recorder(TorchFunctionMode):
    def __init__(self, inputs: Tensor, held: Iterable[Tensor]) -> None:
        super().__init__()
        self.inputs = Value.of(inputs)
        self.calls: list[Call] = []
        self.refusals: list[str] = []
        self._values: Any = WeakIdKeyDictionary({each: Value.of(each, is_held=True) for each in held})
        self._values[inputs] = self.inputs
        self._tracks_gradients = torch.is_grad_enabled()

    def as_values(self, tree: Any) -> Any:
        return converted(tree, Tensor, self._use)

    def has_survivors(self) -> bool:
        """Whether anything still refers to a tensor that the pass was given or has made."""
        if all(value.held is not None for value in self._values.values()):
            return False
        gc.collect()
        return any(value.held is None for value in self._values.values())

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, result = _name_of(func), func(*args, **(kwargs or {}))
        if name in _OF_THE_FORM or (name == "_set_grad_enabled" and not self._has_other_mode()):
            return result
        if self._has_other_mode():
            self.refusals.append("it uses no_grad, autocast, or an autograd function of its own")
        made = unnamed(result)
        if getattr(func, "__name__", "") == "__get__" and not isinstance(made, Tensor):
            self.refusals.append(f"it asks for a tensor's {name}")
        elif name != "__setitem__" and not all(isinstance(each, Tensor) for each in leaves(made) if each is not None):
            self.refusals.append(f"it reads a tensor's values, by {name}")
        elif name != "__setitem__" and made is None:
            self.refusals.append(f"it calls {name}, which only has a side effect")
        args, kwargs = self.as_values((args, kwargs or {}))
        self.calls.append(Call(func, args, kwargs, converted(made, Tensor, self._new)))
        return result

    def _has_other_mode(self) -> bool:
        return torch.is_grad_enabled() != self._tracks_gradients or torch.is_autocast_enabled("cpu")

    def _use(self, tensor: Tensor) -> Value:
        if tensor not in self._values:
            self.refusals.append("it uses a tensor that is neither the model's nor made by PyTorch's operators")
            return Value.of(tensor)
        value: Value = self._values[tensor]
        value.uses += 1
        return value

    def _new(self, tensor: Tensor) -> Value:
        """A call that changes a tensor in place makes a new value, which stands for that tensor from then on."""
        value, earlier = Value.of(tensor), self._values.get(tensor)
        if earlier is None or earlier.held is None:
            self._values[tensor] = value
        return value


class _Guard(OperatorWatcher):
    """It sees the operators inside a call."""

    def __init__(self, refusals: list[str], parameters: list[nn.Parameter]) -> None:
        super().__init__()
        self._refusals = refusals
        self._guarded = set(map(memory_of, parameters))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        written = leaves([args[:1], (kwargs or {}).get("out")]) if func._schema.is_mutable else []
        if any(isinstance(each, Tensor) and memory_of(each) in self._guarded for each in written):
            self._refusals.append("it changes a parameter")
            raise NotRecordable(self._refusals[-1])
        return super().__torch_dispatch__(func, types, args, kwargs)

    def see(self, func: Any, args: Any, inputs: list[Tensor], result: Any) -> None:
        if torch.Tag.dynamic_output_shape in func.tags or torch.Tag.data_dependent_output in func.tags:
            self._refusals.append("its course may depend on a tensor's values")


def _name_of(function: Any) -> str:
    name: str = getattr(function, "__name__", repr(function))
    return str(function.__self__.__name__) if name in ("__get__", "__set__") else name


def _python_generators() -> bytes:
    return pickle.dumps((np.random.get_state(), random.getstate()))  # noqa: NPY002
