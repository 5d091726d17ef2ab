"""A computation as the clock sees it: operators with physical amounts, and how their costs make a step's time.

Profiles and their fit share this one formula.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, get_args

import numpy as np
from numpy.typing import NDArray

from simfl.scenario.fleet import Loading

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

Array = NDArray[np.float64]

LOADINGS: tuple[Loading, ...] = get_args(Loading)
COLUMNS = [(name, second) for name in (*TERMS, *LOADINGS) for second in (False, True)]
"""What has a cost: each term forward and backward, and each way of loading by the sample and by the byte."""
KINDS = [*TERMS_BY_KIND, "loading"]
_KIND_OF = {term: kind for kind, terms in TERMS_BY_KIND.items() for term in terms} | dict.fromkeys(LOADINGS, "loading")
IN_KIND = np.array([[_KIND_OF[name] == kind for kind in KINDS] for name, _ in COLUMNS], float)
"""A matrix that adds up columns by their kind of work."""
LAUNCH_TERMS = ("operators", "recurrent_operators")
_IS_LAUNCH = np.array([name in LAUNCH_TERMS for name, _ in COLUMNS])
IS_KERNEL = np.array([name in TERMS for name, _ in COLUMNS]) & ~_IS_LAUNCH


@dataclass(frozen=True)
class Operator:
    layer: str
    is_backward: bool
    amounts: dict[str, int]


@dataclass(frozen=True, eq=False)
class OperatorCounts:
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
    def mean(cls, counts: Sequence[Self]) -> Self:
        """The typical step of a model whose work depends on its samples, with the memory of the largest."""
        totals: defaultdict[tuple[str, bool], Counter[str]] = defaultdict(Counter)
        for operator in (operator for counts in counts for operator in counts.operators):
            totals[operator.layer, operator.is_backward].update(operator.amounts)
        operators = (
            Operator(*place, {term: round(total / len(counts)) for term, total in amounts.items()})
            for place, amounts in totals.items()
        )
        return replace(max(counts, key=lambda counts: counts.peak_bytes), operators=tuple(operators))

    def amounts_in(self, loading: Loading | None) -> Array:
        """In the order of `COLUMNS`. Each way of loading does all that the lighter ways do, and more."""
        stages = LOADINGS[: LOADINGS.index(loading) + 1] if loading else ()
        amounts = self.amounts.copy()
        for stage in stages:
            amounts[stage, False], amounts[stage, True] = amounts["samples", False], amounts["input_bytes", False]
        return np.array([amounts[column] for column in COLUMNS], float)

    def by_layer(self) -> dict[str, "OperatorCounts"]:
        layers: dict[str, list[Operator]] = {}
        for operator in self.operators:
            layers.setdefault(operator.layer, []).append(operator)
        return {layer: OperatorCounts(tuple(operators)) for layer, operators in layers.items()}


def felt_shares(seconds: Array, overlaps: bool | NDArray[np.bool_]) -> Array:
    """How much of each column adds to the step.

    A GPU runs kernels while the next are launched. The two times join as the root of their squares'
    sum, which is near the longer of them.
    """
    launch_s, kernel_s = (seconds[..., part].sum(-1, keepdims=True) + 1e-30 for part in (_IS_LAUNCH, IS_KERNEL))
    order = np.where(overlaps, 2, 1)
    joint_s = (launch_s**order + kernel_s**order) ** (1 / order)
    return np.asarray((np.select([_IS_LAUNCH, IS_KERNEL], [launch_s, kernel_s], joint_s) / joint_s) ** (order - 1))
