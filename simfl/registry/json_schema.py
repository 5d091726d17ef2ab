"""The JSON Schema of scenario files, with each shipped algorithm's settings, for editors."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic.json_schema import models_json_schema

from simfl.algorithms import Rounds
from simfl.algorithms.cutoff import Cutoff
from simfl.data.sources import DATASETS
from simfl.devices.links import shipped_links
from simfl.devices.profiles import shipped_profiles
from simfl.models.zoo import MODELS
from simfl.registry import ADDED_PARTS, ALGORITHMS
from simfl.scenario.schema import OWN_CHANGES, Scenario, Train
from simfl.scenario.settings import Settings

_Choices = Mapping[str, Sequence[type[Settings]]]


def scenario_schema() -> dict[str, Any]:
    presets: _Choices = {
        name: [*preset.parts, *([Cutoff] if issubclass(preset.rule, Rounds) else []), Train]
        for name, preset in ALGORITHMS.items()
    }
    added: dict[str, _Choices] = {
        key: {n: [part] for n, part in shipped.items()} for key, (shipped, _) in ADDED_PARTS.items()
    }
    parts = [part for choices in (presets, *added.values()) for each in choices.values() for part in each]
    parts.append(Scenario)
    _, whole = models_json_schema([(model, "validation") for model in dict.fromkeys(parts)])
    known = whole["$defs"]

    def choice(choices: _Choices, common: dict[str, Any]) -> dict[str, Any]:
        cases = []
        for name, kinds in choices.items():
            settings = {key: value for kind in kinds for key, value in known[kind.__name__]["properties"].items()}
            is_named = {"properties": {"name": {"const": name}}, "required": ["name"]}
            has_keys = {"properties": settings | common | {"name": {}}, "additionalProperties": False}
            cases.append({"if": is_named, "then": has_keys})
        properties = {"name": {"type": "string", "examples": list(choices)}} | common
        bare = {"type": ["string", "object"], "examples": list(choices), "required": ["name"], "properties": properties}
        return bare | {"allOf": cases} if cases else bare

    common = {key: choice(choices, {}) for key, choices in added.items()}
    sections = {"train": {"$ref": "#/$defs/Train"}, "server": {"$ref": "#/$defs/Server"}}
    sections[OWN_CHANGES] = {"type": "object"}
    known["AlgorithmEntry"] = choice(presets, common | sections | {"label": {"type": ["string", "number"]}})
    examples = {"Data": [*DATASETS], "Model": [*MODELS], "Device": [*shipped_profiles()], "Link": [*shipped_links()]}
    for model, names in examples.items():
        for place in (known[model], known[model]["properties"]["preset" if model == "Link" else "name"]):
            place["examples"] = names
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **known.pop("Scenario"), "$defs": known}
