"""Dotted keys, as `--set` and sweeps use them."""

from copy import deepcopy
from typing import Any

from simfl.errors import InputError, unknown_name
from simfl.scenario.document import Document, KeyPath, parse_yaml
from simfl.scenario.timelines import Bandwidth

# What a bare value stands for when a dotted key reaches into it; `name` unless listed.
_SHORTHANDS = {
    "link": "preset",
    "partition": "kind",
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
        keys = (*keys, str(key))
        if not rest:
            break
        child = node[int(key)] if isinstance(node, list) else node.get(key)
        if child is None:
            node[key], origins[keys] = {}, origin
        elif not isinstance(child, dict | list):
            node[key] = {} if rest.partition(".")[0] in _RIVALS else {_key_of_bare(str(key), child): child}
        node = node[key]
    node[key] = deepcopy(value)
    origins = {path: where for path, where in origins.items() if path[: len(keys)] != keys}
    return Document(content, origins | {keys: origin}, document.folder)


def _key_of_bare(key: str, value: Any) -> str:
    return Bandwidth.key_of_bare(value) if key in ("up", "down") else _SHORTHANDS.get(key, "name")


def _next_key(node: Any, keys: KeyPath, dotted_key: str) -> tuple[str | int, str]:
    if keys == ("sweep",):
        return dotted_key, ""
    first, _, rest = dotted_key.partition(".")
    if not isinstance(node, list):
        return first, rest
    labels = [_label(entry) for entry in node] if keys == ("algorithms",) else []
    for label in sorted(labels, key=len, reverse=True):  # A label may hold dots itself.
        if f"{dotted_key}.".startswith(f"{label}."):
            return labels.index(label), dotted_key[len(label) + 1 :]
    if first.isdecimal() and int(first) < len(node):
        return int(first), rest
    if labels:
        raise InputError(unknown_name("algorithm label", first, labels))
    raise InputError(f"{first!r} is not a position in {keys[-1]}, which runs from 0 to {len(node) - 1}.")


def _label(entry: Any) -> str:
    written = (entry.get("label") or entry.get("name")) if isinstance(entry, dict) else entry
    return str(written).rpartition(".py:")[2]
