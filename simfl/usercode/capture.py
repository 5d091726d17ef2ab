"""A function that is called later, as it was when it was given."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from copy import copy, deepcopy
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, partial
from inspect import getattr_static
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from simfl.usercode.memento import Generator, is_generator
from simfl.usercode.reach import PLAIN_TYPES, attribute_tables, cells_of, globals_of, is_users, names_in

T = TypeVar("T")
_CONSTRUCTORS = ("__init", "__new__", "__post_init__")
_MODULE_FACTS = ("__builtins__", "__name__", "__package__", "__spec__", "__file__")


@dataclass(frozen=True)
class Captured(Generic[T]):
    value: T
    class_attributes: list[tuple[type, str, Any]]
    """A class cannot be copied, since its instances would not be the copy's. So its attributes are kept beside it."""

    @contextmanager
    def in_force(self) -> Iterator[None]:
        with ExitStack() as stack:
            for kind, name, kept in self.class_attributes:
                stack.callback(setattr, kind, name, vars(kind).get(name, kept))
                setattr(kind, name, kept)
            yield


def capture(value: T, immutable: tuple[type, ...] = ()) -> Captured[T]:
    """A copy whose functions see today's variables, whatever becomes of those.

    Of an object, only the attributes that some captured code mentions are copied in depth. So a function that reads
    `server.version` costs one shallow copy, and not a copy of the simulation.
    """
    copier = _Copier(immutable)
    result = copier.copy(value)
    copier.finish()
    return Captured(result, copier.class_attributes)


class _Copier:
    def __init__(self, immutable: tuple[type, ...]) -> None:
        self._immutable = (type(None), int, float, complex, str, bytes, frozenset, Enum, *immutable)
        self.class_attributes: list[tuple[type, str, Any]] = []
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._mentioned = dict[str, None]()
        self._objects: list[tuple[Any, set[str]]] = []
        """Each shallow copy and each class of the user's, with the names that have been followed in it."""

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
        self._copies[id(value)] = self._copies[id(clone)] = value, clone
        return clone

    def _new(self, value: Any) -> Any:
        entries = value.values() if type(value) is dict else value
        if type(value) in (dict, list) and PLAIN_TYPES.issuperset(map(type, entries)):
            return value.copy()  # Much faster, for the rows of a long log.
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, FunctionType):
            return self._function(value) if is_users(value) or value.__closure__ else value
        if isinstance(value, MethodType):
            self._mention(value.__func__)
            return MethodType(self.copy(value.__func__), self.copy(value.__self__))
        if isinstance(value, partial):
            return partial(self.copy(value.func), *self.copy(value.args), **self.copy(value.keywords))
        if isinstance(value, Tensor | np.ndarray | nn.Module):
            return value.clone() if isinstance(value, Tensor) else deepcopy(value)
        if is_generator(value):
            clone = deepcopy(value)
            _jump(value)  # Or the next function would draw the same numbers.
            return clone
        if isinstance(value, tuple):
            items = list(map(self.copy, value))
            return value._make(items) if hasattr(value, "_make") else type(value)(items)
        if isinstance(value, ModuleType):
            return self._shallow(value, lambda: SimpleNamespace(**vars(value))) if is_users(value) else value
        clone = self._shallow(value, partial(copy, value))
        if clone is not value and isinstance(value, dict | list | deque):
            for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
                if not isinstance(item, self._immutable):
                    clone[key] = self.copy(item)
        return clone

    def _shallow(self, value: Any, make: Callable[[], Any]) -> Any:
        with suppress(Exception):  # Such as a lock or a file, which stays shared.
            clone = self._note(value, make())
            if clone is not value and (hasattr(clone, "__dict__") or is_users(type(clone))):
                self._objects.append((clone, set()))
                self.copy(type(clone))
            return clone
        return value

    def _class(self, kind: type) -> type:
        if is_users(kind) and not issubclass(kind, Enum):
            self._objects.append((self._note(kind, kind), set()))
            for name, member in vars(kind).items():
                if name.startswith("__") and not name.startswith(_CONSTRUCTORS):  # Python calls these unmentioned.
                    self._mention(member)
            self.copy(kind.__bases__)
        return kind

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
            names = names_in(function.__code__)
            texts = [each for each in function.__code__.co_consts if isinstance(each, str)]
            self._mentioned |= dict.fromkeys([*names, *texts] if {"getattr", "vars"} & {*names} else names)

    def _follow(self, clone: Any, name: str) -> None:
        if isinstance(clone, type):
            return self._follow_in_class(clone, name)
        for table in attribute_tables(clone):
            if name in table:
                table[name] = self.copy(table[name])
                return None
        member = getattr_static(type(clone), name, None)
        if isinstance(member, MemberDescriptorType):
            with suppress(AttributeError):  # An empty slot, or one that cannot be set.
                object.__setattr__(clone, name, self.copy(getattr(clone, name)))
        elif isinstance(member, FunctionType) and is_users(member) and hasattr(clone, "__dict__"):
            vars(clone)[name] = MethodType(self.copy(member), clone)  # With its globals as they are now.
        elif isinstance(member, cached_property) and is_users(type(clone)):
            with suppress(Exception):  # Only a call that reads it may fail.
                getattr(clone, name)
        return self._mention(member.fget if isinstance(member, property) else member)

    def _follow_in_class(self, kind: type, name: str) -> None:
        member = vars(kind).get(name)
        if isinstance(member, FunctionType | staticmethod | classmethod):  # Also one that only super() reaches.
            self._mention(getattr(member, "__func__", member))
        elif name in vars(kind) and not (name.startswith("__") or callable(member) or hasattr(member, "__get__")):
            self.class_attributes.append((kind, name, self.copy(member)))


def _jump(generator: Generator) -> None:
    """Move it to an unrelated place, which follows from the place where it is."""
    if isinstance(generator, torch.Generator):
        generator.manual_seed(int(torch.randint(2**62, (), generator=generator, device=generator.device)))
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(int(generator.integers(2**62))).state
    else:
        generator.seed(int(generator.random() * 2**32))
