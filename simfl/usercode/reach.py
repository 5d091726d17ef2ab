"""What a piece of code is made of, and whose it is."""

import sys
from collections.abc import Iterable
from functools import partial
from inspect import unwrap
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from pydantic import BaseModel

from simfl.errors import is_library

PLAIN_TYPES = frozenset({type(None), bool, int, float, str, bytes})
_EMPTY_CELL = CellType()


def is_users(value: type | FunctionType | ModuleType) -> bool:
    """Whether it comes from a user's file or notebook, and not from Python, simfl or an installed package."""
    if isinstance(value, FunctionType):
        file = value.__code__.co_filename
        return not is_library(file) if file != "<string>" else not _is_library_module(value.__module__)
    if isinstance(value, ModuleType):
        return not _is_library_module(value.__name__, value)
    # A class that is made by `exec` in a bare namespace claims to be built in.
    is_made_up = value.__module__ == "builtins" and any(isinstance(each, FunctionType) for each in vars(value).values())
    return is_made_up or not _is_library_module(value.__module__)


def names_in(code: CodeType) -> list[str]:
    """The globals and attributes that the code mentions, its inner functions' too."""
    inner = (name for each in code.co_consts if isinstance(each, CodeType) for name in names_in(each))
    return list(dict.fromkeys([*code.co_names, *inner]))


def names_reached(kind: type, methods: Iterable[str]) -> list[str]:
    """All that those methods of a class mention, themselves or through its other methods."""
    names = list(methods)
    for name in names:
        for member in (vars(base).get(name) for base in kind.__mro__ if is_users(base)):
            if isinstance(function := getattr(member, "fget", member), FunctionType):
                names += [each for each in names_in(unwrap(function).__code__) if each not in names]
    return names


def globals_of(function: FunctionType) -> dict[str, Any]:
    return {name: function.__globals__[name] for name in names_in(function.__code__) if name in function.__globals__}


def cells_of(function: FunctionType) -> dict[str, CellType]:
    """The variables of enclosing functions that it uses, and that have a value."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell for name, cell in cells if cell != _EMPTY_CELL}


def wrapped_by(value: object) -> list[Any]:
    """The functions that a method, a property or a partial calls, and what it passes them. Empty for all else."""
    if isinstance(value, MethodType | staticmethod | classmethod):
        return [value.__func__, getattr(value, "__self__", None)]
    if isinstance(value, property):
        return [value.fget, value.fset]
    return [value.func, value.args, value.keywords] if isinstance(value, partial) else []


def attribute_tables(value: object) -> list[dict[str, Any]]:
    """The dicts in which an object keeps its attributes. Pydantic has a second for private ones."""
    private = [value.__pydantic_private__ or {}] if isinstance(value, BaseModel) else []
    return [getattr(value, "__dict__", {}), *private]


def slots_of(value: object) -> list[str]:
    """The attributes that an object of the user's keeps outside a `__dict__`, and that have a value."""
    members = (item for kind in type(value).__mro__ if is_users(kind) for item in vars(kind).items())
    return [name for name, member in members if isinstance(member, MemberDescriptorType) and hasattr(value, name)]


def _is_library_module(name: str | None, module: ModuleType | None = None) -> bool:
    if name in (None, "__main__"):
        return False
    top = str(name).partition(".")[0]
    # An extension's classes may name a module that has no file, or does not exist; its package decides then.
    for each in (module or sys.modules.get(str(name)), sys.modules.get(top)):
        if isinstance(each, ModuleType) and (file := vars(each).get("__file__")):
            return is_library(file)
    return top in sys.stdlib_module_names or top.startswith("pybind11")
