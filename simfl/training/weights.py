"""Model weights as the timeline and the algorithms hold them: immutable, lazy, and of known size."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any, NamedTuple, Protocol

import torch

from simfl.errors import RunError
from simfl.training import arithmetic
from simfl.training.arithmetic import Origin, Statistics, Tensors, convex, shares_in_sum
from simfl.training.lazy import Form, Lazy, leaves


class Entry(NamedTuple):
    """The form of one tensor."""

    shape: tuple[int, ...]
    dtype: torch.dtype

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "Entry":
        return cls(tuple(tensor.shape), tensor.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Layout:
    """What a set of weights holds, which is known without computing them."""

    entries: Mapping[str, Entry]
    statistics: frozenset[str] = frozenset()
    """The entries that no optimiser trains, such as batch-norm's running variance. They are only ever averaged."""

    @cached_property
    def sizes_bytes(self) -> dict[str, int]:
        return {name: entry.size * entry.dtype.itemsize for name, entry in self.entries.items()}

    def size_bytes(self, without: frozenset[str] = frozenset()) -> int:
        if not without:
            return self._total_bytes
        return self._total_bytes - sum(self.sizes_bytes.get(name, 0) for name in without)

    @cached_property
    def _form(self) -> Form:
        return Form(dict(self.entries))

    @cached_property
    def _total_bytes(self) -> int:
        return sum(self.sizes_bytes.values())


class Contribution(Protocol):
    """A client's result with its coefficient in an aggregate, such as an `Update`."""

    model: "Weights"
    start_model: "Weights"
    weight: float


UNSET = float("nan")
_LARGE_BYTES = 4_000_000
_CHOSEN = Statistics(origin=Origin.CHOSEN)


def _shares(updates: Sequence[Contribution]) -> list[float]:
    if any(update.weight is UNSET for update in updates):
        raise RunError("set each update.weight before blend or add_deltas, which use it.")
    return [update.weight for update in updates]


