"""Model weights as the timeline and the algorithms hold them: immutable, lazy, and of known size."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any, Protocol

import torch

from simfl.errors import RunError
from simfl.training import arithmetic
from simfl.training.arithmetic import Tensors
from simfl.training.lazy import Lazy, leaves
from simfl.training.statistics import Origin, Statistics, convex, shares_in_sum


@dataclass(frozen=True, eq=False)
class Layout:
    """What a set of weights holds."""

    sizes_bytes: Mapping[str, int]
    statistics: frozenset[str]
    """The entries that no optimiser trains, such as batch-norm's running variance. They are only ever averaged."""

    def size_bytes(self, without: frozenset[str] = frozenset()) -> int:
        return self._total_bytes - sum(self.sizes_bytes.get(name, 0) for name in without)

    @cached_property
    def _total_bytes(self) -> int:
        return sum(self.sizes_bytes.values())


class Contribution(Protocol):
    """A client's result with its coefficient in an aggregate, such as an `Update`."""

    model: "Weights"
    start_model: "Weights"
    weight: float


UNSET = float("nan")


def _shares(updates: Sequence[Contribution]) -> list[float]:
    if any(update.weight is UNSET for update in updates):
        raise RunError("set each update.weight before blend or add_deltas, which use it.")
    return [update.weight for update in updates]


