"""How the kernels want a convolution's weight to lie in memory: as channels x taps x filters.

Its shape stays PyTorch's, and only its strides differ. The taps that a small map never uses then fill whole cache
lines, which are never read.
"""

import torch
from torch import Tensor

from simfl.kernels import native


def has_filters_last(weight: Tensor) -> bool:
    return weight.ndim == 4 and weight.permute(1, 2, 3, 0).is_contiguous()


def with_filters_last(weight: Tensor) -> Tensor:
    """The weight itself if it lies so already, or else a copy."""
    return weight if has_filters_last(weight) else copy_into(viewed(weight.new_empty(weight.shape), True), weight)


def viewed(weight: Tensor, filters_last: bool) -> Tensor:
    """The memory of a dense weight in either layout. If that is a change, its values are shuffled."""
    filters, *others = weight.shape
    memory = weight.as_strided((weight.numel(),), (1,))
    return memory.view(*others, filters).permute(3, 0, 1, 2) if filters_last else memory.view(weight.shape)


def copy_into(target: Tensor, source: Tensor) -> Tensor:
    """`target.copy_(source)`, which is several times slower from one layout to the other."""
    is_native = all(each.dtype == torch.float32 and each.is_cpu for each in (target, source))
    if is_native and target.shape == source.shape and target.is_contiguous() != source.is_contiguous():
        filters, depth = len(source), source[0].numel()
        if has_filters_last(target if source.is_contiguous() else source):
            rows, columns = (filters, depth) if source.is_contiguous() else (depth, filters)
            native.widest.transpose(rows, columns, source.data_ptr(), columns, target.data_ptr(), rows)
            return target
    return target.copy_(source)
