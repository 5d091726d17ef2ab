"""A user's function in the graph, which runs at a moment that only the host decides."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch

from simfl.errors import RunError
from simfl.models.seeding import seed_globals, seeded_globals
from simfl.usercode.capture import Captured
from simfl.usercode.memento import ABSENT, Change, Memento, is_generator

T = TypeVar("T")
_WATCHED_ITEMS = 32  # Or every call would go through all of a long log.


@dataclass(frozen=True)
class Sealed(Generic[T]):
    """It works on a copy of its variables and draws from a seed of its own, so that moment cannot matter."""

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
