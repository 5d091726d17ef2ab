"""Device profiles: a board's facts, and what each term of work costs on it."""

import re
from importlib.resources import files
from pathlib import Path
from textwrap import indent
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from simfl.devices.counts import COLUMNS, KINDS, LOADINGS, TERMS, Array, OperatorCounts
from simfl.errors import InputError, unknown_name
from simfl.files import write_text
from simfl.reading.yaml import format_yaml
from simfl.scenario.document import Document
from simfl.scenario.fleet import Loading, Overhead, Software
from simfl.scenario.settings import SettingError, Settings
from simfl.scenario.units import Bytes, BytesPerSecond, Seconds, Watts

Evidence = Literal["fitted", "fitted to few models", "scaled from a sibling", "data sheet only"]
Pair = Annotated[list[NonNegativeFloat], Field(min_length=2, max_length=2)]

ALL_KINDS = "all"
_LEAN_RUNTIME_BYTES = 1.3 * 2**30
"""The least that the system and PyTorch were seen to take on a TX2."""
_LATER_TERMS = ("ramp_flops", "winograd_bytes", "conv_calls", "filter_bytes", "group_calls", "recurrent_operators")
"""The profiles of simfl 0.1 lack these."""
_TYPICAL_BOARDS = {"cpu": "raspberry-pi-4", "gpu": "jetson-tx2"}
_ASSUMED = {"runtime_bytes": "runtime_memory", "workspace_factor": "workspace_factor", "overhead_s": "overhead"}


class DataSheet(Settings):
    """What is known of a board before any timing."""

    name: str = Field(pattern=r"^\w")  # It goes into updates.csv, where "=1+1" would be a formula.
    processor: Literal["cpu", "gpu"] = "cpu"
    software: Software | None = None
    """What its owners run, unless a scenario says otherwise."""
    peak_gflop_per_s: PositiveFloat | None = None
    memory_gb_per_s: PositiveFloat | None = None
    operator_overhead_s: Seconds | None = Field(None, alias="operator_overhead", gt=0)
    memory_bytes: Bytes | None = Field(None, alias="memory", gt=0)
    runtime_bytes: Bytes = Field(0.0, alias="runtime_memory", ge=0)
    """What the system, Python and PyTorch occupy before any tensor."""
    workspace_factor: NonNegativeFloat | None = None
    """What the allocator's cache and the kernels' scratch space take, as a multiple of a step's largest tensor."""
    copies_relu6_inputs: bool | None = None
    """False for a PyTorch so old that it does not."""
    idle_w: Watts | None = Field(None, alias="idle_power", ge=0)
    host_w: Watts | None = Field(None, alias="host_power", ge=0)
    """While it trains but its GPU waits for work."""
    load_w: Watts | None = Field(None, alias="load_power", ge=0)
    overhead_s: Overhead | None = Field(None, alias="overhead")
    """The fixed time of each job, unless a group gives its own."""
    wifi_bytes_per_s: BytesPerSecond | None = Field(None, alias="wifi_rate", gt=0)
    """The most that its own Wi-Fi carries."""
    sibling: str | None = None
    """A similar board, whose profile a fit starts from."""
    sources: dict[str, str] = Field(default_factory=dict)

    def with_memory(self, memory_bytes: float) -> Self:
        """A variant of the board. On a small one, the system makes do with less."""
        most_bytes = max(_LEAN_RUNTIME_BYTES, 2 / 3 * memory_bytes)
        runtime_bytes = min(self.runtime_bytes, float(round(most_bytes)))
        return self.model_copy(update={"memory_bytes": memory_bytes, "runtime_bytes": runtime_bytes})

    def needed_bytes(self, counts: OperatorCounts) -> float:
        tensor_bytes = counts.peak_bytes - (counts.relu6_bytes if self.copies_relu6_inputs is False else 0)
        return self.runtime_bytes + tensor_bytes + (self.workspace_factor or 0) * counts.largest_bytes


class Timed(Settings):
    """What was measured on a board with one software."""

    sources: int
    steps: int
    shortest_s: Seconds = Field(alias="shortest")
    longest_s: Seconds = Field(alias="longest")
    kinds: list[str]
    """Each kind of work, and each way of loading, that was a large part of some step."""


