"""A YAML document that remembers where each value came from, so that errors can point there."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from simfl import limits
from simfl.errors import InputError
from simfl.reading.text import read_text
from simfl.reading.yaml import KeyPath, parse_yaml
from simfl.scenario.settings import SettingError, plain_key

Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Document:
    content: dict[str, Any]
    origins: dict[KeyPath, str]
    """Where each key was written, such as `study.yaml, line 4`. The empty path names the whole."""
    folder: Path
    """What relative paths start from."""
    objects: Mapping[str, Any] = field(default_factory=dict)
    """What a program gave in place of names, by the names that now stand for them."""
    text: str = ""
    """The text of the document's file, if it has one, before any key was changed."""

    @classmethod
    def read(cls, path: Path) -> Self:
        text = read_text(path, limits.YAML_BYTES)
        content, lines = parse_yaml(text, str(path))
        if not isinstance(content, dict):
            raise InputError(f"{path}, line 1: expected lines of the form 'key: value'.")
        origins = {plain_path(keys): f"{path}, line {line}" for keys, line in lines.items()}
        return cls(content=_plain(content), origins={(): str(path)} | origins, folder=path.resolve().parent, text=text)

    @classmethod
    def of(cls, content: Mapping[str, Any]) -> Self:
        return cls(content=_plain(content), origins={(): "the scenario"}, folder=Path.cwd())

    def origin(self, keys: KeyPath) -> str:
        keys = plain_path(keys)
        while keys not in self.origins:
            keys = keys[:-1]
        return self.origins[keys]

    def error(self, keys: KeyPath, message: str) -> InputError:
        where = [self.origin(keys), ".".join(keys)]
        return InputError(": ".join([*filter(None, where), message]))

    @contextmanager
    def blame(self, *keys: str) -> Iterator[None]:
        """Report bad input met inside the block as a fault of the value at `keys`."""
        try:
            yield
        except ValidationError as error:
            raise InputError("\n".join(str(self._explain(keys, each)) for each in error.errors())) from None
        except SettingError as error:
            raise self.error((*keys, *error.key.split(".")), str(error)) from None
        except InputError as error:
            raise self.error(keys, str(error)) from error.__cause__

    def validate(self, model: type[Model]) -> Model:
        with self.blame():
            return model.model_validate(self.content, context={"folder": self.folder})

    def _explain(self, keys: KeyPath, fault: ErrorDetails) -> InputError:
        keys = (*keys, *map(str, fault["loc"]))
        cause = fault.get("ctx", {}).get("error")
        if isinstance(cause, SettingError):
            return self.error((*keys, *cause.key.split(".")), str(cause))
        if cause is not None:
            return self.error(keys, str(cause))
        if fault["type"] == "missing":
            return self.error(keys, "this key is required.")
        wanted = fault["msg"].removeprefix("Input ")
        if fault["type"] == "model_type":
            wanted = "should be a mapping, like {key: value}"
        return self.error(keys, f"{wanted}, not {repr(fault['input'])[:200]}.")


def plain_path(keys: KeyPath) -> KeyPath:
    return tuple(map(plain_key, keys))


def _plain(value: Any, depth: int = 0) -> Any:
    """A copy in plain types. Aliases are copied apart, so that setting one leaves the others."""
    limits.check("the scenario is too deeply nested. Its levels", depth, limits.YAML_DEPTH)
    if isinstance(value, Mapping):
        plain = {str(key): _plain(item, depth + 1) for key, item in value.items()}
        if len(plain) < len(value):
            raise InputError(f"duplicate key among {', '.join(map(repr, value))}.")
        return plain
    if isinstance(value, list | tuple | range):
        limits.check("a list of the scenario is too long", len(value), limits.YAML_VALUES)
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, date):  # YAML takes a label such as 2024-01-31 for one.
        return str(value)
    return value.tolist() if hasattr(value, "tolist") else value
