"""The schema of a scenario's `fleet`."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainSerializer, PositiveFloat, WithJsonSchema

from simfl.scenario.links import Link
from simfl.scenario.settings import Count, InputFile, NameOrProfile, SettingError, Settings
from simfl.scenario.spelling import plain_name
from simfl.scenario.timelines import Availability, Speed
from simfl.scenario.units import TIME, Bytes, Watts, parse_time_s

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
    idle_w: Annotated[Watts, Field(ge=0)] | None = Field(None, alias="idle_power")
    load_w: Annotated[Watts, Field(ge=0)] | None = Field(None, alias="load_power")

    def model_post_init(self, context: Any) -> None:
        self._require_one_of("name", "seconds_per_sample", "fedscale")
        if self.software and not self.name:
            raise SettingError("software", "this chooses among a named board's prices, and there is no name here.")


class Slowdown(Settings):
    """A factor on compute time: fixed, or drawn once for each client."""

    shorthand = "factor"

    factor: PositiveFloat | None = None
    uniform: Annotated[list[PositiveFloat], Field(min_length=2, max_length=2)] | None = None

    def model_post_init(self, context: Any) -> None:
        self._require_one_of("factor", "uniform")
        if self.uniform and self.uniform[0] > self.uniform[1]:
            raise SettingError("uniform", "write the smaller bound first.")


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
