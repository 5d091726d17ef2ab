"""The physical amounts of one PyTorch operator. They follow from its shapes alone."""

import math
from typing import Any

import torch
from torch import Tensor

_MATMULS = {"mm", "bmm", "addmm", "baddbmm", "mv", "addmv"}
_CACHE_BYTES = 2**20
"""A Pi 4's largest cache."""
_RAMP_FLOPS = 8_000_000
"""One sample's product runs far below the processor's full rate until it is about this large."""


def amounts_of(name: str, args: Any, result: Any, tensors: list[Tensor]) -> dict[str, int]:
    """`tensors` are all that it reads or writes."""
    bytes_touched = sum(map(_size_bytes, tensors))
    if name in _MATMULS:
        amounts = {"matmul_flops": _matmul_flops(args[-2], result), "matmul_bytes": sum(map(_distinct_bytes, tensors))}
    elif name == "convolution":
        inputs, weight, _, stride, _, _, transposed, _, groups = args
        amounts = _convolution(inputs if transposed else result, weight, stride, groups, 1, bytes_touched)
    elif name == "convolution_backward":
        output, inputs, weight, _, stride, _, _, transposed, _, groups, wanted = args
        passes = sum(wanted[:2])  # One for the input's gradient, one for the weight's.
        amounts = _convolution(inputs if transposed else output, weight, stride, groups, passes, bytes_touched)
    else:
        kind = "batch_norm" if "batch_norm" in name else "pooling" if "pool" in name else "other"
        amounts = {f"{kind}_bytes": bytes_touched}
    return amounts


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
