"""Aggregation on computed tensors. Inputs are shared, so nothing here changes one in place."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from simfl.errors import RunError
from simfl.training.statistics import convex

Tensors = dict[str, Tensor]


def blend(
    base: Tensors, others: Sequence[Tensors], shares: Sequence[float], statistics: frozenset[str] = frozenset()
) -> Tensors:
    towards = convex(shares)
    return {
        name: _blend(tensor, [other[name] for other in others], towards if name in statistics else shares)
        for name, tensor in base.items()
    }


def add_deltas(
    base: Tensors,
    ends: Sequence[Tensors],
    starts: Sequence[Tensors],
    shares: Sequence[float],
    statistics: frozenset[str],
) -> Tensors:
    result = average_statistics(base, ends, convex(shares), statistics)
    for name in base.keys() - statistics:
        result[name] = base[name].clone()
        for end, start, share in zip(ends, starts, shares, strict=True):
            result[name].add_(end[name] - start[name], alpha=share)
    return result


def average_statistics(
    base: Tensors, others: Sequence[Tensors], shares: Sequence[float], statistics: frozenset[str]
) -> Tensors:
    return base | {name: _blend(base[name], [other[name] for other in others], shares) for name in statistics}


def combine(
    operator: Callable[[Tensor, Tensor], Tensor],
    one: Tensors,
    other: Tensors,
    shares: Sequence[float],
    statistics: frozenset[str],
) -> Tensors:
    """The sum or difference of the parameters, and the statistics in those shares."""
    return {
        name: _pair(tensor, other[name], *shares) if name in statistics else operator(tensor, other[name])
        for name, tensor in one.items()
    }


def each(function: Callable[..., Tensor], base: Tensors, skipped: frozenset[str], *others: Tensors | float) -> Tensors:
    def at(name: str) -> Tensor:
        operands = [other[name] if isinstance(other, dict) else other for other in (base, *others)]
        result = function(*(as_real(each) if isinstance(each, Tensor) else each for each in operands))
        if not isinstance(result, Tensor):
            raise RunError(f"the function given to `each` must return a tensor, not {type(result).__name__}.")
        is_pairs = base[name].is_complex() and result.shape[-1:] == (2,)
        return torch.view_as_complex(result.contiguous()) if is_pairs else result

    given = [tensor for each in (base, *others) if isinstance(each, dict) for tensor in each.values()]
    edits = [tensor._version for tensor in given]
    result = {name: tensor if name in skipped else at(name) for name, tensor in base.items()}
    if edits != [tensor._version for tensor in given]:
        raise RunError("the function given to `each` changes a tensor in place, and others share it. Return a new one.")
    return result


def dot(one: Tensors, other: Tensors, skipped: frozenset[str]) -> float:
    return sum(float((as_real(one[n]).double() * as_real(other[n])).sum()) for n in one if n not in skipped)


def take(base: Tensors, source: Tensors, names: frozenset[str]) -> Tensors:
    return {name: source[name] if name in names else tensor for name, tensor in base.items()}


def only(base: Tensors, names: frozenset[str]) -> Tensors:
    return {name: tensor for name, tensor in base.items() if name in names}


def as_real(tensor: Tensor) -> Tensor:
    """A complex number counts as two real ones, as it does for PyTorch's optimisers."""
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def is_finite(tensors: Tensors) -> bool:
    # On the CPU, NumPy is several times faster at this.
    return all(
        np.isfinite(t.numpy()).all() if t.is_cpu and t.dtype == torch.float32 else t.isfinite().all()
        for t in tensors.values()
    )


def _blend(base: Tensor, others: Sequence[Tensor], shares: Sequence[float]) -> Tensor:
    if not (base.is_floating_point() or base.is_complex()):
        # By differences, since a large whole number does not survive as a float.
        move = sum(share * (other.long() - base.long()).double() for other, share in zip(others, shares, strict=True))
        return (base.long() + torch.as_tensor(move).round().long()).to(base.dtype)
    # Shares that sum to one may overshoot by a rounding error, which must not subtract anything.
    total = _widened(base) * round(1 - sum(shares), 12)
    for other, share in zip(others, shares, strict=True):
        total.add_(other, alpha=share)
    return total.to(base.dtype)


def _pair(one: Tensor, other: Tensor, share: float, others_share: float) -> Tensor:
    """Unlike `_blend`, this gives the same bits in either order."""
    if not (share and others_share):
        return one if share else other
    if one.is_floating_point() or one.is_complex():
        return (_widened(one) * share + _widened(other) * others_share).to(one.dtype)
    mean = (one.double() * share + other.double() * others_share).round().to(one.dtype)
    return torch.where(one == other, one, mean)


def _widened(tensor: Tensor) -> Tensor:
    """In 16 bits, a sum over many clients would lose most of its terms."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
