"""Remembering all the state that some objects hold, to see later what has changed, and to put it back."""

import pickle
import random
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from inspect import getgeneratorstate, isgenerator
from io import IOBase
from operator import is_, length_hint
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from simfl.usercode.reach import PLAIN_TYPES, attribute_tables, cells_of, is_users, names_in, slots_of, wrapped_by

Generator = torch.Generator | np.random.Generator | np.random.RandomState | random.Random

ABSENT = object()
_LARGE = 10_000
"""A container of more items, such as a vocabulary, counts as unchanged for as long as its length is."""
_MEMBER_TABLES = ("_modules", "_parameters", "_buffers")


@dataclass(frozen=True)
class Change:
    name: str
    """The way to it from its root, such as `encoder.steps`."""
    holder: object
    """The tensor, container or generator that has changed, or the mapping that holds the attribute."""
    before: Any
    after: Any
    write: Callable[[Any], object]


_Read = Callable[[], Any]
_Write = Callable[[Any], object]
_Watch = Callable[[], Iterable[Change]]


class Memento:
    """It looks into containers, tensors, generators and modules, and into the user's own objects and code, with its
    class attributes, globals and closures. It does not look into a library's other objects."""

    def __init__(self, roots: Mapping[str, object], skipped: Collection[object] = (), most_items: int = _LARGE) -> None:
        """Of a container, it looks into the last `most_items` items alone."""
        self._most_items = most_items
        self.tensors: dict[str, Tensor] = {}
        self._watches: list[_Watch] = []
        self._were_empty: list[Collection[object]] = []
        """Most of a module's containers. One look at them all spares their watches."""
        self._watches_of_empty: list[_Watch] = []
        seen, waiting = {id(each): each for each in skipped}, deque(roots.items())
        while waiting:
            name, value = waiting.popleft()
            if type(value) not in PLAIN_TYPES and id(value) not in seen:
                seen[id(value)] = value
                waiting += self._remember(name, value)

    def changes(self) -> list[Change]:
        watches = self._watches + self._watches_of_empty if any(self._were_empty) else self._watches
        return [change for watch in watches for change in watch()]

    def restore(self) -> None:
        for change in self.changes():
            change.write(change.before)

    @contextmanager
    def restoring(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.restore()

    def _remember(self, name: str, value: Any) -> Iterable[tuple[str, object]]:
        """Watch one object, and return those that it holds."""
        if isinstance(value, Tensor):
            self._remember_tensor(name, value)
        elif isinstance(value, np.ndarray):
            if value.flags.writeable and not value.dtype.hasobject:
                write = partial(np.copyto, value)
                self._watch(name, value, value.copy, write, lambda before: before.tobytes() == value.tobytes())
        elif is_generator(value):
            get, put = _state_accessors(value)
            read: _Read = lambda: pickle.dumps(get())  # noqa: E731
            self._watch(name, value, read, lambda state: put(pickle.loads(state)), lambda state: state == read())
        elif isinstance(value, dict):
            self._watch_entries(lambda _: name, value)
            return self._items(name, value.items())
        elif isinstance(value, list | deque | set | tuple | frozenset):
            if not isinstance(value, tuple | frozenset):
                self._watch(name, value, partial(list, value), partial(_refill, value), partial(_are_same, value))
            return self._items(name, enumerate(value))
        elif isinstance(value, type | FunctionType | ModuleType):
            return self._remember_code(name, value)
        elif wrapped := wrapped_by(value):
            return [(name, each) for each in wrapped]
        elif isinstance(value, Iterator) and not (isinstance(value, IOBase) or is_users(type(value))):
            position = partial(_position, value)  # It cannot be put back, only seen to have moved.
            self._watch(name, value, position, lambda _: None, lambda before: before == position())
        elif isinstance(value, nn.Module | SimpleNamespace) or is_users(type(value)):
            return [*self._remember_attributes(name, value), (name, type(value))]
        return ()

    def _items(self, name: str, items: Iterable[tuple[object, object]]) -> list[tuple[str, object]]:
        last = deque(items, maxlen=self._most_items)
        return [(f"{name}[{key!r}]", item) for key, item in last if type(item) not in PLAIN_TYPES]

    def _remember_tensor(self, name: str, tensor: Tensor) -> None:
        if nn.parameter.is_lazy(tensor):
            return
        self.tensors[name] = tensor
        if tensor.layout == torch.strided and not (tensor.is_meta or tensor.is_quantized):
            read = lambda: tensor.detach().clone()  # noqa: E731
            self._watch(name, tensor, read, partial(_overwrite, tensor), partial(have_same_bits, tensor))

    def _remember_attributes(self, name: str, value: Any) -> Iterator[tuple[str, object]]:
        own, prefix = getattr(value, "__dict__", {}), f"{name}." if name else ""
        inner = [key for key in _MEMBER_TABLES if isinstance(value, nn.Module) and isinstance(own.get(key), dict)]
        for table in (*(own[key] for key in inner), *attribute_tables(value)):
            self._watch_entries(lambda key: f"{prefix}{key}", table)
            yield from ((f"{prefix}{key}", item) for key, item in table.items() if key not in inner)
        if isinstance(value, torch.jit.ScriptModule):  # Its members are kept in C++.
            tensors = [*value.named_parameters(recurse=False), *value.named_buffers(recurse=False)]
            yield from ((f"{prefix}{key}", item) for key, item in [*value.named_children(), *tensors])
        for key in slots_of(value):
            yield self._watch_attribute(f"{prefix}{key}", value, key)

    def _remember_code(self, name: str, value: Any) -> Iterator[tuple[str, object]]:
        if isinstance(value, FunctionType):
            for variable, cell in cells_of(value).items():
                yield self._watch_attribute(variable, cell, "cell_contents")
            if is_users(value):
                yield from ((value.__name__, each) for each in (value.__defaults__, vars(value)))
                space = value.__globals__
                yield from self._remember_names("", space, names_in(value.__code__), partial(_put, space))
        elif is_users(value):
            names = [key for key in vars(value) if key == "__call__" or not key.startswith(("__", "_abc_"))]
            prefix = f"{value.__name__.rpartition('.')[2]}."
            yield from self._remember_names(prefix, vars(value), names, partial(setattr, value))
            yield from ((name, base) for base in getattr(value, "__bases__", ()))

    def _remember_names(
        self, prefix: str, space: Mapping[str, Any], names: list[str], put: Callable[[str, Any], None]
    ) -> Iterator[tuple[str, object]]:
        for key in (key for key in names if not key.startswith("__simfl")):
            yield self._watch_variable(f"{prefix}{key}", space, partial(space.get, key, ABSENT), partial(put, key))

    def _watch_attribute(self, name: str, holder: object, key: str) -> tuple[str, object]:
        read, write = partial(getattr, holder, key, ABSENT), partial(object.__setattr__, holder, key)
        return self._watch_variable(name, holder, read, write)

    def _watch_variable(self, name: str, holder: object, read: _Read, write: _Write) -> tuple[str, object]:
        """Watch for another object to take its place, and return the one that it holds now."""
        self._watch(name, holder, read, write, lambda before: before is read())
        return name, read()

    def _watch_entries(self, name_of: Callable[[Any], str], table: dict[Any, Any]) -> None:
        saved = dict(table)

        def watch() -> Iterable[Change]:
            if _are_same(table.values(), saved.values()) and _are_same(table, saved):
                return ()
            pairs = ((key, saved.get(key, ABSENT), table.get(key, ABSENT)) for key in saved | table)
            return [
                Change(name_of(key), table, before, after, partial(_put, table, key))
                for key, before, after in pairs
                if before is not after
            ]

        self._add(watch, table)

    def _watch(self, name: str, holder: object, read: _Read, write: _Write, is_same: Callable[[Any], bool]) -> None:
        before = read()
        self._add(lambda: () if is_same(before) else [Change(name, holder, before, read(), write)], holder)

    def _add(self, watch: _Watch, holder: object) -> None:
        if isinstance(holder, dict | set | list) and not holder:
            self._were_empty.append(holder)
            self._watches_of_empty.append(watch)
        else:
            self._watches.append(watch)


def is_generator(value: object) -> bool:
    """Whether it is a random generator of any of the usual kinds."""
    return isinstance(value, Generator) and not isinstance(value, random.SystemRandom)


def _state_accessors(generator: Generator) -> tuple[_Read, _Write]:
    """The functions that get and set its state, in a form whose pickles are equal for equal states."""
    if isinstance(generator, torch.Generator):
        return lambda: generator.get_state().numpy(), lambda state: generator.set_state(torch.from_numpy(state))
    if isinstance(generator, np.random.Generator):
        return lambda: generator.bit_generator.state, partial(setattr, generator.bit_generator, "state")
    if isinstance(generator, random.Random):
        return generator.getstate, generator.setstate
    return generator.get_state, generator.set_state


def have_same_bits(one: Tensor, other: Tensor) -> bool:
    """Unlike `torch.equal`, this holds for NaN too."""
    if (one.shape, one.dtype, one.device) != (other.shape, other.dtype, other.device):
        return False
    return torch.equal(one, other) or torch.equal(bytes_of(one), bytes_of(other))


def bytes_of(tensor: Tensor) -> Tensor:
    packed = torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device).copy_(tensor.detach())
    return packed.view(-1).view(torch.uint8)


def _position(iterator: Iterator[Any]) -> object:
    return repr(iterator), length_hint(iterator), isgenerator(iterator) and getgeneratorstate(iterator)


def _are_same(one: Collection[object], other: Collection[object]) -> bool:
    return len(one) == len(other) and (len(one) > _LARGE or all(map(is_, one, other)))


def _put(table: Any, key: object, value: object) -> None:
    if value is ABSENT:
        table.pop(key, None)
    else:
        table[key] = value


def _refill(container: list[Any] | deque[Any] | set[Any], items: list[Any]) -> None:
    container.clear()
    (container.update if isinstance(container, set) else container.extend)(items)


def _overwrite(tensor: Tensor, value: Tensor) -> None:
    if (tensor.shape, tensor.dtype) == (value.shape, value.dtype):
        tensor.data.copy_(value)
    else:
        tensor.data = value.clone()
