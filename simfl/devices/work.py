"""Work as the clock sees it: operators, each with the physical amounts that a profile prices."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

FLOP_TERMS = ("matmul_flops", "conv_flops", "pointwise_flops", "winograd_flops", "grouped_flops")
BYTE_TERMS = (
    "matmul_bytes",
    "conv_bytes",
    "grouped_bytes",
    "unfolded_bytes",
    "batch_norm_bytes",
    "pooling_bytes",
    "other_bytes",
)
OVERHEAD_TERMS = ("operators", "conv_loops", "input_bytes")
TERMS = (*FLOP_TERMS, *BYTE_TERMS, *OVERHEAD_TERMS)
"""docs/clock.md says what each one counts."""


@dataclass(frozen=True)
class Operator:
    layer: str
    is_backward: bool
    amounts: dict[str, int]


@dataclass(frozen=True, eq=False)
class Work:
    """What one training step executes."""

    operators: tuple[Operator, ...]
    peak_bytes: int = 0
    """The most that its tensors occupy at once: weights, optimiser state, activations and gradients."""

    @cached_property
    def amounts(self) -> Counter[tuple[str, bool]]:
        """The total of each term, forward (False) and backward (True)."""
        totals: Counter[tuple[str, bool]] = Counter()
        for operator in self.operators:
            totals.update({(term, operator.is_backward): amount for term, amount in operator.amounts.items()})
        return totals

    @cached_property
    def flops(self) -> int:
        """Of convolutions and matrix products."""
        return sum(amount for (term, _), amount in self.amounts.items() if term in FLOP_TERMS)

    @classmethod
    def mean(cls, works: Sequence[Self]) -> Self:
        """The typical step of a model whose work depends on its samples, with the memory of the largest."""
        totals: defaultdict[tuple[str, bool], Counter[str]] = defaultdict(Counter)
        for operator in (operator for work in works for operator in work.operators):
            totals[operator.layer, operator.is_backward].update(operator.amounts)
        operators = (
            Operator(*place, {term: round(total / len(works)) for term, total in amounts.items()})
            for place, amounts in totals.items()
        )
        return cls(tuple(operators), max(work.peak_bytes for work in works))

    def by_layer(self) -> dict[str, "Work"]:
        layers: dict[str, list[Operator]] = {}
        for operator in self.operators:
            layers.setdefault(operator.layer, []).append(operator)
        return {layer: Work(tuple(operators)) for layer, operators in layers.items()}
