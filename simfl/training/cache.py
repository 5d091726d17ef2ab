"""The data and models that stay resident in a process."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import torch

from simfl.data.dataset import Dataset
from simfl.data.sources import DataSpec
from simfl.kernels import KernelPath
from simfl.models.hub.classifier import Classifier, Memory, remember_fixed_blocks
from simfl.models.zoo import ModelSpec, initial_seed, movable, unshared
from simfl.training.batches import Samples
from simfl.training.host import return_freed_memory
from simfl.training.problem import CLASSIFICATION, Problem
from simfl.training.resident import ResidentModel

T = TypeVar("T")
_LARGE_KINDS = ("dataset", "samples", "pretrained", "memory")
_KEPT_OF_EACH_KIND = dict.fromkeys(_LARGE_KINDS, 2) | {"model": 16, "specimen": 16, "counts": 1024}
_TUNING_SAMPLES, _TUNING_BATCHES = 4, 4


@dataclass(frozen=True)
class Setup:
    """What a worker needs to know of a run."""

    data: DataSpec
    model: ModelSpec
    seed: int
    is_tuned: bool = False
    accelerator: str = "cpu"
    repeats_inputs: bool = False
    """Whether a sample is the same input each time, so that remembering what came of it pays."""
    problem: Problem = CLASSIFICATION


class ProcessCache:
    def __init__(self) -> None:
        self._kept: dict[str, dict[Hashable, Any]] = {kind: {} for kind in _KEPT_OF_EACH_KIND}

    def dataset(self, data: DataSpec) -> Dataset:
        return self.keep("dataset", data, data.load)

    def samples(self, setup: Setup) -> Samples:
        options = (torch.device(setup.accelerator), setup.model.takes_pixels)
        return self.keep("samples", (setup.data, *options), lambda: Samples(self.dataset(setup.data), *options))

    def model(self, setup: Setup) -> ResidentModel:
        """The run's model, with whatever weights were last loaded into it."""
        return self._resident(setup)[0]

    def kernel_path(self, setup: Setup) -> tuple[str, ...]:
        """The fields of the `KernelPath` that the run's model really runs on, as plain data for a checkpoint."""
        return tuple(self._resident(setup)[1])

    def new_module(self, setup: Setup) -> torch.nn.Module:
        """The run's model with its initial weights, the same in every process."""
        if setup.model.source and setup.seed:
            # A user's function may draw frozen layers at its first call and keep them. That call has seed 0 in
            # the process that checks the model, and so it must in every worker.
            self.new_module(replace(setup, seed=0))
        return unshared(setup.model, self._builder(setup))

    def keep(self, kind: str, key: Hashable, make: Callable[[], T]) -> T:
        kept = self._kept[kind]
        value: T = kept.pop(key) if key in kept else make()
        kept[key] = value
        if len(kept) > _KEPT_OF_EACH_KIND[kind]:
            del kept[next(iter(kept))]
        return value

    def _builder(self, setup: Setup) -> Callable[[], torch.nn.Module]:
        seed, samples = initial_seed(setup.seed), self.samples(replace(setup, accelerator="cpu"))
        inputs, _ = samples.example(2)
        return partial(setup.model.build, seed, lambda hub: self.keep("pretrained", hub, hub.load), inputs)

    def _resident(self, setup: Setup) -> tuple[ResidentModel, KernelPath]:
        return self.keep("model", setup, partial(self._new_resident, setup))

    def _new_resident(self, setup: Setup) -> tuple[ResidentModel, KernelPath]:
        def rebuild() -> ResidentModel:
            return self._new_resident(setup)[0]

        if setup.is_tuned and not (setup.model.hub or setup.model.vocabulary_size):
            from simfl.kernels.tuning import tuned  # It needs the extension, which may not have been built.

            batches = [self.samples(setup).example(_TUNING_SAMPLES, draw)[0] for draw in range(_TUNING_BATCHES)]
            module, kernels, path = tuned(partial(self.new_module, setup), batches)
            return_freed_memory()
            return ResidentModel(module, rebuild, kernels), path
        if setup.accelerator != "cpu":
            module = movable(setup.model, self._builder(replace(setup, seed=0)), partial(self.new_module, setup))
            return ResidentModel(module.to(setup.accelerator), rebuild), KernelPath()
        module = self.new_module(setup)
        for part in module.modules() if setup.repeats_inputs else ():
            if isinstance(part, Classifier) and part.fixed_blocks:
                memory, samples = self.keep("memory", (setup.model.hub, part.fixed_blocks), Memory), self.samples(setup)
                remember_fixed_blocks(part, memory, samples.as_inputs(samples.x_train[:2]))
        return ResidentModel(module, rebuild), KernelPath()
