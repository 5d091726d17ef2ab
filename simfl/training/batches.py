"""How a client's shard is cut into batches, and what an objective adds to each."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from simfl.data.partition import Indices


@dataclass(frozen=True)
class Batches:
    """Steps are numbered through all epochs. Each epoch ends with a short batch if need be."""

    shard_size: int
    batch_size: int

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.shard_size // self.batch_size)

    def count_by_size(self, first_step: int, stop_step: int) -> list[tuple[int, int]]:
        """(batch size, number of steps with it) for the steps from `first_step` up to `stop_step`."""
        per_epoch = self.steps_per_epoch
        last_size = self.shard_size - (per_epoch - 1) * self.batch_size
        epoch_ends = stop_step // per_epoch - first_step // per_epoch
        counts = [(self.batch_size, stop_step - first_step - epoch_ends), (last_size, epoch_ends)]
        return [(size, count) for size, count in counts if count]

    def samples(self, first_step: int, stop_step: int) -> int:
        return sum(size * count for size, count in self.count_by_size(first_step, stop_step))


class DrawnFrom(NamedTuple):
    """A batch extra: in each step, as many inputs as the batch has are drawn from these training samples."""

    samples: Indices


@dataclass(frozen=True)
class Extra:
    """Something that an objective adds to each batch of a job. Extras of the same form cost the same."""

    name: str
    form: Hashable
    value: DrawnFrom | str | np.ndarray[Any, Any] = field(compare=False)

    @classmethod
    def of(cls, name: str, value: Any, batch_size: int) -> Self:
        if isinstance(value, DrawnFrom):
            return cls(name, min(len(value.samples), batch_size), value)
        if isinstance(value, str):
            return cls(name, value, value)
        array = np.array(value)
        return cls(name, (array.shape, array.dtype), array)

    def constant(self, device: torch.device) -> Tensor | str:
        """The value of one that is not drawn."""
        return self.value if isinstance(self.value, str) else torch.tensor(self.value).to(device)


@dataclass(frozen=True)
class Batch:
    inputs: Tensor
    labels: Tensor
    constants: dict[str, Tensor | str] = field(default_factory=dict)
    drawn: dict[str, Tensor] = field(default_factory=dict)

    def pieces(self, count: int) -> list["Batch"]:
        inputs, labels = self.inputs.chunk(count), self.labels.chunk(count)
        drawn = {name: rows.chunk(len(inputs)) for name, rows in self.drawn.items()}
        # So that each piece has some drawn inputs, a few may be used twice.
        return [
            Batch(x, y, self.constants, {name: chunks[n % len(chunks)] for name, chunks in drawn.items()})
            for n, (x, y) in enumerate(zip(inputs, labels, strict=True))
        ]
