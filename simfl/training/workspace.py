"""The data and models that stay resident in a process."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from simfl.data.dataset import Dataset
from simfl.data.sources import DataSpec
from simfl.errors import InputError
from simfl.models.seeding import seeded_globals
from simfl.models.zoo import ModelSpec
from simfl.randomness import torch_seed
from simfl.training.resident import ResidentModel

T = TypeVar("T")
_KEPT_OF_EACH_KIND = {"dataset": 2, "model": 8, "work": 1024}


@dataclass(frozen=True)
class Setup:
    """What a worker needs to know of a run."""

    data: DataSpec
    model: ModelSpec
    seed: int


class Workspace:
    def __init__(self) -> None:
        self._kept: dict[str, dict[Hashable, Any]] = {kind: {} for kind in _KEPT_OF_EACH_KIND}

    def dataset(self, data: DataSpec) -> Dataset:
        return self.keep("dataset", data, data.load)

    def model(self, setup: Setup) -> ResidentModel:
        """The run's model, with whatever weights were last loaded into it."""
        return self.keep("model", (setup.model, setup.seed), lambda: ResidentModel(new_module(setup)))

    def keep(self, kind: str, key: Hashable, make: Callable[[], T]) -> T:
        kept = self._kept[kind]
        value: T = kept.pop(key) if key in kept else make()
        kept[key] = value
        if len(kept) > _KEPT_OF_EACH_KIND[kind]:
            del kept[next(iter(kept))]
        return value


def new_module(setup: Setup) -> torch.nn.Module:
    """The run's model with its initial weights, the same in every process."""
    return setup.model.build(torch_seed(setup.seed, "initial weights"))


@contextmanager
def repeatable_torch() -> Iterator[None]:
    """Compute as a worker does, whatever the calling program has set, and then restore its settings."""
    threads, dtype = torch.get_num_threads(), torch.get_default_dtype()
    torch.set_num_threads(1)  # The order of a sum, and so its last bits, depends on the thread count.
    torch.set_default_dtype(torch.float32)
    try:
        with seeded_globals(0), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)
        torch.set_default_dtype(dtype)


def find_device(accelerator: str) -> torch.device:
    if accelerator == "cuda" and not torch.cuda.is_available():
        raise InputError("--accelerator cuda: PyTorch finds no CUDA device here. Use --accelerator cpu.")
    return torch.device(accelerator)
