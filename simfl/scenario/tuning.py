"""The `tune` key."""

import math
import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from simfl import limits
from simfl.errors import InputError
from simfl.scenario.settings import (
    NUMBER,
    Count,
    Natural,
    SettingError,
    Settings,
    has_repeats,
    plain_key,
    respelt,
    with_keys,
)
from simfl.scenario.stopping import Stop
from simfl.scenario.units import POWER, RATE, SIZE, TIME, Dimension

Ends = Annotated[list[Any], Field(min_length=2, max_length=2)]


@dataclass(frozen=True)
class Span:
    """A range's ends, as numbers in its `unit`."""

    low: float
    high: float
    unit: str = ""


class Values(Settings):
    """What one key may be: a list of choices, or a range that is searched evenly or by its logarithm."""

    choices: Annotated[list[Any], Field(min_length=1)] | None = None
    uniform: Ends | None = None
    log: Ends | None = None

    @model_validator(mode="before")
    @classmethod
    def _list_of_choices(cls, given: Any) -> Any:
        if not isinstance(given, list | dict | cls):
            raise InputError("give a list, like [2, 4, 8], or a range, like {log: [0.01, 1]} or {uniform: [0, 1]}.")
        return {"choices": given} if isinstance(given, list) else given

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: Any) -> dict[str, Any]:
        schema = super().__get_pydantic_json_schema__(core, handler)
        handler.resolve_ref_schema(schema)["type"] = ["object", "array"]
        return schema

    @property
    def span(self) -> Span:
        ends = self.uniform or self.log or []
        numbers = [respelt(end) for end in ends]
        if all(type(number) in (int, float) and math.isfinite(number) for number in numbers):
            return Span(*numbers)
        for dimension in (TIME, RATE, SIZE, POWER):
            if all(_has_unit(end, dimension) for end in ends):
                scale = float(dimension.units[dimension.usual_unit])
                return Span(dimension.parse(ends[0]) / scale, dimension.parse(ends[1]) / scale, dimension.usual_unit)
        raise InputError("a range's ends are two numbers, or two quantities of one kind, like [5 s, 2 min].")

    def model_post_init(self, context: Any) -> None:
        self._require_one_of("choices", "uniform", "log")
        if self.choices:
            if has_repeats(self.choices):
                raise InputError("a value is listed twice.")
        elif not self.span.low < self.span.high:
            raise InputError("write the smaller end first, and two ends that differ.")
        elif self.log and self.span.low <= 0:
            raise SettingError("log", "both ends must be above 0. To include 0, list the values, or use uniform.")


def _has_unit(written: Any, dimension: Dimension) -> bool:
    unit = re.sub(rf"^{NUMBER}|\s", "", str(written).strip())
    return unit.lower() in map(str.lower, dimension.units)


class Tune(Settings):
    trials: Count = Field(12, le=limits.TRIALS)
    seeds: Annotated[list[Natural], Field(min_length=1)] | None = None
    goal: Literal["time", "final"] | None = None
    stop: Stop | None = None
    """The trials' limits, in place of the scenario's."""
    space: dict[str, Values] = Field(min_length=1)

    def model_post_init(self, context: Any) -> None:
        with_keys(self.space, map(plain_key, self.space))
        if self.seeds and len(set(self.seeds)) < len(self.seeds):
            raise SettingError("seeds", "a seed is listed twice.")
        if self.stop and "at_target" in self.stop.model_fields_set:
            raise SettingError("stop.at_target", "the goal decides whether trials stop at the target. Leave this out.")
