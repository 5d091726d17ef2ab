"""From what a user names to a scenario document, and changes to it by dotted key, as `--set` and sweeps make."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any, get_args

from simfl.errors import InputError, naming, unknown_name
from simfl.reading.yaml import KeyPath, parse_yaml
from simfl.scenario.data import Data
from simfl.scenario.document import Document
from simfl.scenario.fleet import Availability, Bandwidth, Device, Network, Slowdown, Speed
from simfl.scenario.partition import Partition
from simfl.scenario.schema import (
    JOB_LENGTHS,
    OWN_CHANGES,
    VARIANT,
    AlgorithmEntry,
    InjectedStaleness,
    Scenario,
    Server,
    Train,
)
from simfl.scenario.settings import Settings, find_key, plain_key, respelt, with_keys
from simfl.usercode import short_name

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
        document = _with_variant_alone(document, value) if plain_key(key) == VARIANT else pinned(document, key, value)
    return document


def pinned(document: Document, key: str, value: Any) -> Document:
    """With the value set, and no longer swept."""
    document = without_sweep_of(override(document, key, value, f"--set {key}"), key)
    if isinstance(sweep := document.content.get("sweep"), dict) and (
        covering := [swept for swept in sweep if plain_key(key).startswith(f"{plain_key(swept)}.")]
    ):
        raise InputError(f"--set {key}: the sweep over {covering[0]} would replace it. Edit the sweep.")
    return document


def without_sweep_of(document: Document, key: str) -> Document:
    """A baseline can no longer choose by that key either."""
    content = dict(document.content)
    for section in ("sweep", "baseline"):
        if isinstance(values := content.get(section), dict) and (found := find_key(key, values)) in values:
            content[section] = {each: value for each, value in values.items() if each != found}
            if not content[section]:
                del content[section]
    return replace(document, content=content)


def _with_variant_alone(document: Document, written: Any) -> Document:
    variants = given if isinstance(given := document.content.get("variants"), dict) else {}
    if (name := find_key(str(written), variants)) not in variants:
        raise InputError(f"--set {VARIANT}: {unknown_name('variant', written, variants)}")
    content = without_sweep_of(document, VARIANT).content | {"variants": {name: variants[name]}}
    if find_key(content.get("baseline"), variants) in list(variants):
        del content["baseline"]
    return replace(document, content=content)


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


_RIVALS: dict[type[Settings], set[str]] = {
    Availability: {"fedscale", "mean_on", "mean_off"},
    Bandwidth: {"rate", "trace", "markov", "percentiles"},
    Data: {"name", "path"},
    Device: {"seconds_per_sample", "fedscale"},
    InjectedStaleness: {"uniform"},
    Network: {"preset"},
    Partition: {"kind", "path"},
    Slowdown: {"uniform", "lognormal", "pareto"},
    Speed: {"markov"},
}
"""Keys that take the place of a bare value, since they could not stand beside it."""

_BY_DOTTED_KEY = {
    ("sweep",),
    ("baseline",),
    ("tune", "space"),
    ("partition", "exclusive"),  # A group's name may hold dots, as fleet.0 does.
    ("partition", "sizes", "groups"),
}
_BY_NAME = {("networks",), ("variants",)}
_SECTIONS_OF_ENTRY: dict[str, type[Settings]] = {"train": Train, "server": Server}


def parse_assignment(assignment: str) -> tuple[str, Any]:
    key, equals, value = assignment.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set {assignment}: write KEY=VALUE, like train.lr=0.01.")
    return key.strip(), parse_yaml(value, f"--set {assignment}").content


def override(document: Document, dotted_key: str, value: Any, origin: str) -> Document:
    """A copy of `document` with one value replaced. Errors in that value will name `origin`."""
    return override_with_path(document, dotted_key, value, origin)[0]


def key_path(document: Document, dotted_key: str, origin: str) -> KeyPath:
    """Where a dotted key leads, with positions in place of the names of groups and algorithms."""
    return override_with_path(document, dotted_key, None, origin)[1]


def override_with_path(document: Document, dotted_key: str, value: Any, origin: str) -> tuple[Document, KeyPath]:
    content = deepcopy(document.content)
    origins = dict(document.origins)
    node: Any = content
    keys: KeyPath = ()
    rest = dotted_key
    while True:
        with naming(f"{origin}: {dotted_key}"):
            key, rest = _next_key(node, keys, rest)
        keys = (*keys, plain_key(key))
        if not rest:
            break
        child = node[int(key)] if isinstance(node, list) else node.get(key)
        if child is None:
            node[key], origins[keys] = {}, origin
        elif not isinstance(child, dict | list):
            node[key] = _written_out(child, keys, plain_key(rest.partition(".")[0]), value)
        node = node[key]
    if keys[-1] in JOB_LENGTHS and keys[-2:-1] == ("train",) and respelt(value) is not None:
        for length in JOB_LENGTHS:  # One takes the place of the other.
            node.pop(find_key(length, node), None)
    node[key] = deepcopy(value)
    origins = {path: where for path, where in origins.items() if path[: len(keys)] != keys}
    return replace(document, content=content, origins=origins | {keys: origin}), keys


def _written_out(bare: Any, keys: KeyPath, new_key: str, new_value: Any) -> dict[Any, Any]:
    """The mapping that the bare value at `keys` stands for, ready to take a new key."""
    if new_key.isdecimal():  # A version, so the value becomes a schedule.
        return {"0": bare}
    kind = _schema_at(keys)
    if kind is None or not kind.shorthand or (respelt(bare) is None and kind is not AlgorithmEntry):
        return {}
    is_rival = new_key in _RIVALS.get(kind, ()) and (new_key, new_value) != ("kind", "file")
    return {} if is_rival else {kind.key_of_bare(bare): bare}


def _schema_at(keys: KeyPath) -> type[Settings] | None:
    """The class that validates the value at `keys`, unless that is a plain value."""
    kind: type[Settings] | None = Scenario
    for key in (keys[0], *keys[2:]) if keys[0] == "networks" else keys:  # A network's name is the user's.
        if kind is None or key.isdecimal():  # A list's items have the class that its field names.
            continue
        if kind is AlgorithmEntry:  # Its other keys are sections, those of `train`, or parts, which are written alike.
            kind = _SECTIONS_OF_ENTRY.get(key) or _schema_of(Train, key) or AlgorithmEntry
        else:
            kind = _schema_of(kind, key)
    return kind


def _schema_of(kind: type[Settings], key: str) -> type[Settings] | None:
    types = [field.annotation for name, field in kind.model_fields.items() if key == (field.alias or name)]
    for each in types:
        if arguments := get_args(each):
            types += arguments
        elif isinstance(each, type) and issubclass(each, Settings):
            return each
    return None


def _next_key(node: Any, keys: KeyPath, dotted_key: str) -> tuple[str | int, str]:
    if _holds_dotted_keys(keys) and isinstance(node, dict):
        return find_key(dotted_key, node), ""
    first, _, rest = dotted_key.partition(".")
    if keys in _BY_NAME and isinstance(node, dict) and (found := _leading_name(dotted_key, list(node))):
        return found
    if not isinstance(node, list):
        return find_key(first, node), rest
    naming = {"algorithms": _label, "fleet": _group_name}.get(".".join(keys))
    labels = [naming(entry) for entry in node] if naming else []
    if found := _leading_name(dotted_key, labels):
        return labels.index(found[0]), found[1]
    if first.isdecimal() and int(first) < len(node):
        return int(first), rest
    if any(labels):
        kind = "group" if keys == ("fleet",) else "algorithm label"
        raise InputError(unknown_name(kind, first, filter(None, labels)))
    raise InputError(f"{first!r} is not a position in {keys[-1]}, which runs from 0 to {len(node) - 1}.")


def _holds_dotted_keys(keys: KeyPath) -> bool:
    is_variant = len(keys) == 2 and keys[0] == "variants"
    return keys in _BY_DOTTED_KEY or is_variant or (keys[:1], keys[2:]) == (("algorithms",), (OWN_CHANGES,))


def _leading_name(dotted_key: str, names: list[str]) -> tuple[str, str] | None:
    """The name with which the key begins, and the rest. A name may hold dots itself."""
    pieces = dotted_key.split(".")
    for count in range(len(pieces), 0, -1):
        if (name := find_key(".".join(pieces[:count]), names)) and name in names:
            return name, ".".join(pieces[count:])
    return None


def _label(entry: Any) -> str:
    own = with_keys(entry, ["label", "name"]) if isinstance(entry, dict) else {"name": entry}
    return short_name(str(own.get("label") or own.get("name")))


def _group_name(group: Any) -> str:
    return str(with_keys(group, ["name"]).get("name") or "") if isinstance(group, dict) else ""
