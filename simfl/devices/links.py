"""Presets of links, networks and radios: typical figures, by name."""

from functools import partial
from typing import Any, TypeVar

from pydantic import Field

from simfl.devices.profiles import open_shipped, shipped_files
from simfl.errors import InputError
from simfl.scenario.fleet import Bandwidth, Latency, Link, Network, Radio, Rate
from simfl.scenario.settings import SettingError, Settings

Given = TypeVar("Given", bound=Settings)


class Preset(Settings):
    name: str
    evidence: str
    sources: dict[str, str]
    """Where each number comes from."""


class RadioPreset(Preset, Radio):
    def fill(self, radio: Radio) -> Radio:
        return _filled(radio, {key: getattr(self, key) for key in Radio.model_fields} | {"preset": self.name})


class NetworkPreset(Preset):
    bytes_per_s: Rate = Field(alias="rate")

    def fill(self, network: Network) -> Network:
        return network.model_copy(update={"bytes_per_s": network.bytes_per_s or self.bytes_per_s})


class LinkPreset(Preset):
    up: Bandwidth
    down: Bandwidth
    latency_s: Latency = Field(alias="latency")
    radio: Radio | None = None
    is_wifi: bool = False

    def fill(self, link: Link, wifi_bytes_per_s: float | None = None) -> Link:
        """`link`, with this preset's figures for the keys that it leaves out.

        A board's own Wi-Fi limit lowers only those: a rate that the scenario gives is a fact about that very link.
        """
        figures = {"up": self.up, "down": self.down}
        if self.is_wifi and wifi_bytes_per_s:
            limit = Bandwidth.model_construct(bytes_per_s=wifi_bytes_per_s)
            figures = {key: min(own, limit, key=lambda each: each.bytes_per_s or 0) for key, own in figures.items()}
        if link.radio and self.radio and not link.radio.preset:
            link = link.model_copy(update={"radio": _filled(link.radio, {"preset": self.radio.preset})})
        return _filled(link, figures | {"latency_s": self.latency_s, "slow_start": True, "radio": self.radio})


def _filled(given: Given, figures: dict[str, Any]) -> Given:
    return given.model_copy(update={key: figures[key] for key in figures.keys() - given.model_fields_set})


def check_radio(radio: Radio) -> None:
    """Once any preset has had its say."""
    if radio.active_w is None:
        raise InputError("give active_power, or a preset from `simfl list radios`.")
    if (radio.tail_w is None) != (radio.tail_s is None):
        raise InputError("give both tail and tail_power.")
    if radio.max_w and radio.max_w < radio.active_w:
        raise SettingError("max_power", f"{radio.max_w:g} W is less than the active_power of {radio.active_w:g} W.")


shipped_links = partial(shipped_files, "links")
shipped_networks = partial(shipped_files, "networks")
shipped_radios = partial(shipped_files, "radios")


def load_link(name: str) -> LinkPreset:
    return open_shipped("link", name, shipped_links()).validate(LinkPreset)


def load_network(name: str) -> NetworkPreset:
    return open_shipped("network preset", name, shipped_networks()).validate(NetworkPreset)


def load_radio(name: str) -> RadioPreset:
    return open_shipped("radio preset", name, shipped_radios()).validate(RadioPreset)
