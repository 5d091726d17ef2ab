"""Model weights as the timeline and the algorithms hold them: immutable, lazy, and of known size."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import torch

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


class Weights(Lazy[Tensors]):
    """A mapping from `state_dict` names to tensors. Every method returns new weights."""

    __slots__ = ("layout",)

    def __init__(self, tensors: Lazy[Tensors], layout: Layout) -> None:
        super().__init__(tensors.graph, tensors.node)
        self.layout = layout

    def mix(self, other: "Weights", share: float) -> "Weights":
        """(1 - share) w + share w_other."""
        return self.apply(arithmetic.blend, [other], [share])

    def blend(self, updates: Sequence[Contribution]) -> "Weights":
        """(1 - sum p_i) w + sum p_i w_i, where p_i is each update's weight."""
        return self.apply(arithmetic.blend, [u.model for u in updates], [u.weight for u in updates])

    def add_deltas(self, updates: Sequence[Contribution]) -> "Weights":
        """w + sum p_i (w_i - the model that job i started from)."""
        ends, starts = [u.model for u in updates], [u.start_model for u in updates]
        shares = [u.weight for u in updates]
        return self.apply(arithmetic.add_deltas, ends, starts, shares, self.layout.statistics)

    def __add__(self, other: "Weights") -> "Weights":
        return self.each(torch.add, other)

    def __sub__(self, other: "Weights") -> "Weights":
        return self.each(torch.sub, other)

    def __mul__(self, factor: float) -> "Weights":
        return self.each(torch.mul, factor)

    def each(self, function: Callable[..., torch.Tensor], *others: "Weights | float") -> "Weights":
        """function(tensor, *the others' of that name) for each parameter. Like +, - and *, it leaves the
        statistics as they are: move them with `with_statistics_of`."""
        return self.apply(arithmetic.each, function, self.layout.statistics, *others)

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
