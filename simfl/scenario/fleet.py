"""The schema of a scenario's `fleet`: devices, links, shared networks, and what varies over time or between clients."""

import math
import re
from itertools import pairwise
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PlainSerializer,
    PlainValidator,
    PositiveFloat,
    SerializerFunctionWrapHandler,
    WithJsonSchema,
    model_serializer,
)

from simfl.errors import InputError
from simfl.scenario.settings import Count, InputFile, Name, NameOrProfile, SettingError, Settings, plain_name, respelt
from simfl.scenario.units import TIME, Bytes, BytesPerSecond, Seconds, Watts, parse_time_s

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


Power = Annotated[Watts, Field(ge=0)]


class DrawnLatency(Settings):
    percentiles: Percentiles[Annotated[Seconds, Field(gt=0)]]


def _parse_latency(written: object) -> float | DrawnLatency:
    return DrawnLatency.model_validate(written) if isinstance(written, dict) else parse_time_s(written, "a latency")


Latency = Annotated[
    float | DrawnLatency,
    PlainValidator(_parse_latency, json_schema_input_type=Seconds | DrawnLatency),
    PlainSerializer(lambda given: given.model_dump() if isinstance(given, DrawnLatency) else TIME.format(given)),
]


class Radio(Settings):
    """What a link's radio draws, on top of the board."""

    shorthand = "preset"

    preset: Name | None = None
    active_w: Power | None = Field(None, alias="active_power")
    up_w_per_mbit_per_s: Power | None = Field(None, alias="power_per_mbps_up")
    down_w_per_mbit_per_s: Power | None = Field(None, alias="power_per_mbps_down")
    max_w: Annotated[Watts, Field(gt=0)] | None = Field(None, alias="max_power")
    tail_w: Power | None = Field(None, alias="tail_power")
    tail_s: Annotated[Seconds, Field(ge=0)] | None = Field(None, alias="tail")
    idle_w: Power | None = Field(None, alias="idle_power")


RadioOrOff = Annotated[Radio | None, BeforeValidator(lambda radio: None if respelt(radio) in (None, False) else radio)]


class Link(Settings):
    shorthand = "preset"

    preset: Name | None = None
    up: Bandwidth | None = None
    down: Bandwidth | None = None
    latency_s: Latency = Field(0.0, alias="latency")
    network: str | None = None
    slow_start: bool | None = None
    radio: RadioOrOff = None


class Network(Settings):
    """An access point or a cell. A bare value is a rate if it looks like one, and otherwise a preset."""

    shorthand = "preset"

    preset: Name | None = None
    bytes_per_s: Rate | None = Field(None, alias="rate")

    @classmethod
    def key_of_bare(cls, value: Any) -> str:
        return "rate" if is_like_a_rate(value) else "preset"

    def model_post_init(self, context: Any) -> None:
        if not (self.preset or self.bytes_per_s):
            raise InputError("give a rate, like '16 Mbit/s', or a preset from `simfl list networks`.")


Software = Literal["torch-1", "torch-2"]
Loading = Literal["memory", "transforms", "decode"]

OVERHEADS_S = {"light": 0.3, "heavy": 11.0}
"""Of a client that stays loaded, and of a runtime that starts it anew for each job. docs/clock.md has the sources."""


def _parse_overhead(written: object) -> float:
    if (name := plain_name(str(written))) in OVERHEADS_S:
        return OVERHEADS_S[name]
    return parse_time_s("0 s" if name == "0" else written, "an overhead", OVERHEADS_S)


Overhead = Annotated[
    float,
    BeforeValidator(_parse_overhead),
    PlainSerializer(TIME.format),
    WithJsonSchema({"type": ["string", "number"]}),
]


class Device(Settings):
    shorthand = "name"

    name: NameOrProfile | None = None
    seconds_per_sample: PositiveFloat | None = None
    fedscale: InputFile | None = None
    software: Software | None = None
    memory_bytes: Annotated[Bytes, Field(gt=0)] | None = Field(None, alias="memory")
    idle_w: Power | None = Field(None, alias="idle_power")
    load_w: Power | None = Field(None, alias="load_power")

    def model_post_init(self, context: Any) -> None:
        self._require_one_of("name", "seconds_per_sample", "fedscale")
        if self.software and not self.name:
            raise SettingError("software", "this chooses among a named board's prices, and there is no name here.")


_WIDEST_DRAW = 10_000
"""How many times above or below its scale a heavy-tailed slowdown may be. Without a bound, a job might never end."""
_LARGEST_EXPONENT = 700  # math.exp overflows soon after.


class Slowdown(Settings):
    """A factor on compute time: fixed, or drawn once for each client."""

    shorthand = "factor"

    factor: PositiveFloat | None = None
    uniform: Annotated[list[PositiveFloat], Field(min_length=2, max_length=2)] | None = None
    lognormal: NonNegativeFloat | None = None
    """The standard deviation of the factor's logarithm."""
    pareto: PositiveFloat | None = None
    """The shape. A smaller one has a heavier tail."""
    scale: PositiveFloat | None = None
    """The median of a log-normal factor, or the least Pareto factor. None is 1."""
    cap: PositiveFloat | None = None

    @property
    def is_drawn(self) -> bool:
        return self.factor is None

    @property
    def least(self) -> float:
        if self.uniform:
            return self.uniform[0]
        return (self.factor or self.scale or 1.0) / (_WIDEST_DRAW if self.lognormal else 1)

    def draw(self, random: np.random.Generator) -> float:
        """One client's factor, if it is drawn."""
        if self.uniform:
            return random.uniform(self.uniform[0], self.uniform[1])
        exponent = random.standard_exponential() / self.pareto if self.pareto else random.normal(0, self.lognormal or 0)
        scale = self.scale or 1.0
        factor = scale * math.exp(min(exponent, _LARGEST_EXPONENT))
        return min(max(factor, self.least), self.cap or scale * _WIDEST_DRAW)

    def model_post_init(self, context: Any) -> None:
        self._require_one_of("factor", "uniform", "lognormal", "pareto")
        if self.uniform and self.uniform[0] > self.uniform[1]:
            raise SettingError("uniform", "write the smaller bound first.")
        for key in ("scale", "cap"):
            if getattr(self, key) and (self.factor or self.uniform):
                raise SettingError(key, "this goes with lognormal or pareto. Leave it out.")
        if self.cap and self.cap < (scale := self.scale or 1.0):
            raise SettingError(
                "cap", f"this is below the scale of {scale:g}, so most clients would be at it. Raise it."
            )


class Group(Settings):
    """Clients that are set up alike."""

    name: str | None = None
    count: Count = 1
    device: Device
    loading: Loading | None = None
    overhead_s: Overhead | None = Field(None, alias="overhead")
    link: Link = Field(default_factory=Link)
    slowdown: Slowdown = Field(default_factory=lambda: Slowdown(factor=1.0))
    speed: Speed | None = None
    jitter: float | None = Field(None, ge=0, le=1)
    availability: Availability | None = None

    def model_post_init(self, context: Any) -> None:
        if self.name is not None and not self.name[:1].isalpha():  # A number is a position, and "=1+1" a formula.
            raise SettingError("name", "a group's name begins with a letter.")
        if self.loading and not self.device.name:
            raise SettingError("loading", "a time for each sample includes loading. Leave this out, or name a board.")
