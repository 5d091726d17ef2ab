"""One step of a named model, outside any scenario: its work, and its measured time."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import torch
from torch import nn

from simfl.devices.counts import OperatorCounts
from simfl.devices.pricing import Pricing
from simfl.devices.profiles import Profile
from simfl.errors import InputError, describe, unknown_name
from simfl.models.layers import Layers, all_but_last, find_layers
from simfl.models.zoo import ModelSpec
from simfl.scenario.document import Document
from simfl.scenario.fleet import Loading, Software
from simfl.scenario.schema import Model
from simfl.training.counting import Countable, count_step
from simfl.training.steps import PLAIN_SGD, Embedding, Optimiser, StepSpec

Part = Literal["full", "head only", "forward", "launches"]
"""A whole step, one that trains the last layer alone, an evaluation, or the CPU's part of a GPU's step."""


def parse_shape(written: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[1-9]\d*(x[1-9]\d*)*", compact := re.sub(r"\s", "", written.lower())):
        raise InputError(f"{written!r} is not an input shape. Write it like 3x224x224, or 20 for a table.")
    return tuple(map(int, compact.split("x")))


def named_spec(name: str, input_shape: tuple[int, ...], num_classes: int, vocabulary_size: int | None) -> ModelSpec:
    """The name is read as a scenario's would be, from the working directory."""
    name = Document.of({"name": name}).validate(Model).name
    return ModelSpec(name, input_shape, num_classes, image_size=input_shape[-1], vocabulary_size=vocabulary_size)


def named_optimiser(name: str, momentum: float, weight_decay: float) -> Optimiser:
    if name == "adam" and momentum:
        raise InputError("momentum is SGD's, and the optimizer here is adam.")
    return Optimiser(name == "adam", momentum, weight_decay)


class ModelCounts:
    def __init__(self, spec: ModelSpec, module: nn.Module | None = None) -> None:
        self._spec = spec
        self._module = self._build() if module is None else module

    def _build(self) -> nn.Module:
        if self._spec.name.startswith(("timm:", "torchvision:")):
            with suppress(InputError), torch.device("meta"):  # Initialising a large model's weights takes seconds.
                return self._spec.build()
        return self._spec.build()

    def step(
        self, batch_size: int, trained_layers: int | None = None, optimiser: Optimiser = PLAIN_SGD
    ) -> OperatorCounts:
        frozen = all_but_last(self._layers, trained_layers) if trained_layers else frozenset()
        return self._count(StepSpec(self._spec, frozen=frozen, optimiser=optimiser), batch_size)

    def forward(self, batch_size: int) -> OperatorCounts:
        return self._count(Embedding(self._spec, nn.Module.__call__), batch_size)

    @cached_property
    def _layers(self) -> Layers:
        return find_layers(self._module, self._spec.stand_in_inputs(2))

    def _count(self, spec: Countable, batch_size: int) -> OperatorCounts:
        try:
            return count_step(self._module, spec, batch_size)
        except Exception as error:
            raise InputError(f"a training step of {self._spec.name} fails: {describe(error)}") from error


@dataclass(frozen=True)
class Timing:
    """One measured step."""

    model: str
    family: str
    counts: OperatorCounts
    seconds: float
    part: Part = "full"
    input_shape: tuple[int, ...] = ()
    batch_size: int = 0
    software: Software | None = None
    """None is the board's usual one."""
    loading: Loading | None = "memory"
    """None is the profile's usual way."""
    source: str = ""
    """The laboratory that measured it."""
    grade: str = "A"

    def __post_init__(self) -> None:
        for key, kind in [("software", Software), ("loading", Loading)]:
            if (value := getattr(self, key)) not in (None, *get_args(kind)):
                raise InputError(unknown_name(key, value, get_args(kind)))

    def pricing(self, profile: Profile) -> Pricing:
        return Pricing(profile, self.input_shape, self.software, self.loading)

    def predicted_s(self, profile: Profile) -> float:
        return self.pricing(profile).seconds(self.counts)
