"""A function that is called later, as it was when it was given."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from copy import copy, deepcopy
from functools import cached_property, partial
from inspect import getattr_static
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel
from torch import Tensor, nn

from simfl.usercode import generators
from simfl.usercode.reach import cells_of, globals_of, is_users, names_in

T = TypeVar("T")
_MODULE_FACTS = ("__builtins__", "__name__", "__package__", "__spec__", "__file__")


def capture(value: T, immutable: tuple[type, ...] = ()) -> T:
    """A copy whose functions see today's variables, whatever becomes of those.

    Of an object, only the attributes that some captured code mentions are copied in depth. So a function that reads
    `server.version` costs one shallow copy, and not a copy of the simulation.
    """
    copier = _Copier(immutable)
    result: T = copier.copy(value)
    copier.finish()
    return result


class _Copier:
    def __init__(self, immutable: tuple[type, ...]) -> None:
        self._immutable = (type(None), int, float, complex, str, bytes, frozenset, type, *immutable)
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._mentioned = {"__call__": None, "__getitem__": None, "__getattr__": None}
        self._objects: list[tuple[Any, set[str]]] = []
        """Each shallow copy, with the names that have been followed in it."""

    def copy(self, value: Any) -> Any:
        if isinstance(value, self._immutable):
            return value
        if id(value) not in self._copies:
            self._note(value, self._new(value))
        return self._copies[id(value)][1]

    def finish(self) -> None:
        """Following a method may bring up more names, which earlier objects may have too."""
        while waiting := [(each, seen) for each, seen in self._objects if len(seen) < len(self._mentioned)]:
            for clone, followed in waiting:
                for name in [name for name in self._mentioned if name not in followed]:
                    followed.add(name)
                    self._follow(clone, name)

    def _note(self, value: object, clone: T) -> T:
        """Before its members are copied, since they may lead back to it."""
        self._copies[id(value)] = value, clone
        return clone

    def _new(self, value: Any) -> Any:
        if isinstance(value, FunctionType):
            return self._function(value) if is_users(value) or value.__closure__ else value
        if isinstance(value, MethodType):
            self._mention(value.__func__)
            return MethodType(self.copy(value.__func__), self.copy(value.__self__))
        if isinstance(value, partial):
            return partial(self.copy(value.func), *self.copy(value.args), **self.copy(value.keywords))
        if isinstance(value, Tensor | np.ndarray | nn.Module):
            return value.clone() if isinstance(value, Tensor) else deepcopy(value)
        if generators.is_generator(value):
            clone = deepcopy(value)
            generators.jump(value)  # Or the next function would draw the same numbers.
            return clone
        if isinstance(value, tuple):
            items = list(map(self.copy, value))
            return value._make(items) if hasattr(value, "_make") else type(value)(items)
        if isinstance(value, ModuleType):
            return self._shallow(value, lambda: SimpleNamespace(**vars(value))) if is_users(value) else value
        clone = self._shallow(value, partial(copy, value))
        if clone is not value and isinstance(value, dict | list | deque):
            for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
                clone[key] = self.copy(item)
        return clone

    def _shallow(self, value: Any, make: Callable[[], Any]) -> Any:
        with suppress(Exception):  # Such as a lock or a file, which stays shared.
            if (clone := self._note(value, make())) is not value and hasattr(clone, "__dict__"):
                self._objects.append((clone, set()))
            return clone
        return value

    def _function(self, function: FunctionType) -> FunctionType:
        code, is_own = function.__code__, is_users(function)
        facts = {name: function.__globals__[name] for name in _MODULE_FACTS if name in function.__globals__}
        cells = {name: CellType() for name in code.co_freevars}
        space = facts if is_own else function.__globals__
        clone = self._note(function, FunctionType(code, space, function.__name__, None, tuple(cells.values())))
        self._mention(function)
        for name, cell in cells_of(function).items():
            cells[name].cell_contents = self.copy(cell.cell_contents)
        if is_own:
            space.update({name: self.copy(each) for name, each in globals_of(function).items()})
        clone.__defaults__, clone.__kwdefaults__ = self.copy(function.__defaults__), self.copy(function.__kwdefaults__)
        vars(clone).update(self.copy(vars(function)))
        return clone

    def _mention(self, function: object) -> None:
        if isinstance(function, FunctionType):
            self._mentioned |= dict.fromkeys(names_in(function.__code__))

    def _follow(self, clone: Any, name: str) -> None:
        for table in [vars(clone), clone.__pydantic_private__ or {}] if isinstance(clone, BaseModel) else [vars(clone)]:
            if name in table:
                table[name] = self.copy(table[name])
                return
        member = getattr_static(type(clone), name, None)
        if isinstance(member, property | cached_property):
            self._mention(member.fget if isinstance(member, property) else member.func)
        elif isinstance(member, FunctionType) and not is_users(member):
            self._mention(member)
        elif member is not None and is_users(type(clone)) and not name.startswith("__"):
            vars(clone)[name] = self.copy(getattr(clone, name))  # A method with its globals, or a class attribute.
        else:
            self._mention(member)
