"""One tuned key as a line from 0 to 1, along which the search moves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from simfl.scenario.settings import respelt
from simfl.scenario.tuning import Values

_AT_THE_EDGE, _NEAR_THE_EDGE = 0.1, 0.25


@dataclass(frozen=True)
class Axis:
    key: str
    """As it is written in `tune.space`."""
    values: Values
    is_whole: bool = False
    """Whether the key takes only whole numbers."""

    @cached_property
    def choices(self) -> list[Any]:
        """Numbers rise, and null, which is no limit, comes last."""
        choices = self.values.choices or []
        return sorted(choices, key=_size) if self.is_ordered else choices

    @property
    def is_ordered(self) -> bool:
        return not any(math.isnan(_size(choice)) for choice in self.values.choices or ())

    @property
    def extremes(self) -> list[Any]:
        return self.choices or [self.value_at(0), self.value_at(1)]

    def index_at(self, position: float) -> int:
        return min(int(position * len(self.choices)), len(self.choices) - 1)

    def value_at(self, position: float) -> Any:
        """A range's values are rounded, so that people can read them and type them again."""
        if self.choices:
            return self.choices[self.index_at(position)]
        span, margin = self.values.span, 0.5 * self.is_whole  # So that the two ends are as likely as their neighbours.
        low, high = span.low - margin, span.high + margin
        value = low * (high / low) ** position if self.values.log else low + (high - low) * position
        digits = max(3, 2 + math.ceil(math.log10(max(abs(low), abs(high)) / (high - low))))
        value = min(max(round(value) if self.is_whole else float(f"{value:.{digits}g}"), span.low), span.high)
        return f"{value:.12g} {span.unit}" if span.unit else value

    def edge(self, best: float, tried: Sequence[float]) -> Literal["lower", "upper"] | None:
        """The end beyond which a better value may lie. Nothing lies beyond 0 or null."""
        if self.choices:
            has_ends = self.is_ordered and len(self.choices) > 2
            is_low, is_high = (has_ends and self.index_at(best) == end for end in (0, len(self.choices) - 1))
        else:
            is_low = best <= _AT_THE_EDGE or best == min(tried) <= _NEAR_THE_EDGE
            is_high = best >= 1 - _AT_THE_EDGE or best == max(tried) >= 1 - _NEAR_THE_EDGE
        if is_low and (_size(self.choices[0]) if self.choices else self.values.span.low) != 0:
            return "lower"
        return "upper" if is_high and respelt(self.extremes[-1]) is not None else None


def _size(choice: Any) -> float:
    meant = respelt(choice)
    return math.inf if meant is None else meant if type(meant) in (int, float) else math.nan
