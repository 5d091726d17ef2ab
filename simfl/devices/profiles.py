"""Device profiles: a board's facts, and what each term of work costs on it."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from simfl.devices.work import TERMS, Work
from simfl.errors import InputError, unknown_name
from simfl.files import write_text
from simfl.scenario.document import Document
from simfl.scenario.fleet import Overhead
from simfl.scenario.settings import SettingError, Settings
from simfl.scenario.units import Bytes, BytesPerSecond, Seconds, Watts
from simfl.scenario.yaml import format_yaml

Evidence = Literal["fitted", "fitted to few models", "scaled from a sibling", "data sheet only"]
ForwardAndBackward = Annotated[list[NonNegativeFloat], Field(min_length=2, max_length=2)]


class DataSheet(Settings):
    """What is known of a board before any timing."""

    name: str = Field(pattern=r"^\w")  # It goes into updates.csv, where "=1+1" would be a formula.
    processor: Literal["cpu", "gpu"] = "cpu"
    peak_gflop_per_s: PositiveFloat | None = None
    memory_gb_per_s: PositiveFloat | None = None
    operator_overhead_s: Seconds | None = Field(None, alias="operator_overhead", gt=0)
    memory_bytes: Bytes | None = Field(None, alias="memory", gt=0)
    runtime_bytes: Bytes = Field(0.0, alias="runtime_memory", ge=0)
    """What the system, Python and PyTorch occupy before any tensor."""
    idle_w: Watts | None = Field(None, alias="idle_power", ge=0)
    load_w: Watts | None = Field(None, alias="load_power", ge=0)
    overhead_s: Overhead | None = Field(None, alias="overhead")
    """The fixed time of each job, unless a group gives its own."""
    wifi_bytes_per_s: BytesPerSecond | None = Field(None, alias="wifi_rate", gt=0)
    """The most that its own Wi-Fi carries."""
    sibling: str | None = None
    """A similar board, whose profile a fit starts from."""
    sources: dict[str, str] = Field(default_factory=dict)


class Profile(DataSheet):
    evidence: Evidence
    seconds_per: dict[str, ForwardAndBackward]

    def seconds(self, work: Work) -> float:
        return sum(self.seconds_per[term][is_backward] * n for (term, is_backward), n in work.amounts.items())

    def needed_bytes(self, work: Work) -> float:
        return self.runtime_bytes + work.peak_bytes

    @model_validator(mode="after")
    def _prices_every_term(self) -> Self:
        for term in self.seconds_per:
            if term not in TERMS:
                raise SettingError(f"seconds_per.{term}", unknown_name("term", term, TERMS))
        if missing := [term for term in TERMS if term not in self.seconds_per]:
            raise SettingError("seconds_per", f"it lacks {', '.join(missing)}. Write [0, 0] if one is free.")
        return self


def save_profile(profile: Profile, path: Path) -> None:
    content = profile.model_dump(exclude_none=True)
    costs = "".join(f"  {term}: {pair}\n" for term, pair in content.pop("seconds_per").items())
    write_text(path, f"{format_yaml(content)}seconds_per:  # [forward, backward]\n{costs}")


def shipped_profiles() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("simfl.device_profiles"))).glob("*.yaml"))}


def load_profile(name: str) -> Profile:
    return _open(name).validate(Profile)


def load_data_sheet(name: str) -> DataSheet:
    """The facts of a profile, which need not have been fitted yet."""
    document = _open(name)
    for key in ("evidence", "seconds_per"):
        document.content.pop(key, None)
    if str(sibling := document.content.get("sibling")).lower().endswith((".yaml", ".yml")):
        document.content["sibling"] = str(document.folder / str(sibling))
    return document.validate(DataSheet)


def _open(name: str) -> Document:
    """A shipped board by its name, or a file by its path."""
    if name.lower().endswith((".yaml", ".yml")):
        return Document.read(Path(name).expanduser())
    shipped = shipped_profiles()
    if name not in shipped:
        raise InputError(unknown_name("device", name, shipped))
    return Document.read(shipped[name])
