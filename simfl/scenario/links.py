"""The schema of a client's link, and of the networks that links share."""

from typing import Annotated, Any

from pydantic import Field, PlainSerializer, PlainValidator, field_validator

from simfl.errors import InputError
from simfl.scenario.settings import Name, Settings
from simfl.scenario.spelling import respelt
from simfl.scenario.timelines import Bandwidth, Percentiles, Rate, is_like_a_rate
from simfl.scenario.units import TIME, Seconds, Watts, parse_time_s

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


class Link(Settings):
    shorthand = "preset"

    preset: Name | None = None
    up: Bandwidth | None = None
    down: Bandwidth | None = None
    latency_s: Latency = Field(0.0, alias="latency")
    network: str | None = None
    slow_start: bool | None = None
    radio: Radio | None = None

    @field_validator("radio", mode="before")
    @classmethod
    def _switched_off(cls, radio: Any) -> Any:
        return None if respelt(radio) in (None, False) else radio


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
