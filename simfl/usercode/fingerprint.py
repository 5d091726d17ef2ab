"""A checksum of code that holds from one process to the next, and changes with the code or its values.

It is the one way in which code enters a run's key: a user's file, an installed package, or any object. What it cannot
see into gets a new checksum each time, because a miss must cost a rerun, and never bring back another run's numbers.
"""

import copyreg
import dis
import hashlib
import sys
from collections import defaultdict
from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from contextlib import suppress
from functools import reduce
from importlib import import_module
from importlib.metadata import EntryPoint
from importlib.util import find_spec
from io import IOBase
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any
from uuid import uuid4

import numpy as np
import torch
from pydantic import BaseModel

from simfl.errors import is_library
from simfl.usercode.memento import bytes_of
from simfl.usercode.reach import attribute_tables, cells_of, globals_of, is_users, names_in, wrapped_by
from simfl.usercode.source import PACKAGE_NAME, SOURCE_NAME, Source

# What Python and pydantic put into a class, and may fill in later.
_BOOKKEEPING = (
    *("__pydantic", "__signature__", "_abc_"),
    *("__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "__annotat", "__classdictcell__"),
)


def fingerprint(value: Any) -> str:
    digest, stack = hashlib.sha256(), [value]
    seen: dict[int, tuple[int, Any]] = {}
    while stack:
        value = stack.pop()
        if type(value) is str:
            digest.update(ascii(PACKAGE_NAME.sub("", value)).encode())  # That name depends on where the file lies.
        elif value is None or type(value) in (bool, int, float, bytes):
            digest.update(f"{value!a},".encode())
        elif id(value) in seen:
            digest.update(f"as {seen[id(value)][0]},".encode())
        else:
            if not isinstance(value, tuple | frozenset):  # Python may or may not share equal ones.
                seen[id(value)] = len(seen), value  # Held, so that its id is not used again.
            parts = _parts(value)
            digest.update(f"{type(value).__qualname__} of {len(parts)},".encode())
            stack += reversed(parts)
    return digest.hexdigest()[:16]


def _parts(value: Any) -> list[Any]:
    if isinstance(value, torch.nn.UninitializedParameter | torch.nn.UninitializedBuffer):
        return []
    if isinstance(value, torch.Tensor):
        plain = value.dequantize() if value.is_quantized else value
        content = None if value.is_meta else bytes_of(plain.cpu().to_dense()).numpy()
        return [str(value.dtype), tuple(value.shape), value.requires_grad, content]
    if isinstance(value, np.ndarray):
        entries = value.tolist() if value.dtype.hasobject else hashlib.sha256(value.tobytes()).digest()
        return [value.shape, str(value.dtype), entries]
    if isinstance(value, Mapping | set | frozenset | list | tuple):
        items = sorted(map(fingerprint, value)) if isinstance(value, set | frozenset) else list(value)
        values = list(value.values()) if isinstance(value, Mapping) else []
        extras = [type(value), getattr(value, "__dict__", None)] if is_users(type(value)) else []
        return [*items, *values, *extras, value.default_factory if isinstance(value, defaultdict) else None]
    if isinstance(value, KeysView | ValuesView | ItemsView | memoryview):
        return [value.tobytes()] if isinstance(value, memoryview) else list(value)
    if isinstance(value, Source):
        return [value.path.name, value.texts]
    if isinstance(value, EntryPoint):
        return [value.value, _package_texts(value.module.partition(".")[0])]
    if isinstance(value, ModuleType):
        members = {name: member for name, member in vars(value).items() if not name.startswith("__")}
        return [members] if is_users(value) else [value.__name__]
    if isinstance(value, type) and not is_users(value):
        return [value.__module__, value.__qualname__]
    if isinstance(value, FunctionType) and not is_users(value):
        return _library_function(value)
    return _code_parts(value)


def _package_texts(name: str) -> list[tuple[str, bytes]]:
    """Every Python file of a package, or the one of a module, so that an upgrade or an edit makes new runs."""
    module = import_module(name)
    files = [file for folder in getattr(module, "__path__", ()) for file in sorted(Path(folder).glob("**/*.py"))]
    return [(file.name, file.read_bytes()) for file in files or [Path(str(module.__file__))]]


def _library_function(function: FunctionType) -> list[Any]:
    """A decorator's wrapper, or what a factory returned, holds the user's code and values in its closure."""
    with suppress(AttributeError, KeyError):  # Its module and name do not lead back to one that a call has made.
        module: Any = sys.modules[function.__module__]
        if reduce(getattr, function.__qualname__.split("."), module) is function and not is_users(module):
            return [function.__module__, function.__qualname__]
    held = [cell.cell_contents for cell in cells_of(function).values()]
    return [function.__code__.co_qualname, held, function.__defaults__, vars(function)]


def _code_parts(value: Any) -> list[Any]:
    if isinstance(value, type):
        members = {name: member for name, member in vars(value).items() if not name.startswith(_BOOKKEEPING)}
        fields = value.model_fields.items() if issubclass(value, BaseModel) else ()
        return [value.__bases__, members, [(name, field.default, field.default_factory) for name, field in fields]]
    if isinstance(value, FunctionType):
        code, held = value.__code__, [cell.cell_contents for cell in cells_of(value).values()]
        used = value.__globals__ if {"globals", "eval"}.intersection(names_in(code)) else {}
        used = {name: each for name, each in used.items() if not name.startswith("_")} | globals_of(value)
        used.pop(SOURCE_NAME, None)  # Which file's it is depends on the order of loading.
        return [code, value.__defaults__, value.__kwdefaults__, vars(value), held, used, _imported(code)]
    if isinstance(value, CodeType):
        signature = (value.co_argcount, value.co_kwonlyargcount, value.co_varnames)
        return [value.co_code, value.co_consts, value.co_names, value.co_exceptiontable, signature]
    if isinstance(value, torch.jit.ScriptFunction):
        return [value.code]
    if isinstance(value, torch.nn.Module):
        members = {name: member for name, member in vars(value).items() if name != "training"}
        tables = {name: each for name, each in members.items() if name.startswith("_") and isinstance(each, dict)}
        # Hooks are keyed by a counter of the process.
        hooks = {name: list(each.values()) for name, each in tables.items() if "_hooks" in name}
        return [type(value), members | hooks]
    if isinstance(value, BaseModel):
        return [type(value), *attribute_tables(value)]
    return wrapped_by(value) or _reduced(value)


def _reduced(value: Any) -> list[Any]:
    """What pickle would keep of it."""
    if isinstance(value, IOBase):
        return [type(value)]
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:
        # A lock or a connection has no value to speak of, but these may hide code or numbers.
        hides_something = isinstance(value, Iterator) or (callable(value) and not hasattr(value, "__objclass__"))
        is_plumbing = type(value).__module__ in ("weakref", "torch._ops")  # The latter are PyTorch's own operators.
        return [type(value), uuid4().hex if hides_something and not is_plumbing else None]
    if isinstance(reduced, str):  # By name alone, as a function under `functools.cache` is.
        attributes = attribute_tables(value) if is_users(type(value)) else None
        return [reduced, getattr(value, "__wrapped__", None), type(value), attributes]
    return [[*each] if isinstance(each, Iterator) else each for each in reduced]


def _imported(code: CodeType) -> list[Any]:
    """The user's modules that a function imports only when it is called."""
    found = [module for each in code.co_consts if isinstance(each, CodeType) for module in _imported(each)]
    for step in dis.get_instructions(code):
        if step.opname == "IMPORT_NAME":
            with suppress(Exception):  # The call itself will report that.
                spec = find_spec(step.argval.partition(".")[0])
                is_own = spec and spec.name not in sys.stdlib_module_names and not is_library(spec.origin or "")
                found += [import_module(step.argval)] if is_own else []
    return found
