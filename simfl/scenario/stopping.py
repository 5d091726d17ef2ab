"""The keys `evaluate` and `stop`."""

from typing import Any

from pydantic import Field

from simfl.errors import InputError
from simfl.scenario.settings import Count, Settings
from simfl.scenario.units import Duration


class Evaluate(Settings):
    every_s: Duration | None = Field(None, alias="every")
    versions: Count | None = None
    uploads: Count | None = None

    def model_post_init(self, context: Any) -> None:
        if not (self.every_s or self.versions or self.uploads):
            raise InputError("give every, versions or uploads.")


class Stop(Settings):
    time_s: Duration | None = Field(None, alias="time")
    versions: Count | None = None
    uploads: Count | None = None
    at_target: bool = False

    def model_post_init(self, context: Any) -> None:
        if not (self.time_s or self.versions or self.uploads):
            raise InputError("give a time, versions or uploads; a target alone may never be reached.")
