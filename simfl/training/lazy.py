"""Numbered handles on values that may never be computed.

The timeline builds a graph of them and goes on at once. Host time is spent only on what it reads,
and on what that depends on. The numbers are the same in every replay, so checkpoints refer to them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar

import torch

from simfl.errors import RunError
from simfl.models.seeding import seed_globals, seeded_globals
from simfl.randomness import torch_seed
from simfl.usercode.capture import Captured, capture
from simfl.usercode.memento import ABSENT, Change, Memento, is_generator

T = TypeVar("T")
_CONTAINERS = frozenset([dict, list, tuple])
_WATCHED_ITEMS = 32  # Or every call would go through all of a long log.


@dataclass(frozen=True)
class Sealed(Generic[T]):
    """A user's function, which runs when the host decides. So it has a copy of its variables and a seed of its own."""

    function: Captured[Callable[..., T]]
    seed: int

    def __call__(self, *arguments: Any) -> T:
        with self.function.in_force(), seeded_globals(self.seed):
            seed_globals(self.seed, on_gpu=torch.cuda.is_initialized())
            variables = Memento({"the function": self.function.value}, most_items=_WATCHED_ITEMS)
            result = self.function.value(*arguments)
            changed = [change.name for change in variables.changes() if not _is_harmless(change)]
        if changed:
            raise RunError(
                f"a function given to `each` changes {changed[0]}, which would be lost: it runs later, on a copy of "
                "its variables. Keep what it returns as weights, and get numbers with server.graph.read."
            )
        return result


def _is_harmless(change: Change) -> bool:
    """Drawing a number, going through an iterator, or reading a default that is a number."""
    if isinstance(table := change.holder, defaultdict) and table.default_factory and type(change.after) in (int, float):
        return change.before is ABSENT and change.after == table.default_factory()
    return is_generator(change.holder) or isinstance(change.holder, Iterator)


@dataclass(eq=False, repr=False, slots=True, weakref_slot=True)
class Node:
    """One value of the graph: either a function with its arguments or, once computed, the value itself."""

    number: int
    function: Callable[..., Any] | None
    arguments: Any
    on_worker: bool
    dependents: "list[Node] | None" = None
    """The nodes that wait for this one. None until it is wanted."""
    missing: int = 0
    """How many of its inputs are still being computed."""

    def drop_inputs(self) -> None:
        """Let go of the inputs, so that memory follows the jobs in flight and not the run's length."""
        self.function = self.arguments = self.dependents = None


@dataclass(frozen=True)
class Form:
    """What a value looks like: its containers, with the shape and type of each tensor in the tensor's place."""

    tree: Any = field(compare=False)
    text: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", repr(self.tree))


Meter = Callable[[Callable[..., Any], tuple[Any, ...]], Form | None]
"""It is told of each function that is computed, with its arguments, and returns the form of the result."""


class Lazy(Generic[T]):
    """A value that is computed only if something that is read depends on it."""

    __slots__ = ("_form", "_graph", "_node")

    def __init__(self, graph: "Graph", node: Node, form: Form | None = None) -> None:
        self._graph = graph
        self._node = node
        self._form = form

    def __float__(self) -> float:
        raise TypeError("this value may not be computed yet. Get it with server.graph.read(value, default=...).")

    def __deepcopy__(self, memo: object) -> Self:
        return self  # It never changes, and a copy would take the whole graph along.


def node_of(value: Lazy[Any]) -> Node:
    return value._node


def form_of(value: Lazy[Any]) -> Form | None:
    return value._form


class Graph:
    """The timeline's view of the numerics. This base computes nothing, which is how `plan` runs.

    Functions must be pure, and return tensors and plain data (in dicts with text keys, lists and
    tuples). Lazy values among their arguments, also inside such containers, arrive computed.
    """

    is_plan = True

    def __init__(self) -> None:
        self.used_defaults = False
        """Whether the timeline went on with a stand-in for a trained value."""
        self.upcoming: Callable[[], Iterable[Lazy[Any]]] = tuple
        """What will probably be read next, soonest first. Idle workers make a start on it."""
        self.seed = 0
        """The run's. It keys what a user's function draws from the global generators."""
        self._meter: Meter | None = None
        self._sealed_count = 0
        self._nothing = Node(-1, tuple, (), on_worker=False)

    def compute(self, function: Callable[..., T], *arguments: Any) -> Lazy[T]:
        """Light arithmetic, such as an aggregate. A user's function is copied as it is now, since it runs later."""
        form = self._meter(function, arguments) if self._meter else None
        if str(getattr(function, "__module__", None)).partition(".")[0] not in ("simfl", "operator"):
            self._sealed_count += 1
            call = capture((function, arguments), immutable=(Lazy, Graph))
            seed = torch_seed(self.seed, "function", self._sealed_count)
            function, arguments = Sealed(Captured(call.value[0], call.class_attributes), seed), call.value[1]
        return Lazy(self, self._add(function, arguments, on_worker=False), form)

    @property
    def is_metered(self) -> bool:
        return self._meter is not None

    def metered(self, meter: Meter | None) -> "Metering":
        return Metering(self, meter)

    def unknown(self) -> Lazy[Any]:
        """For a plan alone: what any computation gives, without the cost of describing one."""
        return Lazy(self, self._nothing)

    def delegate(self, function: Callable[..., T], *arguments: Any) -> Lazy[T]:
        """Heavy work. `function` runs on a worker, and takes that worker's `ProcessCache` first."""
        return Lazy(self, self._add(function, arguments, on_worker=True))

    def read(self, value: Lazy[T], default: T, decides_timing: bool = True) -> T:
        """Wait for a small value of plain data. A plan gets `default`, and is approximate if that decides timing."""
        self.used_defaults |= decides_timing
        return default

    def holds(self, check: Callable[..., bool], *arguments: Any) -> bool:
        """Whether a check that nearly always passes does so. The timeline does not wait for it."""
        return True

    def watch(self, value: Lazy[T], receive: Callable[[T], None]) -> None:
        """Pass a small value to `receive` some time later, in the order of the calls."""

    def start(self, value: Lazy[Any]) -> None:
        """Begin to compute a value that is sure to be needed."""

    def _add(self, function: Callable[..., Any], arguments: tuple[Any, ...], on_worker: bool) -> Node:
        return self._nothing


class Metering:
    """A block in which a graph has this meter. Every job enters several, and `contextmanager` costs four times more."""

    __slots__ = ("_graph", "_meter")

    def __init__(self, graph: Graph, meter: Meter | None) -> None:
        self._graph = graph
        self._meter = meter

    def __enter__(self) -> None:
        self._graph._meter, self._meter = self._meter, self._graph._meter

    def __exit__(self, *_: object) -> None:
        self._graph._meter = self._meter


def map_leaves(tree: Any, convert: Callable[[Any], Any]) -> Any:
    """A copy of nested dicts, lists and tuples with every other value converted."""
    kind = type(tree)
    if kind is dict:
        return {key: map_leaves(item, convert) for key, item in tree.items()}
    if kind is list or kind is tuple:
        return kind(map_leaves(item, convert) for item in tree)
    return convert(tree)


def leaves(tree: Any) -> list[Any]:
    """The values that `map_leaves` would convert, in its order."""
    kind = type(tree)
    if kind not in _CONTAINERS:
        return [tree]
    found = []
    for item in tree.values() if kind is dict else tree:
        if type(item) in _CONTAINERS:
            found += leaves(item)
        else:
            found.append(item)
    return found
