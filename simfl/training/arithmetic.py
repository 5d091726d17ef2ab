"""Aggregation on computed tensors. Inputs are shared, so nothing here changes one in place."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from simfl.errors import RunError

Tensors = dict[str, Tensor]


def blend(base: Tensors, others: Sequence[Tensors], shares: Sequence[float]) -> Tensors:
    return {name: _blend(tensor, [other[name] for other in others], shares) for name, tensor in base.items()}


def add_deltas(
    base: Tensors,
    ends: Sequence[Tensors],
    starts: Sequence[Tensors],
    shares: Sequence[float],
    statistics: frozenset[str],
) -> Tensors:
    # A stale delta could turn a variance negative, so statistics move part of the way to the uploaded ones.
    scale = max(1.0, sum(map(abs, shares)))
    convex_shares = [abs(share) / scale for share in shares]
    result = {}
    for name, tensor in base.items():
        if name in statistics:
            result[name] = _blend(tensor, [end[name] for end in ends], convex_shares)
        else:
            result[name] = tensor.clone()
            for end, start, share in zip(ends, starts, shares, strict=True):
                result[name].add_(end[name] - start[name], alpha=share)
    return result


def each(base: Tensors, function: Callable[..., Tensor], skipped: frozenset[str], *others: Tensors | float) -> Tensors:
    def at(name: str) -> list[Tensor | float]:
        return [other[name] if isinstance(other, dict) else other for other in others]

    given = [tensor for each in (base, *others) if isinstance(each, dict) for tensor in each.values()]
    edits = [tensor._version for tensor in given]
    result = {name: tensor if name in skipped else function(tensor, *at(name)) for name, tensor in base.items()}
    if edits != [tensor._version for tensor in given]:
        raise RunError("the function given to `each` changes a tensor in place, and others share it. Return a new one.")
    return result


def dot(one: Tensors, other: Tensors, skipped: frozenset[str]) -> float:
    return sum(float((one[name].double() * other[name]).sum()) for name in one if name not in skipped)


def take(base: Tensors, source: Tensors, names: frozenset[str]) -> Tensors:
    return {name: source[name] if name in names else tensor for name, tensor in base.items()}


def only(base: Tensors, names: frozenset[str]) -> Tensors:
    return {name: tensor for name, tensor in base.items() if name in names}


def is_finite(tensors: Tensors) -> bool:
    # On the CPU, NumPy is several times faster at this.
    return all(np.isfinite(t.numpy()).all() if t.is_cpu else t.isfinite().all() for t in tensors.values())


def _blend(base: Tensor, others: Sequence[Tensor], shares: Sequence[float]) -> Tensor:
    if not base.is_floating_point():
        return _blend(base.double(), [other.double() for other in others], shares).round().to(base.dtype)
    # Shares that sum to one may overshoot by a rounding error, which must not subtract anything.
    total = base * round(1 - sum(shares), 12)
    for other, share in zip(others, shares, strict=True):
        total.add_(other, alpha=share)
    return total
