"""Dotted keys, as `--set` and sweeps use them."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

from simfl.errors import InputError, unknown_name
from simfl.scenario.data import Data, Partition
from simfl.scenario.document import Document
from simfl.scenario.spelling import find_key, plain_key, with_keys
from simfl.scenario.timelines import Bandwidth
from simfl.scenario.yaml import KeyPath, parse_yaml
from simfl.usercode import short_name

# What a bare value stands for when a dotted key reaches into it; `name` unless listed.
_SHORTHANDS = {
    "link": "preset",
    "slowdown": "factor",
    "lr_decay": "factor",
    "speed": "trace",
    "availability": "trace",
}
# Keys that take the place of a bare value, since they could not stand beside it.
_RIVALS = {"rate", "trace", "markov", "uniform", "seconds_per_sample", "fedscale", "mean_on", "mean_off"}


def parse_assignment(assignment: str) -> tuple[str, Any]:
    key, equals, value = assignment.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set {assignment}: write KEY=VALUE, like train.lr=0.01.")
    return key.strip(), parse_yaml(value, f"--set {assignment}")


def override(document: Document, dotted_key: str, value: Any, origin: str) -> Document:
    """A copy of `document` with one value replaced. Errors in that value will name `origin`."""
    content = deepcopy(document.content)
    origins = dict(document.origins)
    node: Any = content
    keys: KeyPath = ()
    rest = dotted_key
    while True:
        try:
            key, rest = _next_key(node, keys, rest)
        except InputError as error:
            raise InputError(f"{origin}: {dotted_key}: {error}") from None
        keys = (*keys, plain_key(key))
        if not rest:
            break
        child = node[int(key)] if isinstance(node, list) else node.get(key)
        if child is None:
            node[key], origins[keys] = {}, origin
        elif not isinstance(child, dict | list):
            node[key] = {} if rest.partition(".")[0] in _RIVALS else {_key_of_bare(keys[-1], child): child}
        node = node[key]
    node[key] = deepcopy(value)
    origins = {path: where for path, where in origins.items() if path[: len(keys)] != keys}
    return replace(document, content=content, origins=origins | {keys: origin})


def _key_of_bare(key: str, value: Any) -> str:
    by_value = {
        "up": Bandwidth.key_of_bare,
        "down": Bandwidth.key_of_bare,
        "data": Data.key_of_bare,
        "partition": Partition.key_of_bare,
    }
    return by_value[key](value) if key in by_value else _SHORTHANDS.get(key, "name")


def _next_key(node: Any, keys: KeyPath, dotted_key: str) -> tuple[str | int, str]:
    if keys == ("sweep",):
        return dotted_key, ""
    first, _, rest = dotted_key.partition(".")
    if not isinstance(node, list):
        return find_key(first, node), rest
    labels = [_label(entry) for entry in node] if keys == ("algorithms",) else []
    pieces = dotted_key.split(".")
    for count in range(len(pieces), 0, -1):  # A label may hold dots itself.
        if (label := find_key(".".join(pieces[:count]), labels)) in labels:
            return labels.index(label), ".".join(pieces[count:])
    if first.isdecimal() and int(first) < len(node):
        return int(first), rest
    if labels:
        raise InputError(unknown_name("algorithm label", first, labels))
    raise InputError(f"{first!r} is not a position in {keys[-1]}, which runs from 0 to {len(node) - 1}.")


def _label(entry: Any) -> str:
    own = with_keys(entry, ["label", "name"]) if isinstance(entry, dict) else {"name": entry}
    return short_name(str(own.get("label") or own.get("name")))