class Prices(Settings):
    """What work costs on a board with one software."""

    seconds_per: dict[str, Pair]
    loading_seconds_per: dict[Loading, Pair] | None = Field(None, min_length=len(LOADINGS))
    """What each way of loading adds to the lighter ones."""
    spread: dict[str, NonNegativeFloat] | None = None
    """Standard deviations of the logarithm of time: for all work at once, and beyond that for each kind."""
    timed: Timed | None = None

    @property
    def costs(self) -> Array:
        """In the order of `COLUMNS`."""
        pairs: dict[Any, list[float]] = {"recurrent_operators": self.seconds_per["operators"]}
        pairs |= self.seconds_per | (self.loading_seconds_per or {})
        return np.array([pairs[name][second] if name in pairs else 0.0 for name, second in COLUMNS])

    def model_post_init(self, context: Any) -> None:
        for key, noun, known in [("seconds_per", "term", TERMS), ("spread", "kind of work", [ALL_KINDS, *KINDS])]:
            for name in getattr(self, key) or ():
                if name not in known:
                    raise SettingError(f"{key}.{name}", unknown_name(noun, name, known))
        if missing := [term for term in TERMS if term not in (*self.seconds_per, *_LATER_TERMS)]:
            raise SettingError("seconds_per", f"it lacks {', '.join(missing)}. Write [0, 0] if one is free.")


class Profile(Prices, DataSheet):
    evidence: Evidence
    loading: Loading | None = None
    """How its samples are prepared, unless a scenario says otherwise."""
    launches_overlap: bool | None = None
    other_software: Prices | None = None

    def prices(self, software: Software | None) -> Prices:
        if software in (None, self.software):
            return self
        if not self.other_software:
            raise InputError(f"the profile {self.name} has no prices for {software}. Leave 'software' out.")
        return self.other_software

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        if self.other_software and not self.software:
            raise SettingError("other_software", "say in 'software' which PyTorch the main prices are for.")


def profile_file_name(board: str) -> str:
    return re.sub(r"[^\w.-]+", "-", board) + ".yaml"


def save_profile(profile: Profile, path: Path) -> None:
    content = profile.model_dump(exclude_none=True)
    other = content.pop("other_software", None)
    write_text(
        path,
        _with_short_lines(content) + (f"other_software:\n{indent(_with_short_lines(other), '  ')}" if other else ""),
    )


def _with_short_lines(content: dict[str, Any]) -> str:
    """As YAML, with one line for each pair of costs."""
    tables = {"seconds_per": "[forward, backward]", "loading_seconds_per": "[sample, byte]"}
    text = format_yaml({key: value for key, value in content.items() if key not in tables})
    for key in filter(content.get, tables):
        text += f"{key}:  # {tables[key]}\n" + "".join(f"  {name}: {pair}\n" for name, pair in content[key].items())
    return text


def shipped_files(subfolder: str) -> dict[str, Path]:
    paths = Path(str(files("simfl.device_profiles")), subfolder).glob("*.yaml")
    return dict(sorted((path.stem, path) for path in paths))


def shipped_profiles() -> dict[str, Path]:
    return shipped_files(".")


def open_shipped(kind: str, name: str, shipped: dict[str, Path]) -> Document:
    if name not in shipped:
        raise InputError(unknown_name(kind, name, shipped))
    return Document.read(shipped[name])


def load_profile(name: str) -> Profile:
    return _open(name).validate(Profile)


def load_data_sheet(name: str) -> DataSheet:
    """The facts of a profile, which need not have been fitted yet."""
    document = _open(name)
    for key in Profile.model_fields.keys() - DataSheet.model_fields.keys():
        document.content.pop(key, None)
    if str(sibling := document.content.get("sibling")).lower().endswith((".yaml", ".yml")):
        document.content["sibling"] = str(document.folder / str(sibling))
    return document.validate(DataSheet)


def _open(name: str) -> Document:
    """A shipped board by its name, or a file by its path."""
    if name.lower().endswith((".yaml", ".yml")):
        return Document.read(Path(name).expanduser())
    return open_shipped("device", name, shipped_profiles())


def with_assumptions(sheet: DataSheet) -> DataSheet:
    """The sheet, with a typical board's figures where it is silent.

    Step times show neither a job's overhead nor the memory that the system takes, and 0 would flatter the board.
    """
    typical = load_data_sheet(_TYPICAL_BOARDS[sheet.processor])
    given = sheet.model_fields_set
    facts = {key: value for key in _ASSUMED if key not in given and (value := getattr(typical, key))}
    sources = {_ASSUMED[key]: f"assumed to be that of {typical.name}" for key in facts}
    filled = sheet.model_copy(update=facts | {"sources": sheet.sources | sources})
    if "runtime_bytes" in facts and sheet.memory_bytes:
        return filled.with_memory(sheet.memory_bytes)
    return filled