class Weights(Lazy[Tensors]):
    """A mapping from `state_dict` names to tensors. Every method returns new weights."""

    __slots__ = ("_is_from_reply", "_known", "layout")

    __array_ufunc__ = None  # So that a NumPy number on the left leaves the product to us.

    def __init__(self, tensors: Lazy[Tensors], layout: Layout, statistics: Statistics | None = None) -> None:
        self._graph, self._node, self._form = tensors._graph, tensors._node, tensors._form or layout._form
        self.layout = layout
        self._known = statistics
        self._is_from_reply = False

    @property
    def _statistics(self) -> Statistics:
        """Made on first use, since most weights are never asked."""
        if self._known is None:
            self._known = Statistics()
        return self._known

    @property
    def size(self) -> int:
        """How many numbers they hold."""
        return sum(entry.size for entry in self.layout.entries.values())

    def mix(self, other: "Weights", share: float) -> "Weights":
        """(1 - share) w + share w_other."""
        return self._blended([other], [share])

    def blend(self, updates: Sequence[Contribution]) -> "Weights":
        """(1 - sum p_i) w + sum p_i w_i, where p_i is each update's weight."""
        return self._blended([u.model for u in updates], _shares(updates))

    def add_deltas(self, updates: Sequence[Contribution]) -> "Weights":
        """w + sum p_i delta_i."""
        ends, starts = [u.model for u in updates], [u.start_model for u in updates]
        known = replace(self._statistics, origin=Origin.LEFT_OUT if self._statistics.is_unsettled else Origin.CHOSEN)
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
        known = replace(self._statistics, is_rescaled=True)
        result = self._derived(known, partial(arithmetic.each, function), self, self.layout.statistics, *others)
        if len(operands) > 1:  # Nobody can tell how the function would have their statistics combined.
            model = max(operands, key=lambda each: each._statistics.say)
            result = result if model is self else result.taking(self.layout.statistics, model)
            is_chosen = {each._statistics.origin for each in operands if each._statistics.say} == {Origin.CHOSEN}
            result._known = replace(model._statistics, origin=Origin.CHOSEN if is_chosen else Origin.LEFT_OUT)
        return result

    def dot(self, other: "Weights") -> Lazy[float]:
        """The inner product of the parameters."""
        return self._graph.compute(arithmetic.dot, self, other, self.layout.statistics)

    def with_statistics_of(self, updates: Sequence[Contribution], share: float = 1.0) -> "Weights":
        """These parameters, with statistics that have moved by `share` towards the mean of the updates'."""
        return self._with_statistics_towards([u.model for u in updates], [share / len(updates) for _ in updates])

    def taking(self, names: frozenset[str], source: "Weights") -> "Weights":
        """These weights, with the named entries exactly those of `source`."""
        return self.apply(arithmetic.take, source, names) if names else self

    def only(self, names: frozenset[str]) -> "Weights":
        """The named entries alone."""
        entries = {name: entry for name, entry in self.layout.entries.items() if name in names}
        layout = Layout(entries, self.layout.statistics & names)
        return Weights(self._graph.compute(arithmetic.only, self, names), layout)

    def apply(self, function: Callable[..., Tensors], *arguments: Any) -> "Weights":
        """function(these tensors, *arguments), which must keep their names and not change them in place."""
        origins = [each._statistics.origin for each in leaves([self, arguments]) if isinstance(each, Weights)]
        known = Statistics(self._statistics.models, Origin.LEFT_OUT if Origin.LEFT_OUT in origins else object())
        return self._derived(known, function, self, *arguments)

    def _with_statistics_towards(self, others: Sequence["Weights"], shares: Sequence[float]) -> "Weights":
        if not (names := self.layout.statistics):
            return self
        return self._derived(_CHOSEN, arithmetic.average_statistics, self, list(others), convex(shares), names)

    def _blended(self, others: list["Weights"], shares: list[float]) -> "Weights":
        for other in others:
            if not isinstance(other, Weights):
                raise RunError("weights mix with other weights, such as update.model or reply.model.")
        names = self.layout.statistics
        if not names or not all(isinstance(share, Real) for share in shares):  # None to follow, or a lazy share.
            return self._blend_of(_CHOSEN, others, shares)
        operands = [each._statistics for each in (self, *others)]
        terms = list(zip(operands, [1 - sum(shares), *shares], strict=True))
        counted = [each for each, share in terms if abs(share) > 1e-9]
        origins = {each.origin for each in counted}
        origin = origins.pop() if len(origins) == 1 else Origin.CHOSEN
        origin = Origin.LEFT_OUT if any(each.is_unsettled for each in counted) else origin
        known = Statistics(sum(each.models * share for each, share in terms), origin)
        return self._blend_of(known, others, shares)

    def _blend_of(self, known: Statistics, others: list["Weights"], shares: list[float]) -> "Weights":
        """Many large models are added one by one, so that each can be let go as soon as it is trained."""
        graph, names = self._graph, self.layout.statistics
        if len(others) <= 2 or graph.is_plan or graph.is_metered or self.layout.size_bytes() < _LARGE_BYTES:
            return self._derived(known, arithmetic.blend, self, others, shares, names)
        partial_blend = graph.compute(arithmetic.begin_blend, self, shares, names)
        for other, share in zip(others, shares, strict=True):
            partial_blend = graph.compute(arithmetic.continue_blend, partial_blend, other, share)
        result = self._derived(known, arithmetic.end_blend, partial_blend, self, shares, names)
        result._is_from_reply |= any(map(is_from_reply, others))
        return result

    def _combined(self, operator: Callable[..., torch.Tensor], other: "Weights | float", sign: int) -> "Weights":
        if isinstance(other, Real):
            return self._derived(self._statistics, arithmetic.each, operator, self, self.layout.statistics, other)
        if not isinstance(other, Weights):
            return self.each(operator, other)
        terms = [self._statistics, other._statistics.scaled(sign)]
        arguments = (operator, self, other, shares_in_sum(terms), self.layout.statistics)
        return self._derived(Statistics.of_sum(terms), arithmetic.combine, *arguments)

    def _scaled(self, operator: Callable[..., torch.Tensor], number: float, power: int) -> "Weights":
        if not isinstance(number, Real):  # Other weights, a tensor or a lazy number, whose value is not known here.
            result = self.each(operator, number)
            result._known = replace(result._statistics, origin=Origin.LEFT_OUT)
            return result
        known = self._statistics.scaled(float(number) ** power if number else 0)
        return self._derived(known, arithmetic.each, operator, self, self.layout.statistics, number)

    def _derived(self, statistics: Statistics, function: Callable[..., Tensors], *arguments: Any) -> "Weights":
        result = Weights(self._graph.compute(function, *arguments), self.layout, statistics)
        for each in leaves(arguments):
            if isinstance(each, Weights) and each._is_from_reply:
                result._is_from_reply = True
        return result


def size_bytes_of(value: Lazy[Any]) -> int:
    """The size of the tensors in a lazy value, as far as its form is known."""
    if isinstance(value, Weights) and value._form is value.layout._form:
        return value.layout.size_bytes()
    entries = [each for each in leaves(value._form and value._form.tree) if isinstance(each, Entry)]
    return sum(entry.size * entry.dtype.itemsize for entry in entries)


def lacks_statistics(weights: Weights) -> bool:
    """Whether arithmetic has left them without statistics of their own, which a model needs."""
    return bool(weights.layout.statistics) and weights._statistics.is_unsettled


def as_model(weights: Weights, fallback: Weights) -> Weights:
    """The weights as a model in its own right, with the statistics of `fallback` if they lack their own."""
    settled = weights.taking(weights.layout.statistics, fallback) if lacks_statistics(weights) else weights
    return Weights(settled, weights.layout)


def as_next_model(aggregate: Weights, last: Weights, updates: Sequence[Contribution]) -> Weights:
    """A rule's result. If the rule has not aggregated the statistics, they move by each update's weight."""
    if aggregate is last:
        return last
    has_any = aggregate.layout.statistics or last.layout.statistics
    if has_any and (aggregate._statistics.is_unsettled or aggregate._statistics.origin is last._statistics.origin):
        shares = [1.0 if update.weight is UNSET else update.weight for update in updates]
        moved = last._with_statistics_towards([update.model for update in updates], shares)
        aggregate = aggregate.taking(aggregate.layout.statistics, moved)
    return Weights(aggregate, aggregate.layout)


def as_reply(model: Weights) -> Weights:
    """A model that a job is sent in mid-job. All that is made from it is known by `is_from_reply`."""
    reply = Weights(model, model.layout)
    reply._is_from_reply = True
    return reply


def is_from_reply(weights: Weights) -> bool:
    return weights._is_from_reply
