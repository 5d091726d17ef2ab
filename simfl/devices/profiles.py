"""Device profiles: what each term of work costs on a board."""

from importlib.resources import files
from pathlib import Path

from pydantic import Field, NonNegativeFloat

from simfl.devices.work import Work
from simfl.errors import InputError, unknown_name
from simfl.scenario.document import Document
from simfl.scenario.settings import Settings
from simfl.scenario.units import Bytes, Watts


class Profile(Settings):
    name: str
    evidence: str
    source: str
    memory_bytes: Bytes | None = Field(None, alias="memory")
    idle_w: Watts | None = Field(None, alias="idle_power")
    load_w: Watts | None = Field(None, alias="load_power")
    seconds_per: dict[str, NonNegativeFloat]

    def seconds(self, work: Work) -> float:
        return sum(cost_s * work.terms[term] for term, cost_s in self.seconds_per.items())


def shipped_profiles() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("simfl.device_profiles"))).glob("*.yaml"))}


def load_profile(name: str) -> Profile:
    """A shipped board by its name, or a profile file by its path."""
    if name.lower().endswith((".yaml", ".yml")):
        return Document.read(Path(name).expanduser()).validate(Profile)
    shipped = shipped_profiles()
    if name not in shipped:
        raise InputError(unknown_name("device", name, shipped))
    return Document.read(shipped[name]).validate(Profile)
