"""Parts that are not shipped: from a file, from a program, or from a package's entry point."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from simfl.errors import InputError, describe, unknown_name
from simfl.models.seeding import seeded_globals
from simfl.scenario.spelling import plain_name
from simfl.usercode import split_reference
from simfl.usercode.source import Source

GROUP = "simfl.algorithms"


@cache
def installed() -> dict[str, EntryPoint]:
    return {plain_name(entry.name): entry for entry in entry_points(group=GROUP)}


def entry_point(name: str) -> EntryPoint | None:
    return installed().get(name)


def find(kind: str, name: str, shipped: Mapping[str, Any], objects: Mapping[str, Any]) -> Any:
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
