"""A YAML document that remembers where each value came from, so that errors can point there."""

import io
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, MappingNode, SequenceNode
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from simfl.errors import InputError
from simfl.files import read_text
from simfl.scenario.settings import SettingError

KeyPath = tuple[str, ...]
"""The keys that lead to a value, with list positions as text."""
Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Document:
    content: dict[str, Any]
    origins: dict[KeyPath, str]
    """Where each key was written, such as `study.yaml, line 4`. The empty path names the whole."""
    folder: Path
    """What relative paths start from."""

    @classmethod
    def read(cls, path: Path) -> Self:
        text = read_text(path)
        content = parse_yaml(text, str(path))
        if not isinstance(content, dict):
            raise InputError(f"{path}, line 1: expected lines of the form 'key: value'.")
        origins = {keys: f"{path}, line {line}" for keys, line in _lines(_yaml().compose(text), ())}
        return cls(_plain(content), {(): str(path)} | origins, path.resolve().parent)

    @classmethod
    def of(cls, content: Mapping[str, Any]) -> Self:
        return cls(_plain(content), {(): "the scenario"}, Path.cwd())

    def origin(self, keys: KeyPath) -> str:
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
            raise self.error((*keys, error.key), str(error)) from None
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
        is_quoted = fault["type"] in ("float_type", "int_type") and re.fullmatch(r"[-+.\deE]+", str(fault["input"]))
        hint = " Remove the quotes." if is_quoted and isinstance(fault["input"], str) else ""
        return self.error(keys, f"{wanted}, not {fault['input']!r}.{hint}")


def parse_yaml(text: str, origin: str) -> Any:
    try:
        return _yaml().load(text)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = str(error.problem).partition(" with value")[0]
        if error.context and error.context_mark and error.context_mark.line != mark.line:
            problem += f" ({error.context} from line {error.context_mark.line + 1})"
        raise InputError(f"{origin}, line {mark.line + 1}: {problem}.") from None
    except (YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{origin} is not valid YAML: {error}") from None


def format_yaml(content: Any) -> str:
    yaml, text = _yaml(), io.StringIO()
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = 4096
    yaml.dump(content, text)
    return text.getvalue()


def _yaml() -> YAML:
    return YAML(typ="safe", pure=True)  # The C parser knows YAML 1.1 only, where 1e-3 is text.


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


def _plain(value: Any) -> Any:
    """A copy in plain types. Aliases are copied apart, so that setting one leaves the others."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value
