"""Work as the clock sees it: a list of operators, and the totals that a profile prices."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

Kind = Literal["conv", "grouped_conv", "matmul", "other"]


@dataclass(frozen=True)
class Operator:
    name: str
    kind: Kind
    flops: int
    bytes_touched: int


@dataclass(frozen=True, eq=False)
class Work:
    """What one training step executes."""

    samples: int
    operators: tuple[Operator, ...]

    @cached_property
    def flops(self) -> int:
        return sum(operator.flops for operator in self.operators)

    @cached_property
    def terms(self) -> Counter[str]:
        terms = Counter(operators=len(self.operators))
        for operator in self.operators:
            group = "dense" if operator.kind in ("conv", "matmul") else operator.kind
            terms[f"{group}_bytes"] += operator.bytes_touched
            if operator.flops:
                terms[f"{operator.kind}_flops"] += operator.flops
        return terms
