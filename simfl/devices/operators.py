"""The operators that PyTorch really executes, forward and backward, with their physical amounts and memory."""

import math
import weakref
from bisect import bisect_right
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from simfl.devices.counts import Operator

_ROOT = "(model)"
_FREE = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view"}
_MATMULS = {"mm", "bmm", "addmm", "baddbmm", "mv", "addmv"}
_SORTS = {"sort", "topk", "kthvalue", "median"}
_CACHE_BYTES = 2**20
"""A Pi 4's largest cache."""
_RAMP_FLOPS = 8_000_000
"""One sample's product runs far below the processor's full rate until it is about this large."""


class OperatorWatcher(TorchDispatchMode):
    """Calls `see` for every operator that runs inside its `with` block."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Nothing is compiled here, and importing the compiler takes seconds.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.see(func, args, _tensors((args, kwargs)), result)
        return result

    def see(self, func: Any, args: Any, inputs: list[Tensor], result: Any) -> None:
        raise NotImplementedError


class OperatorCounter(OperatorWatcher):
    """It leaves hooks on `module`."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.operators: list[Operator] = []
        self.peak_bytes = 0
        """Of the tensors made inside the block."""
        self.largest_bytes = 0
        self._live_bytes = self._live_copies_bytes = self._peak_without_copies_bytes = 0
        self._latest_copy: weakref.ref[torch.UntypedStorage] | None = None
        self._layers = _LayerTracker(module)
        self._recurrent = {name or _ROOT for name, layer in module.named_modules() if isinstance(layer, nn.RNNBase)}

    @property
    def relu6_bytes(self) -> int:
        return self.peak_bytes - self._peak_without_copies_bytes

    def see(self, func: Any, args: Any, inputs: list[Tensor], result: Any) -> None:
        outputs = _tensors(result)
        self._track_memory(inputs, outputs)
        name = func.overloadpacket.__name__
        self._track_copies(name, outputs)
        if not func.is_view and name not in _FREE:  # Those move no data.
            layer, is_backward = self._layers.current()
            call = "recurrent_operators" if layer in self._recurrent else "operators"
            amounts = _amounts_of(name, args, result, inputs + outputs)
            self.operators.append(Operator(layer, is_backward, amounts | {call: 1}))

    def _track_memory(self, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        known = [tensor.untyped_storage() for tensor in inputs if tensor.layout == torch.strided]
        for storage in (tensor.untyped_storage() for tensor in outputs if tensor.layout == torch.strided):
            if not any(storage is other for other in known):
                known.append(storage)
                self._live_bytes += storage.nbytes()
                self.largest_bytes = max(self.largest_bytes, storage.nbytes())
                weakref.finalize(storage, self._release, storage.nbytes())
        self.peak_bytes = max(self.peak_bytes, self._live_bytes)

    def _track_copies(self, name: str, outputs: list[Tensor]) -> None:
        """Autograd clones the input of an in-place ReLU6 just before it runs."""
        if name == "hardtanh_" and self._latest_copy and (storage := self._latest_copy()) is not None:
            self._count_copy(storage.nbytes())
            weakref.finalize(storage, self._count_copy, -storage.nbytes())
        is_copy = name == "clone" and outputs[0].layout == torch.strided
        self._latest_copy = weakref.ref(outputs[0].untyped_storage()) if is_copy else None
        self._peak_without_copies_bytes = max(
            self._peak_without_copies_bytes, self._live_bytes - self._live_copies_bytes
        )

    def _count_copy(self, size_bytes: int) -> None:
        self._live_copies_bytes += size_bytes

    def _release(self, size_bytes: int) -> None:
        self._live_bytes -= size_bytes


class _LayerTracker:
    """Knows which layer is running. Backward operators are traced by autograd's sequence numbers."""

    def __init__(self, module: nn.Module) -> None:
        self._stack = ["(loss)"]
        self._history = [(0, "(loss)")]
        for name, layer in module.named_modules():
            if not isinstance(layer, torch.jit.ScriptModule):  # Those take no hooks.
                layer.register_forward_pre_hook(partial(self._enter, name or _ROOT))
                layer.register_forward_hook(self._leave)

    def current(self) -> tuple[str, bool]:
        """The layer, and whether this is its backward pass."""
        if node := torch._C._current_autograd_node():
            position = bisect_right(self._history, node._sequence_nr(), key=lambda entry: entry[0])
            return self._history[position - 1][1], True
        return self._stack[-1] if torch.is_grad_enabled() or len(self._stack) > 1 else "(optimiser)", False

    def _enter(self, name: str, *_: Any) -> None:
        self._stack.append(name)
        self._mark()

    def _leave(self, *_: Any) -> None:
        self._stack.pop()
        self._mark()

    def _mark(self) -> None:
        self._history.append((torch._C._autograd._get_sequence_nr(), self._stack[-1]))


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _amounts_of(name: str, args: Any, result: Any, tensors: list[Tensor]) -> dict[str, int]:
    """An operator's physical amounts, which follow from its shapes alone. It reads or writes `tensors`."""
    bytes_touched = sum(map(_size_bytes, tensors))
    if name in _MATMULS:
        return {"matmul_flops": _matmul_flops(args[-2], result), "matmul_bytes": sum(map(_distinct_bytes, tensors))}
    if name == "convolution":
        inputs, weight, _, stride, _, _, transposed, _, groups = args
        return _convolution(inputs if transposed else result, weight, stride, groups, 1, bytes_touched)
    if name == "convolution_backward":
        output, inputs, weight, _, stride, _, _, transposed, _, groups, wanted = args
        passes = sum(wanted[:2])  # One for the input's gradient, one for the weight's.
        return _convolution(inputs if transposed else output, weight, stride, groups, passes, bytes_touched)
    if name in _SORTS:  # As a merge sort goes: one pass over the data for each doubling of the sorted runs.
        return {"other_bytes": bytes_touched * max(1, (max(args[0].shape, default=1) - 1).bit_length())}
    kind = "batch_norm" if "batch_norm" in name else "pooling" if "pool" in name else "other"
    return {f"{kind}_bytes": bytes_touched}


def _size_bytes(tensor: Tensor) -> int:
    if tensor.layout == torch.strided:
        return tensor.nbytes
    return _stored_values(tensor) * tensor.element_size() + tensor._nnz() * tensor.sparse_dim() * torch.int64.itemsize


def _stored_values(sparse: Tensor) -> int:
    return sparse._nnz() * math.prod(sparse.shape[sparse.sparse_dim() :])


def _distinct_bytes(tensor: Tensor) -> int:
    """A matrix that is broadcast over a batch is in memory only once."""
    if tensor.layout != torch.strided or tensor.ndim != 3 or tensor.stride(0):
        return _size_bytes(tensor)
    return tensor.nbytes // max(1, len(tensor))


def _matmul_flops(left: Tensor, result: Tensor) -> int:
    density = 1 if left.layout == torch.strided else _stored_values(left) / left.numel()
    return round(2 * result.numel() * left.shape[-1] * density) * (4 if result.is_complex() else 1)


def _convolution(
    output: Tensor, weight: Tensor, stride: list[int], groups: int, passes: int, bytes_touched: int
) -> dict[str, int]:
    # Each output value reads one patch. (torch's own FlopCounterMode ignores groups in the backward pass.)
    patch, kernel = math.prod(weight.shape[1:]), tuple(weight.shape[2:])
    flops = 2 * output.numel() * patch * passes
    loops = len(output) * groups * passes
    if groups > 1:
        return {
            "conv_loops": loops,
            "group_calls": groups * passes,
            "grouped_flops": flops,
            "grouped_bytes": bytes_touched,
        }
    amounts = {"conv_loops": loops, "conv_calls": passes, "conv_bytes": bytes_touched}
    # A CPU goes through the filters once for each sample, which outweighs the arithmetic on a small map.
    amounts["filter_bytes"] = loops * max(0, weight.nbytes - _CACHE_BYTES)
    if math.prod(kernel) == 1:
        return amounts | {"pointwise_flops": flops}
    amounts["ramp_flops"] = min(flops, loops * _RAMP_FLOPS)
    unfolded_bytes = output.nbytes // output.shape[1] * patch * passes
    if kernel == (3, 3) and set(stride) == {1}:
        return amounts | {"winograd_flops": flops, "winograd_bytes": unfolded_bytes}
    return amounts | {"conv_flops": flops, "unfolded_bytes": unfolded_bytes}
