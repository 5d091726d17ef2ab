"""From an item of `algorithms` to the parts that it names, with their settings checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from inspect import isabstract
from typing import Any, TypeVar

from pydantic import PydanticUserError

from simfl.errors import InputError, describe, unknown_name
from simfl.models.seeding import seeded_globals
from simfl.parts.base import Algorithm, Objective, Part, Preset, ServerRule
from simfl.reading.yaml import KeyPath
from simfl.registry import ADDED_PARTS, ALGORITHMS
from simfl.registry.hooks import check_parts
from simfl.scenario.document import Document
from simfl.scenario.schema import AlgorithmEntry, Train
from simfl.scenario.settings import Settings, plain_name, respelt, unknown_key, with_keys
from simfl.usercode import split_reference
from simfl.usercode.reach import is_users
from simfl.usercode.source import Source

_ENTRY_POINTS = "simfl.algorithms"


@cache
def installed() -> dict[str, EntryPoint]:
    return {plain_name(entry.name): entry for entry in entry_points(group=_ENTRY_POINTS)}


def _find(kind: str, name: str, shipped: Mapping[str, Any], objects: Mapping[str, Any]) -> Any:
    if reference := split_reference(name):
        with seeded_globals(0):  # The file may draw as it loads.
            return Source.read(reference[0]).get(reference[1])
    if name in shipped or name in objects:
        return shipped[name] if name in shipped else objects[name]
    if name not in installed():
        raise InputError(unknown_name(kind, name, [*shipped, *installed()]) + " Your own is named file.py:Name.")
    try:
        return installed()[name].load()
    except Exception as error:
        raise InputError(f"the package that provides {name} fails to load: {describe(error)}") from error


S = TypeVar("S", bound=Settings)

_OWN_KEYS = {"name", "label", "train", "routine", "objective", "freezing"}
"""No part may have such a setting. The other keys of `ADDED_PARTS` came later, so a part's own setting wins."""


@dataclass(frozen=True)
class Resolved:
    algorithm: Algorithm
    train: Train
    """The scenario's `train`, with the entry's own values in place."""
    own_train_keys: set[str]
    entry: AlgorithmEntry
    """The entry with every default written out, and without its `train` values."""
    code: list[Any]
    """All of it that is not shipped, for the run's key."""
    warnings: list[str]


def resolve(entry: AlgorithmEntry, train: Train, document: Document, keys: KeyPath) -> Resolved:
    """A key of the entry goes to the first part that has such a setting, or else to `train`."""
    with document.blame(*keys, "name"):
        preset = _find_preset(entry.name, document)
    kinds: list[type[Settings]] = [*preset.parts, Train]
    valid = [*(key for part in kinds for key in part.valid_keys()), *ADDED_PARTS, "train", "label"]
    with document.blame(*keys):
        given = with_keys(entry.model_extra or {}, valid)
    shadowed = [_shadowing(key, preset) for key in given if sum(key in part.valid_keys() for part in preset.parts) > 1]

    def take(kind: type[S], base: Mapping[str, Any] = {}) -> S:
        with document.blame(*keys):
            _check_settings(kind)
            own = {key: given.pop(key) for key in kind.valid_keys() if key in given}
            return kind.model_validate({**base, **own}, context={"folder": document.folder})

    parts: dict[str, Any] = dict(zip(["rule", *ADDED_PARTS], map(take, preset.parts), strict=False))
    settings: dict[str, Any] = {}
    for part in parts.values():  # A key that two parts have is the first one's, here as above.
        settings |= {key: value for key, value in part.model_dump(mode="json").items() if key not in settings}
    names = [] if entry.name in ALGORITHMS else [entry.name]
    objectives: tuple[Objective, ...] = (parts["objective"],)
    for key, (shipped, base) in ADDED_PARTS.items():
        written, has_own = given.pop(key, None), key in parts and type(parts[key]) is not base
        if written is None or (respelt(written) is None and not has_own):
            continue
        with document.blame(*keys, key):
            if has_own and (base is not Objective or respelt(written) is None):
                raise InputError(
                    f"{entry.name} has its {base.__name__.lower()} already. Start from fedavg or fedasync."
                )
            name, added = _choose(written, key, document)
            if isinstance(added, Objective):
                objectives = _combined(parts[key], added)
        parts[key] = added
        settings[key] = {"name": name} | added.model_dump(mode="json")
        names += [] if name in shipped else [name]
    with document.blame(*keys, "train"):
        nested = Train.model_validate(given.pop("train", {})).model_dump(exclude_unset=True)
    own_train_keys = {*nested, *given}
    train = take(Train, {**preset.train, **train.model_dump(exclude_unset=True), **nested})
    for key, value in given.items():
        raise document.error((*keys, key), unknown_key(f"{entry.name} setting", key, value, set(valid)))
    written_out = AlgorithmEntry(name=entry.name, label=entry.label, **settings)
    algorithm = Algorithm(
        rule=parts["rule"],
        routine=parts["routine"],
        objectives=objectives,
        freezer=parts["freezing"],
        selector=parts["selection"],
        upload=parts.get("upload"),
        download=parts.get("download"),
    )
    with document.blame(*keys):
        check_parts(algorithm)
    code = [*(part for part in algorithm.parts if is_users(type(part))), *map(installed().get, names)]
    return Resolved(algorithm, train, own_train_keys, written_out, code, shadowed)


