"""The global generators, which models draw from whether we like it or not."""

# ruff: noqa: NPY002

import random
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import torch


def seed_globals(seed: int, on_gpu: bool = False) -> None:
    if on_gpu:
        torch.cuda.manual_seed(seed)
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed % 2**32)
    random.seed(seed)


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seed them for a block, and then put them back as they were."""
    states = _states()
    seed_globals(seed)
    try:
        yield
    finally:
        _restore(states)


def own_globals() -> Callable[[], AbstractContextManager[None]]:
    """Blocks that go on drawing from the generators as they are now, and leave them to others in between."""
    own = _states()

    @contextmanager
    def block() -> Iterator[None]:
        nonlocal own
        others = _states()
        _restore(own)
        try:
            yield
        finally:
            own = _states()
            _restore(others)

    return block


def _states() -> tuple[Any, Any, Any]:
    return torch.get_rng_state(), np.random.get_state(), random.getstate()


def _restore(states: tuple[Any, Any, Any]) -> None:
    torch.set_rng_state(states[0])
    np.random.set_state(states[1])
    random.setstate(states[2])
