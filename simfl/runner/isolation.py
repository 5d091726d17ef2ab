"""Keeping what one run's parts do to their classes and globals from reaching the next run."""

from collections.abc import Iterator
from contextlib import contextmanager

from simfl.models.seeding import seeded_globals
from simfl.parts.base import Algorithm
from simfl.randomness import torch_seed
from simfl.usercode.memento import Memento
from simfl.usercode.source import PACKAGE_NAME


def outside_state(algorithm: Algorithm) -> Memento:
    """What the parts' code holds outside the parts themselves, of which each run has its own copy."""
    return Memento({type(part).__name__: type(part) for part in algorithm.parts})


@contextmanager
def isolated(algorithm: Algorithm, seed: int) -> Iterator[None]:
    """For one timeline. A notebook's variables are left as the run leaves them, since their owner may look at them."""
    in_files = {
        type(part).__name__: type(part) for part in algorithm.parts if PACKAGE_NAME.match(type(part).__module__)
    }
    with Memento(in_files).restoring(), seeded_globals(torch_seed(seed, "parts")):
        yield
