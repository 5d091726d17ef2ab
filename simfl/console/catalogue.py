"""`simfl list`: all that a scenario can name."""

from statistics import fmean

from simfl.console.printing import duration, print_table
from simfl.data.sources import DATASETS
from simfl.devices.links import load_link, load_network, load_radio, shipped_links, shipped_networks, shipped_radios
from simfl.devices.profiles import load_profile, shipped_profiles
from simfl.errors import InputError, unknown_name
from simfl.models.zoo import MODELS
from simfl.reading.text import read_text
from simfl.registry import ADDED_PARTS, ALGORITHMS, plugins
from simfl.scenario.fleet import Bandwidth, DrawnLatency
from simfl.scenario.opening import shipped_scenarios
from simfl.scenario.units import POWER, RATE, approximate_size

Rows = tuple[list[str], list[list[str]]]


def _scenarios() -> Rows:
    rows = [[name, read_text(path).partition("\n")[0].lstrip("# ")] for name, path in shipped_scenarios().items()]
    return ["name", "what it shows"], rows


def _algorithms() -> Rows:
    rows = []
    for name, preset in ALGORITHMS.items():
        rows.append([name, preset.summary, ", ".join(key for part in preset.parts for key in part.valid_keys())])
    for key, (shipped, _) in ADDED_PARTS.items():
        rows += [
            [f"{key}: {name}", "Goes with any rule", ", ".join(part.valid_keys())] for name, part in shipped.items()
        ]
    rows += [[name, f"Installed: {entry.value}", ""] for name, entry in plugins.installed().items()]
    return ["name", "rule", "settings"], rows


def _devices() -> Rows:
    profiles = map(load_profile, shipped_profiles())
    rows = [[p.name, p.evidence, approximate_size(p.memory_bytes or 0), p.sources["seconds_per"]] for p in profiles]
    return ["name", "evidence", "memory", "source of its step times"], rows


def _links() -> Rows:
    rows = [
        [link.name, _bandwidth(link.up), _bandwidth(link.down), _latency(link.latency_s), link.evidence]
        for link in map(load_link, shipped_links())
    ]
    return ["name", "up", "down", "latency", "evidence"], rows


def _bandwidth(given: Bandwidth) -> str:
    if given.markov:
        return f"mean {RATE.format(round(fmean(given.markov.states) / 1250) * 1250)}"  # To 0.01 Mbit/s.
    if given.percentiles:
        return f"median {RATE.format(given.percentiles['50'])}"
    return RATE.format(given.bytes_per_s or 0)


def _latency(given: float | DrawnLatency) -> str:
    return f"median {duration(given.percentiles['50'])}" if isinstance(given, DrawnLatency) else duration(given)


def _networks() -> Rows:
    rows = [[each.name, RATE.format(each.bytes_per_s), each.evidence] for each in map(load_network, shipped_networks())]
    return ["name", "shared rate", "evidence"], rows


def _radios() -> Rows:
    rows = []
    for radio in map(load_radio, shipped_radios()):
        powers = [POWER.format(power_w or 0) for power_w in (radio.active_w, radio.max_w)]
        rows.append([radio.name, *powers, duration(radio.tail_s or 0), radio.evidence])
    return ["name", "active", "at most", "tail", "evidence"], rows


def _models() -> Rows:
    return ["name"], [[name] for name in [*MODELS, "hf:NAME", "torchvision:NAME", "timm:NAME", "FILE.py:FUNCTION"]]


def _data() -> Rows:
    return ["name", "contents"], [list(item) for item in DATASETS.items()]


_LISTINGS = (_scenarios, _algorithms, _devices, _links, _networks, _radios, _models, _data)
_SECTIONS = {listing.__name__.removeprefix("_"): listing for listing in _LISTINGS}


def print_catalogue(section: str | None) -> None:
    if section and section not in _SECTIONS:
        raise InputError(unknown_name("section", section, _SECTIONS))
    for name in [section] if section else _SECTIONS:
        print_table(name.capitalize(), *_SECTIONS[name]())
