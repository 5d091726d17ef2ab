"""Model weights as the timeline and the algorithms hold them: immutable, lazy, and of known size."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import torch

from simfl.errors import RunError
from simfl.training import arithmetic
from simfl.training.arithmetic import Tensors
from simfl.training.lazy import Lazy


@dataclass(frozen=True, eq=False)
class Layout:
    """What a set of weights holds."""

    sizes_bytes: Mapping[str, int]
    statistics: frozenset[str]
    """The entries that are buffers, such as batch-norm's running variance. They are only ever averaged."""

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

    __slots__ = ("layout", "statistics_from")

    def __init__(self, tensors: Lazy[Tensors], layout: Layout) -> None:
        super().__init__(tensors.graph, tensors.node)
        self.layout = layout
        self.statistics_from = object()
        """Weights that share this are known to have the same statistics."""

    def mix(self, other: "Weights", share: float) -> "Weights":
        """(1 - share) w + share w_other."""
        return self.apply(arithmetic.blend, [other], [share])

    def blend(self, updates: Sequence[Contribution]) -> "Weights":
        """(1 - sum p_i) w + sum p_i w_i, where p_i is each update's weight."""
        return self.apply(arithmetic.blend, [u.model for u in updates], _shares(updates))

    def add_deltas(self, updates: Sequence[Contribution]) -> "Weights":
        """w + sum p_i (w_i - the model that job i started from)."""
        ends, starts = [u.model for u in updates], [u.start_model for u in updates]
        return self.apply(arithmetic.add_deltas, ends, starts, _shares(updates), self.layout.statistics)

    def __add__(self, other: "Weights") -> "Weights":
        return self.each(torch.add, other)

    def __sub__(self, other: "Weights") -> "Weights":
        return self.each(torch.sub, other)

    def __mul__(self, factor: float) -> "Weights":
        return self.each(torch.mul, factor)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Weights":
        return self.each(torch.div, divisor)

    def __radd__(self, start: float) -> "Weights":
        return self.each(torch.add, start)  # For sum().

    def each(self, function: Callable[..., torch.Tensor], *others: "Weights | float") -> "Weights":
        """function(tensor, *the others' of that name) for each parameter. Like +, - and *, it leaves the
        statistics as they are."""
        result = self.apply(arithmetic.each, function, self.layout.statistics, *others)
        result.statistics_from = self.statistics_from
        return result

    def dot(self, other: "Weights") -> Lazy[float]:
        """The inner product of the parameters."""
        return self.graph.compute(arithmetic.dot, self, other, self.layout.statistics)

    def with_statistics_of(self, updates: Sequence[Contribution], share: float = 1.0) -> "Weights":
        """These parameters, with statistics that have moved by `share` towards the mean of the updates'."""
        if not self.layout.statistics:
            return self
        shares = [share / len(updates)] * len(updates)
        return self.taking(self.layout.statistics, self.apply(arithmetic.blend, [u.model for u in updates], shares))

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
        return Weights(self.graph.compute(function, self, *arguments), self.layout)
