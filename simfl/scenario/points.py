"""The points of a study: each variant and each combination of swept values, with the algorithms that they concern."""

import itertools
import math
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from simfl import limits
from simfl.reading.yaml import KeyPath
from simfl.scenario.document import Document
from simfl.scenario.opening import key_path, override_with_path
from simfl.scenario.schema import OF_THE_STUDY, OWN_CHANGES, VARIANT
from simfl.scenario.settings import find_key, has_repeats, plain_key, with_keys


class Change(NamedTuple):
    key: str
    """Dotted, as it is written."""
    value: Any
    path: KeyPath
    """Where the key leads, with positions in place of names."""
    source: KeyPath
    """Where it is written."""

    def replaces(self, other: "Change") -> bool:
        return other.path[: len(self.path)] == self.path


@dataclass(frozen=True)
class Point:
    document: Document
    """With all the changes made."""
    values: dict[str, Any]
    """The name of the variant, and the value of each swept key."""
    changes: list[Change]
    """In the order in which they were made."""
    algorithms: list[int]
    """Their positions in `algorithms`."""

    def changed(self, settings: Mapping[str, Any], source: KeyPath, origin: Document) -> "Point":
        """`source` leads to these settings in `origin`."""
        document, changes = self.document, list(self.changes)
        for key in sorted(settings, key=len):  # A whole section first, and then the keys inside it.
            where = f"{origin.origin((*source, key))} ({source[0]})"
            document, path = override_with_path(document, key, settings[key], where)
            changes.append(Change(key, settings[key], path, (*source, key)))
        return replace(self, document=document, changes=changes)


def points(document: Document) -> Iterator[Point]:
    """A swept key of one algorithm multiplies that algorithm alone."""
    sweep, variants = _sweep(document), _variants(document)
    shared = {key: values for key, values in sweep.items() if not plain_key(key).startswith("algorithms.")}
    seeds, run_count = _length(document.content.get("seeds")), 0
    for variant in variants:
        positions = range(_length(variant.document.content.get("algorithms")))
        own: list[dict[str, list[Any]]] = [{} for _ in positions]
        for key in (key for key in sweep if key not in shared):
            position = key_path(variant.document, key, f"{document.origin(('sweep', key))} (sweep)")[1]
            own[int(position) if position.isdecimal() else 0][key] = sweep[key]
        run_count += seeds * _size(shared) * sum(map(_size, own))
        with document.blame("sweep" if sweep else "seeds"):
            limits.check("too many runs", run_count, limits.RUNS)
        for values in _combinations(shared):
            alike = [at for at in positions if not own[at] and not _has_own_changes(variant.document, at)]
            apart = [([at], each) for at in positions if at not in alike for each in _combinations(own[at])]
            for algorithms, own_values in ([(alike, {})] if alike else []) + apart:
                swept = {key: (values | own_values)[key] for key in sweep if key in values | own_values}
                point = replace(variant, values=variant.values | swept, algorithms=algorithms)
                point = point.changed(swept, ("sweep",), document)
                _check_variant_survives(point, document)
                yield _with_own_changes(point, document)


def check_can_vary(document: Document, source: KeyPath, verb: str) -> None:
    """Refuse a dotted key, the last of `source`, that must be the same for all runs of a study."""
    section = plain_key(key := source[-1]).partition(".")[0]
    if section in OF_THE_STUDY or (plain_key(key) == "algorithms" and source[0] != "variants"):
        raise document.error(source, f"{key} cannot be {verb}. List the values under that key itself.")
    if section == "target":
        raise document.error(source, "a target needs no sweep: use `simfl report --target` afterwards.")


def _sweep(document: Document) -> dict[str, list[Any]]:
    sweep = document.content.get("sweep")
    sweep = sweep if isinstance(sweep, dict) else {}  # The schema refuses anything else.
    with document.blame("sweep"):
        plain_keys = with_keys(sweep, map(plain_key, sweep))
    for key, values in sweep.items():
        section, _, setting = plain_key(key).rpartition(".")
        if section.rpartition(".")[2] == "train" and setting == "steps" and f"{section}.epochs" in plain_keys:
            raise document.error(("sweep", key), "a job's length is in epochs or in steps. Sweep only one of them.")
        check_can_vary(document, ("sweep", key), "swept")
        if not isinstance(values, list) or not values:
            raise document.error(("sweep", key), "give a list of values, like [2, 4, 8].")
        if has_repeats(values):
            raise document.error(("sweep", key), "a value is listed twice.")
    return sweep


def _variants(document: Document) -> list[Point]:
    plain = Point(document, values={}, changes=[], algorithms=[])
    variants = document.content.get("variants")
    if not variants or not isinstance(variants, dict):
        return [plain]
    with document.blame("variants"):
        with_keys(variants, map(plain_key, variants))
    found = []
    for name, settings in variants.items():
        if not name.strip():
            raise document.error(("variants",), "a variant needs a name.")
        settings = _dotted_keys(settings, document, ("variants", name), "changed by a variant")
        found.append(replace(plain, values={VARIANT: name}).changed(settings, ("variants", name), document))
    return found


def _dotted_keys(settings: Any, document: Document, source: KeyPath, verb: str) -> dict[str, Any]:
    if not isinstance(settings := settings or {}, dict):
        raise document.error(source, "give the keys that change, like {fleet.0.device: raspberry-pi-5}, or {}.")
    with document.blame(*source):
        with_keys(settings, map(plain_key, settings))
    for key in settings:
        check_can_vary(document, (*source, key), verb)
    return settings


def _has_own_changes(document: Document, position: int) -> bool:
    entries = document.content.get("algorithms")
    entry = entries[position] if isinstance(entries, list) and entries else None
    return isinstance(entry, dict) and find_key(OWN_CHANGES, entry) in entry


def _with_own_changes(point: Point, origin: Document) -> Point:
    if len(point.algorithms) > 1 or not _has_own_changes(point.document, position := point.algorithms[0]):
        return point
    content, source = deepcopy(point.document.content), ("algorithms", str(position), OWN_CHANGES)
    entry = content["algorithms"][position]
    settings = _dotted_keys(entry.pop(find_key(OWN_CHANGES, entry)), origin, source, "set for one algorithm")
    for key in (key for key in settings if plain_key(key).startswith("algorithms.")):
        raise origin.error((*source, key), "write an algorithm's own settings beside its name.")
    return replace(point, document=replace(point.document, content=content)).changed(settings, source, origin)


def _check_variant_survives(point: Point, document: Document) -> None:
    for earlier, later in itertools.combinations(point.changes, 2):
        if later.replaces(earlier):
            raise document.error(earlier.source, f"{'.'.join(later.source)} would replace this. Keep one of them.")


def _combinations(sweep: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(sweep, values, strict=True)) for values in itertools.product(*sweep.values()))


def _size(sweep: Mapping[str, list[Any]]) -> int:
    return math.prod(map(len, sweep.values()))


def _length(listed: Any) -> int:
    """What is no list counts as one, so that the schema gets to refuse it."""
    return len(listed) if isinstance(listed, list) and listed else 1
