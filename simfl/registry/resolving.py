"""From an item of `algorithms` to the parts that it names, with their settings and their hooks checked."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cache, reduce
from importlib.metadata import EntryPoint, entry_points
from inspect import isabstract, iscoroutinefunction, isgeneratorfunction, unwrap
from types import FunctionType
from typing import Any, TypeVar

from pydantic import PydanticUserError

from simfl.algorithms import Rounds
from simfl.algorithms.cutoff import Cutoff
from simfl.charts import check_charts
from simfl.engine.events import JOB_COLUMNS, RESERVED_COLUMNS
from simfl.errors import InputError, describe, unknown_name
from simfl.models.seeding import seeded_globals
from simfl.parts.base import Algorithm, Codec, Freezer, Objective, Part, Preset, Routine, Selector, ServerRule
from simfl.reading.yaml import KeyPath
from simfl.registry import ADDED_PARTS, ALGORITHMS
from simfl.scenario.document import Document
from simfl.scenario.schema import JOB_LENGTHS, AlgorithmEntry, Server, Train, overlaid
from simfl.scenario.settings import Settings, plain_name, respelt, unknown_key, with_keys
from simfl.usercode import split_reference
from simfl.usercode.reach import globals_of, is_users, names_in
from simfl.usercode.source import Source

_ENTRY_POINTS = "simfl.algorithms"


@cache
def installed() -> dict[str, EntryPoint]:
    """Made anew, since importlib_metadata, once imported, supplies a class of its own that `fingerprint` would miss."""
    found = entry_points(group=_ENTRY_POINTS)
    return {plain_name(entry.name): EntryPoint(entry.name, entry.value, entry.group) for entry in found}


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
"""No part may have such a setting. `server` and the other `ADDED_PARTS` came later, so a part's own setting wins."""


@dataclass(frozen=True)
class Resolved:
    algorithm: Algorithm
    train: Train
    """The scenario's `train`, with the entry's own values in place."""
    own_train_keys: set[str]
    own_server: Any
    """The entry's `server`, as it is written, unless a part has such a setting."""
    preset: Preset
    entry: AlgorithmEntry
    """The entry with every default written out, and without its `train` and `server` values."""
    code: list[Any]
    """All of it that is not shipped, for the run's key."""
    warnings: list[str]


def resolve(entry: AlgorithmEntry, train: Train, document: Document, keys: KeyPath) -> Resolved:
    """A key of the entry goes to the first part that has such a setting, or else to `train`."""
    with document.blame(*keys, "name"):
        preset = _find_preset(entry.name, document)
    with document.blame(*keys):
        given = with_keys(entry.model_extra or {}, _valid_keys(preset))
    if given.get("selection") is not None and not any("selection" in part.valid_keys() for part in preset.parts):
        preset = replace(preset, selector=Selector)
    warnings = [_shadowing(key, preset) for key in given if sum(key in part.valid_keys() for part in preset.parts) > 1]

    def take(kind: type[S], base: Mapping[str, Any] = {}) -> S:
        with document.blame(*keys):
            _check_settings(kind)
            own = {key: given.pop(key) for key in kind.valid_keys() if key in given}
            return kind.model_validate(overlaid(base, own), context={"folder": document.folder})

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
    cutoff = take(Cutoff)
    for key, value in cutoff.model_dump(mode="json", exclude_none=True).items():
        if not isinstance(parts["rule"], Rounds):
            message = f"this closes a round, and {entry.name} has none. To cut stragglers off, see server.on_stale."
            raise document.error((*keys, key), message)
        settings[key], parts["cutoff"] = value, cutoff
    with document.blame(*keys, "train"):
        nested = Train.model_validate(given.pop("train", {})).model_dump(exclude_unset=True)
    own_server = given.pop("server", None)
    beside = _decided_by(given)
    for key in nested:
        if key in beside:
            warnings.append(f"{entry.label}'s train.{key} has no effect, since the key beside 'train' wins.")
    own_train_keys = beside | _decided_by(nested)
    train = take(Train, reduce(overlaid, [preset.train, train.model_dump(exclude_unset=True), nested], {}))
    for key, value in given.items():
        unknown = unknown_key(f"{entry.name} setting", key, value, set(_valid_keys(preset)))
        raise document.error((*keys, key), _where_it_goes(key, parts) or unknown)
    written_out = AlgorithmEntry(name=entry.name, label=entry.label, **settings)
    algorithm = Algorithm(
        rule=parts["rule"],
        routine=parts["routine"],
        objectives=objectives,
        freezer=parts["freezing"],
        selector=parts["selection"],
        upload=parts.get("upload"),
        download=parts.get("download"),
        cutoff=parts.get("cutoff"),
    )
    with document.blame(*keys):
        check_parts(algorithm)
    code = [*(part for part in algorithm.parts if is_users(type(part))), *map(installed().get, names)]
    return Resolved(algorithm, train, own_train_keys, own_server, preset, written_out, code, warnings)


def _decided_by(keys: Collection[str]) -> set[str]:
    """These keys of `train`, and both lengths of a job if either is among them."""
    return {*keys, *(JOB_LENGTHS if any(key in JOB_LENGTHS for key in keys) else ())}


