"""One measured step."""

from dataclasses import dataclass
from typing import Literal

from simfl.devices.pricing import Pricing
from simfl.devices.profiles import Profile
from simfl.devices.work import Work
from simfl.scenario.fleet import Loading, Software

Part = Literal["full", "head only", "forward", "launches"]
"""A whole step, one that trains the last layer alone, an evaluation, or the CPU's part of a GPU's step."""


@dataclass(frozen=True)
class Timing:
    model: str
    family: str
    work: Work
    seconds: float
    part: Part = "full"
    input_shape: tuple[int, ...] = ()
    batch_size: int = 0
    software: Software | None = None
    """None is the board's usual one."""
    loading: Loading = "memory"
    source: str = ""
    """The laboratory that measured it."""
    grade: str = "A"

    def pricing(self, profile: Profile) -> Pricing:
        return Pricing(profile, self.input_shape, self.software, self.loading)

    def predicted_s(self, profile: Profile) -> float:
        return self.pricing(profile).seconds(self.work)
