"""Reading and writing YAML 1.2, within limits."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from typing import Any

from ruamel.yaml import (
    YAML,
    AliasEvent,
    CollectionEndEvent,
    CollectionStartEvent,
    MappingNode,
    NodeEvent,
    ScalarEvent,
    SequenceNode,
)
from ruamel.yaml.comments import Comment, CommentedMap, CommentedSeq, Format
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.representer import RoundTripRepresenter, SafeRepresenter

from simfl import limits
from simfl.errors import InputError
from simfl.scenario.spelling import find_key

KeyPath = tuple[str, ...]
"""The keys that lead to a value, with list positions as text."""


def parse_yaml(text: str, origin: str) -> Any:
    text = _with_plain_spaces(text)
    try:
        _check_size(text, origin)
        return _yaml().load(text)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = str(error.problem).partition(" with value")[0]
        if "\\t" in problem:
            problem = "a tab. YAML cannot tell how deep that is, so indent with spaces"
        elif error.context and error.context_mark and error.context_mark.line != mark.line:
            problem += f" ({error.context} from line {error.context_mark.line + 1})"
        raise InputError(f"{origin}, line {mark.line + 1}: {problem}.") from None
    except InputError:
        raise
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        raise InputError(f"{origin} is not valid YAML: {error}") from None


def key_lines(text: str) -> Iterator[tuple[KeyPath, int]]:
    """The line of each key, in a text that has been parsed."""
    return _lines(_yaml().compose(_with_plain_spaces(text)), ())


def format_yaml(content: Any) -> str:
    yaml, text = _yaml(), io.StringIO()
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = 4096
    yaml.dump(content, text)
    return text.getvalue()


def format_like(content: Any, text: str) -> str:
    """`content`, with the comments, order and spelling of `text` wherever the two agree."""
    yaml, written = YAML(pure=True), io.StringIO()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.Representer = _NullRepresenter
    with suppress(YAMLError, InputError):
        yaml.dump(_changed(yaml.load(_with_plain_spaces(text)), content), written)
        if text and _says(parse_yaml(written.getvalue(), "the new text"), content):  # Aliases and merges may not.
            return written.getvalue()
    return format_yaml(content)


class _NullRepresenter(RoundTripRepresenter):
    """Writes null, where its parent would write nothing."""


_NullRepresenter.add_representer(type(None), SafeRepresenter.represent_none)


def _changed(old: Any, new: Any) -> Any:
    """`old`, which carries its comments, made to say what `new` says."""
    if _says(old, new):
        return old
    kept: Any
    changed: CommentedMap | CommentedSeq
    if isinstance(new, dict):
        kept = old if isinstance(old, CommentedMap) else CommentedMap()
        keys = {find_key(key, kept): key for key in new}
        changed = CommentedMap({own: _changed(kept.get(own), new[key]) for own, key in keys.items()})
    elif isinstance(new, list):
        kept = old if isinstance(old, CommentedSeq) and len(old) == len(new) else CommentedSeq([None] * len(new))
        changed = CommentedSeq(map(_changed, kept, new))
    else:
        return new
    if kept is old:
        for name in (Comment.attrib, Format.attrib):  # Not its anchor, whose aliases stand for the old value.
            if hasattr(old, name):
                setattr(changed, name, getattr(old, name))
    else:
        changed.fa.set_flow_style()
    return changed


def _says(old: Any, new: Any) -> bool:
    """Whether a value as YAML gives it is one of a document, whose keys are text and may be respelt."""
    if isinstance(old, dict) and isinstance(new, dict):
        pairs = [(find_key(key, old), item) for key, item in new.items()]
        return len(old) == len(new) and all(own in old and _says(old[own], item) for own, item in pairs)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_says, old, new))
    return bool(old == new) or (isinstance(old, date) and str(old) == new)


def _yaml() -> YAML:
    return YAML(typ="safe", pure=True)  # The C parser knows YAML 1.1 only, where 1e-3 is text.


def _with_plain_spaces(text: str) -> str:
    """Text from a web page has no-break spaces. A tab is a space too, except where it indents."""
    text = re.sub("[\u200b\ufeff]", "", re.sub("[\xa0\u202f]", " ", text))
    lines = (re.split(r"(?=\S)", line.rstrip(" \t"), maxsplit=1) for line in text.split("\n"))
    return "\n".join(indent + "".join(rest).replace("\t", " ") for indent, *rest in lines)


def _check_size(text: str, origin: str) -> None:
    """On the stream of events, before aliases can multiply anything."""
    count = 0
    sizes: dict[str, float] = {}
    opened: list[tuple[str | None, int]] = []
    for event in _yaml().parse(text):
        where = f"{origin}, line {event.start_mark.line + 1}"
        if isinstance(event, AliasEvent):
            if event.anchor in (anchor for anchor, _ in opened):
                raise InputError(f"{where}: the alias *{event.anchor} is inside its own anchor.")
            count += int(sizes.get(event.anchor, 1))
        elif isinstance(event, NodeEvent):
            count += 1
        if isinstance(event, ScalarEvent) and re.fullmatch(r"[1-9]\d{0,2}\.000", event.value):
            whole = event.value.partition(".")[0]
            raise InputError(f"{where}: {event.value} could mean two things. Write {whole} or {whole}000.")
        if isinstance(event, CollectionStartEvent):
            opened.append((event.anchor, count))
        elif isinstance(event, CollectionEndEvent):
            anchor, first = opened.pop()
            sizes |= {anchor: count - first + 1} if anchor else {}
        limits.check(f"{where}: too deeply nested. Its levels", len(opened), limits.YAML_DEPTH)
        limits.check(f"{where}: too many values, with the aliases written out", count, limits.YAML_VALUES)


def _lines(node: Any, keys: KeyPath) -> Iterator[tuple[KeyPath, int]]:
    if isinstance(node, MappingNode):
        children = [(str(key.value), key, value) for key, value in node.value]
    elif isinstance(node, SequenceNode):
        children = [(str(index), item, item) for index, item in enumerate(node.value)]
    else:
        return
    for key, start, child in children:
        yield (*keys, key), start.start_mark.line + 1
        yield from _lines(child, (*keys, key))
