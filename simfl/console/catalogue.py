"""`simfl list`: all that a scenario can name."""

from simfl.algorithms.registry import ALGORITHMS
from simfl.console.tables import print_table
from simfl.data.sources import DATASETS
from simfl.devices.profiles import load_profile, shipped_profiles
from simfl.errors import InputError, unknown_name
from simfl.files import read_text
from simfl.models.zoo import MODELS
from simfl.scenario.finding import shipped_scenarios

Rows = tuple[list[str], list[list[str]]]


def _scenarios() -> Rows:
    rows = [
        [name, read_text(path).partition("\n")[0].lstrip("# ")] for name, path in shipped_scenarios().items()
    ]
    return ["name", "what it shows"], rows


def _algorithms() -> Rows:
    rows = []
    for name, preset in ALGORITHMS.items():
        keys = [key for part in (preset.rule, preset.routine, preset.objective) for key in part.valid_keys()]
        rows.append([name, preset.summary, ", ".join(keys)])
    return ["name", "rule", "settings"], rows


def _devices() -> Rows:
    return ["name", "evidence"], [[name, load_profile(name).evidence] for name in shipped_profiles()]


def _models() -> Rows:
    return ["name"], [[name] for name in [*MODELS, "torchvision:NAME", "timm:NAME", "FILE.py:FUNCTION"]]


def _data() -> Rows:
    return ["name", "contents"], [list(item) for item in DATASETS.items()]


_SECTIONS = {
    "scenarios": _scenarios,
    "algorithms": _algorithms,
    "devices": _devices,
    "models": _models,
    "data": _data,
}


def print_catalogue(section: str | None) -> None:
    if section and section not in _SECTIONS:
        raise InputError(unknown_name("section", section, _SECTIONS))
    for name in [section] if section else _SECTIONS:
        print_table(name.capitalize(), *_SECTIONS[name]())
