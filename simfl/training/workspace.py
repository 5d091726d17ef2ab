"""The data and models that stay resident in a process."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import torch

from simfl.data.dataset import Dataset
from simfl.data.sources import DataSpec
from simfl.models.zoo import ModelSpec
from simfl.randomness import torch_seed
from simfl.training.resident import ResidentModel
from simfl.training.samples import Samples

T = TypeVar("T")
_KEPT_OF_EACH_KIND = {"dataset": 2, "samples": 2, "model": 8, "work": 1024}


@dataclass(frozen=True)
class Setup:
    """What a worker needs to know of a run."""

    data: DataSpec
    model: ModelSpec
    seed: int
    is_tuned: bool = False
    accelerator: str = "cpu"


class Workspace:
    def __init__(self) -> None:
        self._kept: dict[str, dict[Hashable, Any]] = {kind: {} for kind in _KEPT_OF_EACH_KIND}

    def dataset(self, data: DataSpec) -> Dataset:
        return self.keep("dataset", data, data.load)

    def samples(self, setup: Setup) -> Samples:
        device = torch.device(setup.accelerator)
        return self.keep("samples", (setup.data, device), lambda: Samples(self.dataset(setup.data), device))

    def model(self, setup: Setup) -> ResidentModel:
        """The run's model, with whatever weights were last loaded into it."""
        return self.keep("model", setup, lambda: ResidentModel(_ready_module(setup), partial(_ready_module, setup)))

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


def _ready_module(setup: Setup) -> torch.nn.Module:
    if not setup.is_tuned:
        return new_module(setup).to(setup.accelerator)
    from simfl.kernels.tuning import tuned  # It needs the extension, which may not have been built.

    return tuned(lambda: new_module(setup), setup.model.input_shape)
