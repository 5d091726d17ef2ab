"""From what a user names to a scenario document."""

from collections.abc import Mapping
from dataclasses import replace
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

from simfl.errors import InputError, unknown_name
from simfl.scenario.document import Document
from simfl.scenario.overrides import override
from simfl.scenario.schema import Scenario
from simfl.scenario.spelling import find_key, plain_key, with_keys

ScenarioSource = str | PathLike[str] | Mapping[str, Any]


def shipped_scenarios() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_shipped_folder().glob("*.yaml"))}


def open_scenario(source: ScenarioSource, overrides: Mapping[str, Any]) -> Document:
    document = Document.of(source) if isinstance(source, Mapping) else Document.read(_find(source))
    with document.blame():
        document = replace(document, content=with_keys(document.content, Scenario.valid_keys()))
    if document.folder == _shipped_folder():
        located = {key: f"{document.folder / document.content[key]}" for key in _keys_of_code(document)}
        document = replace(document, content=document.content | located, folder=Path.cwd())  # For the paths of --set.
    for key, value in Document.of(overrides).content.items():
        document = override(document, key, value, f"--set {key}")
        if isinstance(sweep := document.content.get("sweep"), dict):
            sweep.pop(find_key(key, sweep), None)  # Setting a swept key pins it.
            if covering := [swept for swept in sweep if plain_key(key).startswith(f"{plain_key(swept)}.")]:
                raise InputError(f"--set {key}: the sweep over {covering[0]} would replace it. Edit the sweep.")
    return document


def shipped_code(scenario: Path) -> set[Path]:
    """The Python files beside a shipped scenario that it needs."""
    document = Document.read(scenario)
    return {document.folder / document.content[key].partition(":")[0] for key in _keys_of_code(document)}


def default_folder(source: ScenarioSource, suffix: str = "") -> Path:
    return Path("results", ("scenario" if isinstance(source, Mapping) else Path(source).stem) + suffix)


def _keys_of_code(shipped: Document) -> list[str]:
    """A shipped scenario names no other file than those of a bare `data` or `model`."""
    return [key for key in ("data", "model") if isinstance(name := shipped.content[key], str) and ".py:" in name]


def _shipped_folder() -> Path:
    return Path(str(files("simfl.scenarios"))).resolve()


def _find(source: str | PathLike[str]) -> Path:
    path, shipped = Path(source).expanduser(), shipped_scenarios()
    if path.is_file():
        return path
    if (name := find_key(str(source), shipped)) in shipped:
        return shipped[name]
    raise InputError(f"there is no file {path}, and it is an {unknown_name('shipped scenario', source, shipped)}")
