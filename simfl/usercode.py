"""Objects that a scenario names as `file.py:name`."""

import hashlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from simfl.errors import InputError, describe, unknown_name

OBJECT_PREFIX = "python:"
"""Of the names that stand for objects which a program gave, such as `python:Net@1f3a`."""


def short_name(name: str) -> str:
    """Without the file, or the checksum of an object."""
    if name.startswith(OBJECT_PREFIX):
        return name.removeprefix(OBJECT_PREFIX).partition("@")[0]
    return name.rpartition(".py:")[2]


def split_reference(reference: str) -> tuple[Path, str] | None:
    """The file and the name in `file.py:name`, or None for any other kind of name."""
    file, _, name = reference.rpartition(":")
    return (Path(file), name) if file.endswith(".py") else None


def load_object(file: Path, name: str, source: bytes | None = None) -> Any:
    """`source` is the file's text as of an earlier moment."""
    if source is None and not file.is_file():
        raise InputError(f"there is no file {file}.")
    module = _load_module(file, file.read_bytes() if source is None else source)
    if not hasattr(module, name):
        public = (name for name in vars(module) if not name.startswith("_"))
        raise InputError(f"{file}: {unknown_name('name', name, public)}")
    return getattr(module, name)


def _load_module(file: Path, source: bytes) -> ModuleType:
    # Named by content, so that a notebook never trains with a file's earlier text.
    module_name = f"simfl_user_{hashlib.sha256(source).hexdigest()[:16]}"
    if module_name in sys.modules:
        return sys.modules[module_name]
    module = sys.modules[module_name] = ModuleType(module_name)
    module.__file__ = str(file)
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))  # It may import its neighbours, as a script would.
    try:
        exec(compile(source, file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[module_name]
        raise InputError(f"{file} failed to load: {describe(error)}") from error
    cloudpickle.register_pickle_by_value(module)  # Workers cannot import it by that name.
    return module
