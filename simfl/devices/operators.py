"""Counting the operators that PyTorch really executes, forward and backward."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from simfl.devices.work import Kind, Operator

_MATMULS = {"mm", "bmm", "addmm", "baddbmm", "mv", "addmv"}
_FREE = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view"}


class OperatorCounter(TorchDispatchMode):
    """Records every operator run inside its `with` block. Views move no data, and are left out."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.operators: list[Operator] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Nothing is compiled here, and importing the compiler takes seconds.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__
        if not func.is_view and name not in _FREE:
            kind, flops = _arithmetic(name, args, result)
            tensors = (leaf for leaf in tree_leaves((args, kwargs, result)) if torch.is_tensor(leaf))
            self.operators.append(Operator(name, kind, flops, sum(tensor.nbytes for tensor in tensors)))
        return result


def _arithmetic(name: str, args: Any, result: Any) -> tuple[Kind, int]:
    if name in _MATMULS:
        return "matmul", 2 * result.numel() * args[-2].shape[-1]
    if name == "convolution":
        inputs, weight, _, _, _, _, transposed, _, groups = args
        return _convolution(inputs if transposed else result, weight, groups, passes=1)
    if name == "convolution_backward":
        output, inputs, weight, _, _, _, _, transposed, _, groups, wanted = args
        return _convolution(inputs if transposed else output, weight, groups, passes=sum(wanted[:2]))
    return "other", 0


def _convolution(positions: Tensor, weight: Tensor, groups: int, passes: int) -> tuple[Kind, int]:
    # torch's own FlopCounterMode ignores groups in the backward pass.
    flops = 2 * positions.numel() * math.prod(weight.shape[1:]) * passes
    return ("conv" if groups == 1 else "grouped_conv"), flops
