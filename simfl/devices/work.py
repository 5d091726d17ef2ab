"""Work as the clock sees it: operators, each with the physical amounts that a profile prices."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

FLOP_TERMS = ("matmul_flops", "conv_flops", "pointwise_flops", "winograd_flops", "grouped_flops")
TERMS_BY_KIND = {
    "matrix products": ("matmul_flops", "matmul_bytes"),
    "convolutions": (
        *("conv_flops", "pointwise_flops", "winograd_flops", "ramp_flops"),
        *("conv_bytes", "unfolded_bytes", "winograd_bytes", "conv_calls"),
    ),
    "small feature maps": ("filter_bytes",),
    "depthwise convolutions": ("grouped_flops", "grouped_bytes", "conv_loops", "group_calls"),
    "elementwise work": ("batch_norm_bytes", "pooling_bytes", "other_bytes", "input_bytes"),
    "operator overhead": ("operators",),
    "recurrent layers": ("recurrent_operators",),
}
TERMS = tuple(term for terms in TERMS_BY_KIND.values() for term in terms)
"""docs/cost-model.md says what each one counts."""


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
    largest_bytes: int = 0
    """Of one tensor that it makes."""
    relu6_bytes: int = 0
    """The part of the peak that is copies of ReLU6's inputs, which old versions of PyTorch do not make."""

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
        return replace(max(works, key=lambda work: work.peak_bytes), operators=tuple(operators))

    def by_layer(self) -> dict[str, "Work"]:
        layers: dict[str, list[Operator]] = {}
        for operator in self.operators:
            layers.setdefault(operator.layer, []).append(operator)
        return {layer: Work(tuple(operators)) for layer, operators in layers.items()}