def _combined(own: Objective, added: Objective) -> tuple[Objective, ...]:
    """An algorithm's own objective together with the one that the scenario adds. At most one may define the loss."""
    if type(own) is Objective:
        return (added,)
    if type(added) not in (Objective, type(own)):
        for first, second in [(added, own), (own, added)]:
            if type(second).loss is Objective.loss:
                return first, second
    raise InputError("this algorithm's own loss is part of what it is. Change its settings, or start from fedavg.")


def _shadowing(key: str, preset: Preset) -> str:
    first, other, *_ = (part.__name__ for part in preset.parts if key in part.valid_keys())
    return f"{first} and {other} both have the setting {key}. {first} gets the value, and {other} keeps its default."


def _check_settings(kind: type[Settings]) -> None:
    if taken := _OWN_KEYS.intersection(kind.valid_keys()):
        raise InputError(f"{kind.__name__} has a setting called {min(taken)}, which is a key of its own. Rename it.")
    try:
        kind.model_rebuild()
    except PydanticUserError:
        raise InputError(f"{kind.__name__}'s settings must be numbers, text or lists. Name any state _state.") from None


def _find_preset(name: str, document: Document) -> Preset:
    found = _find("algorithm", name, ALGORITHMS, document.objects)
    if isinstance(found, type) and issubclass(found, ServerRule):
        found = Preset(found)
    for key, (_, base) in ADDED_PARTS.items():
        if isinstance(found, type) and issubclass(found, base):
            raise InputError(f"this is no server rule. Give it to one, like {{name: fedavg, {key}: ...}}.")
    if not isinstance(found, Preset):
        raise InputError(f"{name} is neither a subclass of ServerRule nor a Preset.")
    if isabstract(found.rule):
        raise InputError(f"{found.rule.__name__} needs a method aggregate(self, server, updates).")
    return found


def _choose(written: Any, key: str, document: Document) -> tuple[str, Part]:
    """The part that a key such as `objective` names, and that name."""
    context, (shipped, base) = {"folder": document.folder}, ADDED_PARTS[key]
    choice = AlgorithmEntry.model_validate(written, context=context)
    kind = _find(key, choice.name, shipped, document.objects)
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise InputError(f"{choice.name} is not a subclass of {base.__name__}.")
    if isabstract(kind):
        raise InputError(f"{kind.__name__} needs a method {min(kind.__abstractmethods__)}.")
    _check_settings(kind)
    return choice.name, kind.model_validate(choice.model_extra, context=context)
