"""The schema of a client's link."""

from pydantic import Field

from simfl.scenario.settings import Name, Settings
from simfl.scenario.timelines import Bandwidth
from simfl.scenario.units import Seconds


class Link(Settings):
    shorthand = "preset"

    preset: Name | None = None
    up: Bandwidth | None = None
    down: Bandwidth | None = None
    latency_s: Seconds = Field(0.0, alias="latency", ge=0)
