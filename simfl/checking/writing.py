"""The text of a changed scenario, for a file in any folder."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from simfl.errors import InputError
from simfl.runner.expand import expand
from simfl.scenario.document import Document
from simfl.scenario.settings import HUB_PREFIX
from simfl.scenario.spelling import plain_key
from simfl.scenario.yaml import format_like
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
    try:
        if _settings(moved) == settings:
            return moved
    except InputError:
        pass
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
