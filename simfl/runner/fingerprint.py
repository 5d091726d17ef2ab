"""A checksum of a Python object that holds from one process to the next, and changes with its code or its values."""

import dis
import hashlib
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel
from pydantic.fields import FieldInfo, ModelPrivateAttr

from simfl.errors import is_library

# What Python and pydantic put into a class, and may fill in later.
_BOOKKEEPING = ("__pydantic", "_abc_", "__dict__", "__weakref__", "__signature__", "__slotnames__", "__firstlineno__")


def fingerprint(value: Any) -> str:
    digest = hashlib.sha256()
    for piece in _pieces(value, {}):
        digest.update(piece)
    return digest.hexdigest()[:16]


def _pieces(value: Any, seen: dict[int, tuple[int, Any]]) -> Iterator[bytes]:
    if value is None or isinstance(value, int | float | str | bytes):
        yield ascii(value).encode()
    elif id(value) in seen:
        yield f"as {seen[id(value)][0]}".encode()
    else:
        if not isinstance(value, tuple | frozenset):  # Python may or may not share equal ones.
            seen[id(value)] = len(seen), value  # Held, so that its id is not used again.
        yield f"{type(value).__qualname__}(".encode()
        for part in _parts(value):
            yield from _pieces(part, seen)
        yield b")"


def _parts(value: Any) -> list[Any]:
    if isinstance(value, torch.nn.UninitializedParameter | torch.nn.UninitializedBuffer):
        return []
    if isinstance(value, torch.Tensor):
        content = value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy()
        return [str(value.dtype), tuple(value.shape), value.requires_grad, content]
    if isinstance(value, np.ndarray):
        return [value.shape, value.tolist() if value.dtype.hasobject else hashlib.sha256(value.tobytes()).digest()]
    if isinstance(value, Mapping):
        # Hooks are keyed by a counter of the process.
        return [(None, item) if callable(item) and isinstance(key, int) else (key, item) for key, item in value.items()]
    if isinstance(value, set | frozenset):
        return sorted(map(fingerprint, value))
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, ModuleType):
        file = getattr(value, "__file__", None)
        if is_library(file) if file else value.__name__ in (*sys.builtin_module_names, "__main__"):
            return [value.__name__]
        return [{name: member for name, member in vars(value).items() if not name.startswith("__")}]
    if isinstance(value, type | FunctionType) and _is_installed(value):
        return [value.__module__, value.__qualname__]
    return _code_parts(value)


def _code_parts(value: Any) -> list[Any]:
    if isinstance(value, type):
        members = {name: member for name, member in vars(value).items() if not name.startswith(_BOOKKEEPING)}
        fields = value.model_fields.items() if issubclass(value, BaseModel) else ()
        return [value.__bases__, members, [(name, field.default, field.default_factory) for name, field in fields]]
    if isinstance(value, FunctionType):
        used = {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, used, _imported(value.__code__)]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, MethodType | staticmethod | classmethod):
        return [value.__func__, getattr(value, "__self__", None)]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, torch.nn.Module):
        return [type(value), {name: member for name, member in vars(value).items() if name != "training"}]
    if isinstance(value, BaseModel | FieldInfo | ModelPrivateAttr):
        return [type(value), repr(value).partition(" at 0x")[0], getattr(value, "default", None)]
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # Such as a lock, which has no value to speak of.
        return [type(value)]
    return (
        [reduced] if isinstance(reduced, str) else [[*each] if isinstance(each, Iterator) else each for each in reduced]
    )


def _imported(code: CodeType) -> list[Any]:
    """The user's modules that a function imports only when it is called."""
    found = [module for each in code.co_consts if isinstance(each, CodeType) for module in _imported(each)]
    for step in dis.get_instructions(code):
        if step.opname == "IMPORT_NAME":
            with suppress(ImportError, ValueError):
                spec = find_spec(step.argval.partition(".")[0])
                found += [import_module(step.argval)] if spec and not is_library(spec.origin or "") else []
    return found


def _names(code: CodeType) -> list[str]:
    return [*code.co_names, *(name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each))]


def _is_installed(value: type | FunctionType) -> bool:
    file = getattr(sys.modules.get(value.__module__), "__file__", None)
    return value.__module__ != "__main__" and (
        is_library(file) if file else value.__module__ in sys.stdlib_module_names
    )
