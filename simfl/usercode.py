"""Objects that a scenario names as `file.py:name`."""

import hashlib
import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from simfl.errors import InputError, describe, is_library, unknown_name
from simfl.files import code_files

_MODULE_PREFIX = "simfl_user_"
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


def forget_loaded_files() -> None:
    """So that a study in a notebook gets today's text of each file's neighbours, and not another project's."""
    for name in [name for name in sys.modules if name.startswith(_MODULE_PREFIX)]:
        if (folder := vars(sys.modules.pop(name)).get("__added_to_path__")) in sys.path:
            sys.path.remove(folder)


def _forget_neighbours(file: Path, source: bytes) -> None:
    files = code_files(file, lambda path: source if path == file else path.read_bytes())
    names = {path.relative_to(file.parent).parts[0].removesuffix(".py") for path in files[1:]}
    for name in [name for name in sys.modules if name.partition(".")[0] in names]:
        if (origin := getattr(sys.modules[name], "__file__", None)) and not is_library(origin):
            del sys.modules[name]
    importlib.invalidate_caches()


def _load_module(file: Path, source: bytes) -> ModuleType:
    # Named by content, so that a notebook never trains with a file's earlier text.
    module_name = f"{_MODULE_PREFIX}{hashlib.sha256(source).hexdigest()[:16]}"
    if module_name in sys.modules:
        return sys.modules[module_name]
    module = sys.modules[module_name] = ModuleType(module_name)
    module.__file__ = str(file)
    _forget_neighbours(file, source)
    if str(file.parent) not in sys.path:
        vars(module)["__added_to_path__"] = str(file.parent)
        sys.path.append(str(file.parent))  # It may import its neighbours, as a script would.
    try:
        exec(compile(source, file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[module_name]
        raise InputError(f"{file} failed to load: {describe(error)}") from error
    cloudpickle.register_pickle_by_value(module)  # Workers cannot import it by that name.
    return module
