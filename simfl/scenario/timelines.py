"""The schema of what varies over time or between clients: bandwidth, compute speed and availability."""

import re
from itertools import pairwise
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    PlainSerializer,
    PlainValidator,
    SerializerFunctionWrapHandler,
    WithJsonSchema,
    model_serializer,
)

from simfl.errors import InputError
from simfl.scenario.settings import InputFile, SettingError, Settings
from simfl.scenario.units import TIME, BytesPerSecond, Seconds, parse_time_s

T = TypeVar("T")

_LIKE_A_RATE = re.compile(r"\s*[-+.,\d]+([eE][-+]?\d+)?\s*([A-Za-z]+(/s(ec)?)?)?\s*")


def is_like_a_rate(written: object) -> bool:
    return not isinstance(written, str) or bool(_LIKE_A_RATE.fullmatch(written))


def _parse_start(written: object) -> float | str:
    if str(written).lower() == "random":
        return "random"
    return parse_time_s(written, "an offset into a trace", ["random"])


Start = Annotated[
    float | Literal["random"],
    PlainValidator(_parse_start),
    WithJsonSchema({"type": "string"}),
    PlainSerializer(lambda start: start if start == "random" else TIME.format(start)),
]
Span = Annotated[Seconds, Field(ge=1e-3)]
Rate = Annotated[BytesPerSecond, Field(gt=0)]


def _in_order(percentiles: dict[str, float]) -> dict[str, float]:
    for key in percentiles:
        if not re.fullmatch(r"\d+(\.\d+)?", key) or float(key) > 100:
            raise InputError(f"{key!r} is not a percentile. Write a number from 0 to 100.")
    if len(percentiles) < 2:
        raise InputError("give at least two percentiles, such as 10 and 90.")
    keys = sorted(percentiles, key=float)
    for lower, higher in pairwise(keys):
        if percentiles[higher] < percentiles[lower]:
            raise InputError(f"percentile {higher} is below percentile {lower}.")
    return {key: percentiles[key] for key in keys}


Percentiles = Annotated[dict[str, T], AfterValidator(_in_order)]
"""A quantity that differs between clients, given by some of its percentiles."""


def at_rank(percentiles: dict[str, float], rank: float) -> float:
    """The value at a rank from 0 to 100: geometric between two percentiles, and the outermost one beyond them."""
    return float(np.exp(np.interp(rank, list(map(float, percentiles)), np.log(list(percentiles.values())))))


class Markov(Settings):
    states: list[NonNegativeFloat] = Field(min_length=2)
    dwell_s: Span = Field(alias="dwell")

    def model_post_init(self, context: Any) -> None:
        if not any(self.states):
            raise SettingError("states", "all are zero, so no job could ever finish.")


class BandwidthMarkov(Markov):
    states: list[Annotated[BytesPerSecond, Field(ge=0)]] = Field(min_length=2)


class Traced(Settings):
    shorthand = "trace"

    trace: InputFile | None = None
    start_s: Start | None = Field(None, alias="start")

    def _check_start(self, has_file: bool) -> None:
        if has_file and self.start_s is None:
            vars(self)["start_s"] = 0.0
        elif not has_file and self.start_s is not None:
            raise SettingError("start", "this is an offset into a trace, and there is no trace here.")


class Bandwidth(Traced):
    """One direction of a link. A bare value is a rate if it looks like one, and otherwise a trace."""

    bytes_per_s: Rate | None = Field(None, alias="rate")
    markov: BandwidthMarkov | None = None
    percentiles: Percentiles[Rate] | None = None

    @classmethod
    def key_of_bare(cls, value: Any) -> str:
        return "rate" if is_like_a_rate(value) else "trace"

    def model_post_init(self, context: Any) -> None:
        self._require_one_of("bytes_per_s", "trace", "markov", "percentiles")
        self._check_start(self.trace is not None)

    @model_serializer(mode="wrap")
    def _constant_as_bare_value(self, dump: SerializerFunctionWrapHandler) -> Any:
        return dump(self)["rate"] if self.bytes_per_s else dump(self)


class Speed(Traced):
    """The share of the board's speed that training gets. 0 is paused."""

    markov: Markov | None = None

    def model_post_init(self, context: Any) -> None:
        self._require_one_of("trace", "markov")
        self._check_start(self.trace is not None)


class Availability(Traced):
    fedscale: InputFile | None = None
    mean_on_s: Span | None = Field(None, alias="mean_on")
    mean_off_s: Span | None = Field(None, alias="mean_off")

    def model_post_init(self, context: Any) -> None:
        if (self.mean_on_s is None) != (self.mean_off_s is None):
            raise InputError("give both mean_on and mean_off.")
        self._require_one_of("trace", "fedscale", "mean_on_s")
        self._check_start(self.mean_on_s is None)
