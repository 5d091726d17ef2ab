"""Link presets: typical rates and latencies, by name."""

from importlib.resources import files
from pathlib import Path

from pydantic import Field

from simfl.errors import InputError, unknown_name
from simfl.scenario.document import Document
from simfl.scenario.links import Link
from simfl.scenario.settings import Settings
from simfl.scenario.timelines import Bandwidth
from simfl.scenario.units import BytesPerSecond, Seconds


class LinkPreset(Settings):
    name: str
    evidence: str
    up_bytes_per_s: BytesPerSecond = Field(alias="up")
    down_bytes_per_s: BytesPerSecond = Field(alias="down")
    latency_s: Seconds = Field(alias="latency")
    sources: dict[str, str]
    """Where each of the three numbers comes from."""

    def fill(self, link: Link) -> Link:
        """`link`, with this preset's numbers for the keys that it leaves out."""
        numbers = {
            "up": Bandwidth.model_construct(bytes_per_s=self.up_bytes_per_s),
            "down": Bandwidth.model_construct(bytes_per_s=self.down_bytes_per_s),
            "latency_s": self.latency_s,
        }
        return link.model_copy(update={key: numbers[key] for key in numbers.keys() - link.model_fields_set})


def shipped_links() -> dict[str, Path]:
    folder = Path(str(files("simfl.device_profiles")), "links")
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_link(name: str) -> LinkPreset:
    shipped = shipped_links()
    if name not in shipped:
        raise InputError(unknown_name("link", name, shipped))
    return Document.read(shipped[name]).validate(LinkPreset)