class Weights(Lazy[Tensors]):
    """A mapping from `state_dict` names to tensors. Every method returns new weights."""

    __slots__ = ("is_from_reply", "layout", "statistics")

    __array_ufunc__ = None  # So that a NumPy number on the left leaves the product to us.

    def __init__(self, tensors: Lazy[Tensors], layout: Layout, statistics: Statistics | None = None) -> None:
        super().__init__(tensors.graph, tensors.node)
        self.layout = layout
        self.statistics = statistics or Statistics()
        self.is_from_reply = False
        """Whether a model that a job was sent in mid-job has gone into them."""

    def mix(self, other: "Weights", share: float) -> "Weights":
        """(1 - share) w + share w_other."""
        return self._blended([other], [share])

    def blend(self, updates: Sequence[Contribution]) -> "Weights":
        """(1 - sum p_i) w + sum p_i w_i, where p_i is each update's weight."""
        return self._blended([u.model for u in updates], _shares(updates))

    def add_deltas(self, updates: Sequence[Contribution]) -> "Weights":
        """w + sum p_i delta_i."""
        ends, starts = [u.model for u in updates], [u.start_model for u in updates]
        known = replace(self.statistics, origin=Origin.LEFT_OUT if self.statistics.is_unsettled else Origin.CHOSEN)
        return self._derived(known, arithmetic.add_deltas, self, ends, starts, _shares(updates), self.layout.statistics)

    def __add__(self, other: "Weights | float") -> "Weights":
        return self._combined(torch.add, other, 1)

    __radd__ = __add__  # For sum().

    def __sub__(self, other: "Weights | float") -> "Weights":
        return self._combined(torch.sub, other, -1)

    def __rsub__(self, number: float) -> "Weights":
        return -self + number

    def __neg__(self) -> "Weights":
        return self * -1

    def __mul__(self, factor: float) -> "Weights":
        return self._scaled(torch.mul, factor, 1)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Weights":
        return self._scaled(torch.div, divisor, -1)

    def each(self, function: Callable[..., torch.Tensor], *others: "Weights | float") -> "Weights":
        """function(tensor, *the others' of that name) for each parameter, with the variables that it sees now."""
        operands = [self, *(other for other in others if isinstance(other, Weights))]
        known = replace(self.statistics, is_rescaled=True)
        result = self._derived(known, partial(arithmetic.each, function), self, self.layout.statistics, *others)
        if len(operands) > 1:  # Nobody can tell how the function would have their statistics combined.
            model = max(operands, key=lambda each: each.statistics.say)
            result = result if model is self else result.taking(self.layout.statistics, model)
            is_chosen = {each.statistics.origin for each in operands if each.statistics.say} == {Origin.CHOSEN}
            result.statistics = replace(model.statistics, origin=Origin.CHOSEN if is_chosen else Origin.LEFT_OUT)
        return result

    def dot(self, other: "Weights") -> Lazy[float]:
        """The inner product of the parameters."""
        return self.graph.compute(arithmetic.dot, self, other, self.layout.statistics)

    def with_statistics_of(self, updates: Sequence[Contribution], share: float = 1.0) -> "Weights":
        """These parameters, with statistics that have moved by `share` towards the mean of the updates'."""
        return self.with_statistics_towards([u.model for u in updates], [share / len(updates) for _ in updates])

    def with_statistics_towards(self, others: Sequence["Weights"], shares: Sequence[float]) -> "Weights":
        if not (names := self.layout.statistics):
            return self
        chosen = Statistics(origin=Origin.CHOSEN)
        return self._derived(chosen, arithmetic.average_statistics, self, list(others), convex(shares), names)

    def as_model(self, fallback: "Weights") -> "Weights":
        """These weights as a model in its own right, with the statistics of `fallback` if their own are unsettled."""
        settled = self.taking(self.layout.statistics, fallback) if self.statistics.is_unsettled else self
        return Weights(settled, self.layout)

    def taking(self, names: frozenset[str], source: "Weights") -> "Weights":
        """These weights, with the named entries exactly those of `source`."""
        return self.apply(arithmetic.take, source, names) if names else self

    def only(self, names: frozenset[str]) -> "Weights":
        """The named entries alone."""
        sizes_bytes = {name: size for name, size in self.layout.sizes_bytes.items() if name in names}
        return Weights(
            self.graph.compute(arithmetic.only, self, names), Layout(sizes_bytes, self.layout.statistics & names)
        )

    def apply(self, function: Callable[..., Tensors], *arguments: Any) -> "Weights":
        """function(these tensors, *arguments), which must keep their names and not change them in place."""
        origins = [each.statistics.origin for each in leaves([self, arguments]) if isinstance(each, Weights)]
        known = Statistics(self.statistics.models, Origin.LEFT_OUT if Origin.LEFT_OUT in origins else object())
        return self._derived(known, function, self, *arguments)

    def _blended(self, others: list["Weights"], shares: list[float]) -> "Weights":
        if not all(isinstance(other, Weights) for other in others):
            raise RunError("weights mix with other weights, such as update.model or reply.model.")
        operands, names = [each.statistics for each in (self, *others)], self.layout.statistics
        if not names or not all(isinstance(share, Real) for share in shares):  # None to follow, or a lazy share.
            return self._derived(Statistics(origin=Origin.CHOSEN), arithmetic.blend, self, others, shares, names)
        terms = list(zip(operands, [1 - sum(shares), *shares], strict=True))
        counted = [each for each, share in terms if abs(share) > 1e-9]
        origins = {each.origin for each in counted}
        origin = origins.pop() if len(origins) == 1 else Origin.CHOSEN
        origin = Origin.LEFT_OUT if any(each.is_unsettled for each in counted) else origin
        known = Statistics(sum(each.models * share for each, share in terms), origin)
        return self._derived(known, arithmetic.blend, self, others, shares, names)

    def _combined(self, operator: Callable[..., torch.Tensor], other: "Weights | float", sign: int) -> "Weights":
        if isinstance(other, Real):
            return self._derived(self.statistics, arithmetic.each, operator, self, self.layout.statistics, other)
        if not isinstance(other, Weights):
            return self.each(operator, other)
        terms = [self.statistics, other.statistics.scaled(sign)]
        arguments = (operator, self, other, shares_in_sum(terms), self.layout.statistics)
        return self._derived(Statistics.of_sum(terms), arithmetic.combine, *arguments)

    def _scaled(self, operator: Callable[..., torch.Tensor], number: float, power: int) -> "Weights":
        if not isinstance(number, Real):  # Other weights, a tensor or a lazy number, whose value is not known here.
            result = self.each(operator, number)
            result.statistics = replace(result.statistics, origin=Origin.LEFT_OUT)
            return result
        known = self.statistics.scaled(float(number) ** power if number else 0)
        return self._derived(known, arithmetic.each, operator, self, self.layout.statistics, number)

    def _derived(self, statistics: Statistics, function: Callable[..., Tensors], *arguments: Any) -> "Weights":
        result = Weights(self.graph.compute(function, *arguments), self.layout, statistics)
        result.is_from_reply = any(isinstance(each, Weights) and each.is_from_reply for each in leaves(arguments))
        return result
