"""One algorithm's own scenario: with its entry's `server` keys, and then with whatever its preset changes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from simfl.errors import InputError
from simfl.reading.yaml import KeyPath
from simfl.registry.resolving import Resolved, resolve
from simfl.scenario.document import Document, plain_path
from simfl.scenario.opening import override
from simfl.scenario.schema import OF_THE_STUDY, Scenario, Server
from simfl.scenario.settings import plain_key, with_keys

WriteOut = Callable[[Scenario, Document], Scenario]
"""Replaces a scenario's names by what they stand for."""

_FLEET_SECTIONS = {"fleet", "networks", "partition"}


@dataclass(frozen=True, kw_only=True)
class Tailored:
    scenario: Scenario
    """With this algorithm alone, no sweep, and every default written out."""
    document: Document
    """Says the same, and knows where each value came from."""
    resolved: Resolved
    own_server_keys: dict[str, str]
    """For each dotted key of `server` that the entry sets, the dotted key under which it does so."""
    has_own_fleet: bool = False


def tailor(shared: Scenario, document: Document, keys: KeyPath, resolved: Resolved, write_out: WriteOut) -> Tailored:
    """`keys` lead to the algorithm's entry in the document."""
    scenario, own_server_keys = _alone(shared, resolved), {}
    if resolved.own_server is not None:
        with document.blame(*keys, "server"):
            if not isinstance(resolved.own_server, dict):
                raise InputError("this should be a mapping, like {concurrency: 20}.")
            own = with_keys(resolved.own_server, Server.valid_keys())
        merged = with_keys(document.content.get("server", {}), Server.valid_keys()) | own
        document = replace(document, content=document.content | {"server": merged})
        with document.blame(*keys):  # The rest has passed already, so any fault is this entry's.
            checked = Scenario.model_validate(document.content, context={"folder": document.folder})
        scenario = scenario.model_copy(update={"server": checked.with_defaults().server})
        own_server_keys = {f"server.{key}": ".".join([*keys, "server", key]) for key in own}
    tailored = Tailored(scenario=scenario, document=document, resolved=resolved, own_server_keys=own_server_keys)
    if not resolved.preset.scenario_changes:
        return tailored
    changed = _with_presets_changes(tailored, keys, write_out)
    if _plain(_with_presets_changes(changed, ("algorithms", "0"), write_out).scenario) != _plain(changed.scenario):
        reason = "so the run's scenario.yaml would give another run. Make it leave such a scenario as it is."
        raise document.error(keys, f"its scenario_changes would change its own result again, {reason}")
    return changed


def _alone(scenario: Scenario, resolved: Resolved) -> Scenario:
    of_the_study: dict[str, Any] = dict.fromkeys(["variants", "baseline", "final_evaluations", "tune"]) | {"sweep": {}}
    return scenario.model_copy(update={"algorithms": [resolved.entry], "train": resolved.train} | of_the_study)


def _plain(scenario: Scenario) -> dict[str, Any]:
    return Document.of(scenario.model_dump(mode="json")).content


def _with_presets_changes(given: Tailored, keys: KeyPath, write_out: WriteOut) -> Tailored:
    function, entry, document = given.resolved.preset.scenario_changes, given.resolved.entry, given.document
    assert function
    with document.blame(*keys):
        changes = _checked(function(_plain(given.scenario)))
    changed_keys = set(map(plain_key, changes))
    for key in given.own_server_keys:
        if changed_keys & {"server", key}:
            message = f"{entry.name} sets this itself, so it would have no effect. Leave it out."
            raise document.error((*keys, *key.split(".")), message)
    origin = f"{document.origin(keys)} ({entry.label})"
    origins = {path: where for path, where in document.origins.items() if path[:1] != ("algorithms",)}
    document = replace(document, content=_plain(given.scenario), origins=origins | {("algorithms",): origin})
    for key in sorted(changes, key=len):  # A whole section first, and then the keys inside it.
        document = override(document, key, changes[key], origin)
    scenario = write_out(document.validate(Scenario).with_defaults(), document)
    resolved = resolve(scenario.algorithms[0], scenario.train, document, ("algorithms", "0"))
    resolved = replace(resolved, own_train_keys=given.resolved.own_train_keys)  # They are written out by now.
    has_own_fleet = any(key.partition(".")[0] in _FLEET_SECTIONS for key in changed_keys)
    return replace(
        given, scenario=_alone(scenario, resolved), document=document, resolved=resolved, has_own_fleet=has_own_fleet
    )


def _checked(changes: object) -> dict[str, Any]:
    if not isinstance(changes, Mapping):
        raise InputError(f"scenario_changes must return a dict of dotted keys, not {type(changes).__name__}.")
    plain = Document.of(changes).content
    for key in plain:
        path = plain_path(tuple(key.split(".")))
        is_setting = len(path) > 2 and path[1] == "0" and path[2] not in ("name", "label", "server")
        if path[0] in OF_THE_STUDY or (path[0] == "algorithms" and not is_setting):
            raise InputError(f"scenario_changes cannot set {key}. The algorithm's own settings are algorithms.0.KEY.")
    return plain
