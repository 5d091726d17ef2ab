"""Aggregation on computed tensors. Inputs are shared, so nothing here changes one in place.

Statistics, such as batch-norm's running variance, are only ever averaged, since a stale difference could make a
variance negative. So a weighted sum of models averages theirs by the same factors, and a difference of models brings
none into a sum.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Self

import numpy as np
import torch
from torch import Tensor

from simfl.errors import RunError

Tensors = dict[str, Tensor]
PartialBlend = dict[str, Tensor | list[Tensor]]
_ROUNDING = 1e-9


class Origin(Enum):
    CHOSEN = auto()
    """A method such as `blend` has averaged them, as the part asked."""
    LEFT_OUT = auto()
    """Arithmetic has passed over some operand's, so they are still to be aggregated."""


@dataclass(frozen=True, slots=True)
class Statistics:
    """What is known of the statistics in a set of weights, without computing them."""

    models: float = 1.0
    """The sum of the factors of the models in it: 1 for a model, and 0 for a difference."""
    origin: object = field(default_factory=object)
    """An `Origin`, or else a token that weights with the very same statistics share."""
    is_rescaled: bool = False
    """Whether a function has been applied to the parameters, which may have changed their factor unseen."""

    @property
    def say(self) -> float:
        """How much they count in a sum."""
        return self.models if self.models > _ROUNDING else 0.0

    @property
    def is_unsettled(self) -> bool:
        """Whether the weights need statistics from elsewhere before they can serve as a model."""
        is_average = math.isclose(self.models, 1, abs_tol=1e-6)
        return self.origin is Origin.LEFT_OUT or not (is_average or self.origin is Origin.CHOSEN)

    def scaled(self, factor: float) -> Self:
        return replace(self, models=self.models * factor)

    @classmethod
    def of_sum(cls, terms: Sequence[Self]) -> Self:
        models, kept = sum(term.models for term in terms), {term.origin for term in terms if term.say}
        if kept == {Origin.CHOSEN}:
            return cls(models, Origin.CHOSEN)
        if any(term.origin is Origin.LEFT_OUT or term.models < -_ROUNDING for term in terms):
            return cls(models, Origin.LEFT_OUT)
        if len(kept) > 1 and any(term.is_rescaled for term in terms):
            return cls(models, Origin.LEFT_OUT)
        return cls(models, kept.pop(), any(term.is_rescaled for term in terms)) if len(kept) == 1 else cls(models)


def shares_in_sum(terms: Sequence[Statistics]) -> list[float]:
    """How the terms' statistics make those of their sum. If none is a model, they count alike."""
    total = sum(term.say for term in terms)
    return [term.say / total if total else 1 / len(terms) for term in terms]


def convex(shares: Sequence[float]) -> list[float]:
    """Shares by which statistics move towards others', at most all the way."""
    scale = max(1.0, sum(map(abs, shares)))
    return [abs(share) / scale for share in shares]


def blend(
    base: Tensors, others: Sequence[Tensors], shares: Sequence[float], statistics: frozenset[str] = frozenset()
) -> Tensors:
    towards = convex(shares)
    return {
        name: _blend(tensor, [other[name] for other in others], towards if name in statistics else shares)
        for name, tensor in base.items()
    }


# The same bits as `blend`, one model at a time. A partial blend holds each float32 parameter's sum so far, and a list
# of the models' tensors for each other entry.


def begin_blend(base: Tensors, shares: Sequence[float], statistics: frozenset[str]) -> PartialBlend:
    return {
        name: tensor * _own_share(shares) if tensor.dtype == torch.float32 and name not in statistics else []
        for name, tensor in base.items()
    }


def continue_blend(partial: PartialBlend, other: Tensors, share: float) -> PartialBlend:
    return {
        name: [*kept, other[name]] if isinstance(kept, list) else kept.add(other[name], alpha=share).to(kept.dtype)
        for name, kept in partial.items()
    }


def end_blend(partial: PartialBlend, base: Tensors, shares: Sequence[float], statistics: frozenset[str]) -> Tensors:
    towards = convex(shares)
    return {
        name: _blend(base[name], kept, towards if name in statistics else shares) if isinstance(kept, list) else kept
        for name, kept in partial.items()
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
    total = _widened(base) * _own_share(shares)
    for other, share in zip(others, shares, strict=True):
        total.add_(other, alpha=share)
    return total.to(base.dtype)


def _own_share(shares: Sequence[float]) -> float:
    """Shares that sum to one may overshoot by a rounding error, which must not subtract anything."""
    return round(1 - sum(shares), 12)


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