def _valid_keys(preset: Preset) -> list[str]:
    kinds: list[type[Settings]] = [*preset.parts, Cutoff, Train]
    return [*(key for kind in kinds for key in kind.valid_keys()), *ADDED_PARTS, "train", "server", "label"]


def _where_it_goes(key: str, parts: Mapping[str, Part]) -> str | None:
    """Advice on a key that belongs one level further in."""
    if owner := next((name for name, part in parts.items() if key in part.valid_keys()), None):
        return f"this is a setting of the {owner}. Write {owner}: {{name: ..., {key}: ...}}."
    return f"this is a setting of the server. Write server: {{{key}: ...}}." if key in Server.valid_keys() else None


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
    for key, (shipped, _) in ADDED_PARTS.items():
        if name in shipped and not (name in ALGORITHMS or name in document.objects or name in installed()):
            raise InputError(f"{name} is no server rule. Give it to one, like {{name: fedavg, {key}: {name}}}.")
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
    if key == "download" and issubclass(kind, Codec) and not kind.suits_downloads:
        raise InputError(f"{choice.name} encodes a change, and a download is a whole model. Use it for 'upload'.")
    _check_settings(kind)
    return choice.name, kind.model_validate(choice.model_extra, context=context)


_KINDS = (ServerRule, Routine, Objective, Freezer, Selector, Codec)
_FLAGS = ("columns", "personal")
_NEAR_MISS = 0.8
_REPLACED = {"is_synchronous": "Rounds", "holds_arrivals": "Quorum", "trigger_period_s": "Triggered"}
"""Switches that the engine of simfl 0.1 read but did not document, each with the class that does its work."""


def check_parts(algorithm: Algorithm) -> None:
    """Refuse the slips that would go unnoticed, such as a hook that would never be called."""
    # Any method that some part calls is a helper, whatever its name.
    functions = [function for part in algorithm.parts for _, function in _own_methods(part)]
    functions += [each for method in functions for each in globals_of(method).values() if type(each) is FunctionType]
    called = {name for function in functions for name in names_in(function.__code__) if name != function.__name__}
    for part in algorithm.parts:
        _check_declarations(part, called)
        check_charts(part, [*JOB_COLUMNS, *algorithm.columns])
        hooks = [hook for kind in _KINDS if isinstance(part, kind) for hook in _hooks(kind)] or _hooks(Part)
        methods, validators = dict(_own_methods(part)), type(part).__pydantic_decorators__
        exempt = {*called, *validators.model_validators, *validators.field_validators}
        for name, method in methods.items():
            title = f"{type(part).__name__}.{name}"
            if name not in hooks and name not in exempt and (advice := _advice(name, hooks, methods)):
                raise InputError(f"{title} would never be called. {advice}")
            if name in hooks and (iscoroutinefunction(method) or (name != "run" and isgeneratorfunction(method))):
                raise InputError(f"{title} would never run. Only a routine's `run` may yield, and none may be async.")


def _check_declarations(part: Part, read: set[str]) -> None:
    title = type(part).__name__
    if isinstance(part.columns, str) or set(RESERVED_COLUMNS).intersection(part.columns):
        raise InputError(f"{title}.columns must be a tuple of names that updates.csv does not have yet.")
    for name in sorted(type(part).model_fields.keys() - read - {*_FLAGS}):
        if nearest := get_close_matches(name, [flag for flag in _FLAGS if hasattr(part, flag)], 1, 0.9):
            raise InputError(f"{title}.{name} is never read. Did you mean {nearest[0]!r}?")
    for name, base in _REPLACED.items():
        if getattr(part, name, None) and name not in read:
            raise InputError(f"{title}.{name} is never read. Derive the rule from simfl.algorithms.{base} instead.")


def _advice(name: str, hooks: list[str], defined: Collection[str]) -> str | None:
    """None for a name that nobody would take for a hook."""
    if owner := next((kind for kind in _KINDS if name in _hooks(kind)), None):
        return f"It is a hook of {owner.__name__}, so move it to one."
    if nearest := get_close_matches(name.lower(), [hook for hook in hooks if hook not in defined], 1, _NEAR_MISS):
        return f"Did you mean {nearest[0]!r}? If it is a helper, begin its name with _."
    if name.startswith(("on_", "before_", "after_")):
        return f"The hooks here are: {', '.join(hooks)}."
    return None


def _hooks(kind: type[Part]) -> list[str]:
    members = vars(Part) | vars(kind)
    return [
        name for name, each in members.items() if type(each) is FunctionType and not name.startswith(("_", "model_p"))
    ]


def _own_methods(part: Part) -> Iterator[tuple[str, FunctionType]]:
    """Those that simfl's base classes do not define. Private ones and properties come without a name."""
    inherited = {base for kind in _KINDS for base in kind.__mro__}
    for kind in (kind for kind in type(part).__mro__ if kind not in inherited):
        for name, member in vars(kind).items():
            name, member = ("", member.fget) if isinstance(member, property) else (name, member)
            member = member.__func__ if isinstance(member, staticmethod | classmethod) else member
            if isinstance(member, FunctionType) and isinstance(function := unwrap(member), FunctionType):
                yield "" if name.startswith("_") else name, function
