"""The text of a changed scenario, for a file in any folder."""

import io
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import Comment, CommentedMap, CommentedSeq, Format
from ruamel.yaml.error import YAMLError
from ruamel.yaml.representer import RoundTripRepresenter, SafeRepresenter

from simfl.errors import InputError
from simfl.reading.yaml import format_yaml, parse_yaml, with_plain_spaces
from simfl.runner.expand import expand
from simfl.scenario.document import Document
from simfl.scenario.settings import HUB_PREFIX, find_key, plain_key
from simfl.usercode import split_reference

_FREE_TEXT = {"label", "baseline", "client", "text", "ignore", "categories", "network"}


def scenario_text(document: Document, folder: Path) -> str:
    """With the comments and the spelling of the document's own file, and with paths that start from `folder`."""
    if (folder := folder.resolve()) != document.folder:
        document = _moved(document, folder)
    return format_like(document.content, document.text)


def _moved(document: Document, folder: Path) -> Document:
    """Only validation knows which texts are paths, and it makes those absolute."""
    settings = _settings(document)
    located = set(_texts(settings))

    def move(value: Any, parent: str, key: str) -> Any:
        if isinstance(value, dict):
            return {name: move(item, key, plain_key(name)) for name, item in value.items()}
        if isinstance(value, list):
            return [move(item, parent, key) for item in value]
        if not isinstance(value, str) or key in _FREE_TEXT or (parent, key) == ("fleet", "name"):
            return value
        prefix, written, suffix = _split(value)
        if not written.startswith("~") and not Path(written).is_absolute():
            for spelling in (written, written.replace("\\", "/")):
                if f"{prefix}{(path := os.path.realpath(document.folder / spelling))}{suffix}" in located:
                    return f"{prefix}{_path_from(folder, Path(path))}{suffix}"
        return value

    moved = replace(document, content=move(document.content, "", ""), folder=folder)
    with suppress(InputError):
        if _settings(moved) == settings:
            return moved
    raise InputError(f"the scenario's paths could not be made to start from {folder}. Write it into {document.folder}.")


def _settings(document: Document) -> list[Any]:
    return [run.scenario.model_dump(mode="json") for run in expand(document)]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _split(value: str) -> tuple[str, str, str]:
    """The part that may be a path, with what comes before and after it."""
    if value.startswith(HUB_PREFIX):
        return HUB_PREFIX, value.removeprefix(HUB_PREFIX).strip(), ""
    if reference := split_reference(value):
        return "", str(reference[0]), f":{reference[1]}"
    return "", value.replace("\0", ""), ""


def _path_from(folder: Path, path: Path) -> str:
    """Relative if the two have a folder in common, with which they could be moved together."""
    if folder.parts[:2] != path.parts[:2]:
        return path.as_posix()
    relative = Path(os.path.relpath(path, folder)).as_posix()
    return relative if {".", "/"} & set(relative) else f"./{relative}"  # A bare word could be taken for a name.


def format_like(content: Any, text: str) -> str:
    """`content`, with the comments, order and spelling of `text` wherever the two agree."""
    yaml, written = YAML(pure=True), io.StringIO()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.Representer = _NullRepresenter
    with suppress(YAMLError, InputError):
        yaml.dump(_changed(yaml.load(with_plain_spaces(text)), content), written)
        reread = parse_yaml(written.getvalue(), "the new text").content
        if text and _says(reread, content):  # With aliases and merges, it may not.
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
