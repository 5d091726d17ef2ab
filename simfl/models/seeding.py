"""The global generators, which models draw from whether we like it or not."""

# ruff: noqa: NPY002

import random
from collections.abc import Iterator
from contextlib import contextmanager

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
    states = torch.get_rng_state(), np.random.get_state(), random.getstate()
    seed_globals(seed)
    try:
        yield
    finally:
        torch.set_rng_state(states[0])
        np.random.set_state(states[1])
        random.setstate(states[2])
