"""A user's function in the graph, which runs at a moment that only the host decides."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch

from simfl.errors import RunError
from simfl.models.seeding import seed_globals, seeded_globals
from simfl.usercode.generators import is_generator
from simfl.usercode.memento import Memento

T = TypeVar("T")


@dataclass(frozen=True)
class Sealed(Generic[T]):
    """It works on a copy of its variables and draws from a seed of its own, so that moment cannot matter."""

    function: Callable[..., T]
    seed: int

    def __call__(self, *arguments: Any) -> T:
        variables = Memento({"the function": self.function}, with_code=True)
        with seeded_globals(self.seed):
            seed_globals(self.seed, on_gpu=torch.cuda.is_initialized())
            result = self.function(*arguments)
        if changed := [change.name for change in variables.changes() if not is_generator(change.holder)]:
            raise RunError(
                f"a function given to `each` changes {changed[0]}, which would be lost: it runs later, on a copy of "
                "its variables. Keep what it returns as weights, and get numbers with server.graph.read."
            )
        return result
