"""The schema of a scenario's `fleet`."""

from typing import Annotated, Self

from pydantic import Field, PositiveFloat, model_validator

from simfl.scenario.settings import Count, InputFile, Name, NameOrProfile, SettingError, Settings
from simfl.scenario.timelines import Availability, Bandwidth, Speed
from simfl.scenario.units import Bytes, Seconds, Watts


class Device(Settings):
    shorthand = "name"

    name: NameOrProfile | None = None
    seconds_per_sample: PositiveFloat | None = None
    fedscale: InputFile | None = None
    memory_bytes: Annotated[Bytes, Field(gt=0)] | None = Field(None, alias="memory")
    idle_w: Annotated[Watts, Field(ge=0)] | None = Field(None, alias="idle_power")
    load_w: Annotated[Watts, Field(ge=0)] | None = Field(None, alias="load_power")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self._require_one_of("name", "seconds_per_sample", "fedscale")
        return self


class Link(Settings):
    shorthand = "preset"

    preset: Name | None = None
    up: Bandwidth | None = None
    down: Bandwidth | None = None
    latency_s: Seconds = Field(0.0, alias="latency", ge=0)


class Slowdown(Settings):
    """A factor on compute time: fixed, or drawn once for each client."""

    shorthand = "factor"

    factor: PositiveFloat | None = None
    uniform: Annotated[list[PositiveFloat], Field(min_length=2, max_length=2)] | None = None

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        self._require_one_of("factor", "uniform")
        if self.uniform and self.uniform[0] > self.uniform[1]:
            raise SettingError("uniform", "write the smaller bound first.")
        return self


class Group(Settings):
    """Clients that are set up alike."""

    count: Count = 1
    device: Device
    link: Link = Field(default_factory=Link)
    slowdown: Slowdown = Field(default_factory=lambda: Slowdown(factor=1.0))
    speed: Speed | None = None
    jitter: float | None = Field(None, ge=0, le=1)
    availability: Availability | None = None
