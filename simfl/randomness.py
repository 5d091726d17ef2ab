"""Random streams keyed by seed, purpose and position."""

from zlib import crc32

import numpy as np


def stream(seed: int, purpose: str, *keys: int) -> np.random.Generator:
    """The generator for one purpose. What it yields depends on no other draw of the run."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(crc32(purpose.encode()), *keys)))


def torch_seed(seed: int, purpose: str, *keys: int) -> int:
    """A seed for PyTorch's generator, with room to add a step number."""
    return int(stream(seed, purpose, *keys).integers(2**62))
