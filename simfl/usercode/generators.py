"""Random generators that a user's code holds, of any of the usual kinds."""

import pickle
import random
from typing import Any

import numpy as np
import torch

Generator = torch.Generator | np.random.Generator | np.random.RandomState | random.Random


def is_generator(value: object) -> bool:
    return isinstance(value, Generator) and not isinstance(value, random.SystemRandom)


def state_of(generator: Generator) -> bytes:
    if isinstance(generator, torch.Generator):
        return pickle.dumps(generator.get_state().numpy())
    if isinstance(generator, np.random.Generator):
        return pickle.dumps(generator.bit_generator.state)
    return pickle.dumps(generator.getstate() if isinstance(generator, random.Random) else generator.get_state())


def set_state(generator: Generator, saved: bytes) -> None:
    state: Any = pickle.loads(saved)
    if isinstance(generator, torch.Generator):
        generator.set_state(torch.from_numpy(state))
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.set_state(state)


def jump(generator: Generator) -> None:
    """Move it to an unrelated place, which follows from the place where it is."""
    if isinstance(generator, torch.Generator):
        generator.manual_seed(int(torch.randint(2**62, (), generator=generator, device=generator.device)))
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(int(generator.integers(2**62))).state
    else:
        generator.seed(int(generator.random() * 2**32))
