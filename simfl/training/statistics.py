"""What is known of the statistics in a set of weights, such as batch-norm's running variance, without computing them.

Statistics are only ever averaged, since a stale difference could make a variance negative. So a weighted sum of
models averages theirs by the same factors, and a difference of models brings none into a sum.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Self

_ROUNDING = 1e-9


class Origin(Enum):
    CHOSEN = auto()
    """A method such as `blend` has averaged them, as the part asked."""
    LEFT_OUT = auto()
    """Arithmetic has passed over some operand's, so they are still to be aggregated."""


@dataclass(frozen=True, slots=True)
class Statistics:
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
