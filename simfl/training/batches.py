"""From a data set to batches: the resident samples, how a shard is cut, and what an objective adds."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from simfl.data.dataset import Dataset
from simfl.data.partition import Indices
from simfl.randomness import stream
from simfl.scenario.schema import Augment


class Samples:
    def __init__(self, dataset: Dataset, device: torch.device, as_pixels: bool = False) -> None:
        """With `as_pixels`, images run from 0 to 1, and are not standardised."""
        self.device = device
        self.x_train, self.y_train = self._tensors(dataset, dataset.x_train, dataset.y_train)
        self.held_out = {"test": self._tensors(dataset, dataset.x_test, dataset.y_test)}
        """The inputs and labels of the test set, and of any validation set."""
        if dataset.x_validation is not None and dataset.y_validation is not None:
            self.held_out["validation"] = self._tensors(dataset, dataset.x_validation, dataset.y_validation)
        self._moments = [torch.as_tensor(moment, device=device) for moment in input_moments(dataset, as_pixels)]

    def as_inputs(self, rows: Tensor) -> Tensor:
        """Rows as a model takes them: images and series are standardised per channel, the rest is left as it is."""
        if rows.dtype == torch.int64:  # Token numbers.
            return rows.clone()  # A model may change its input in place.
        inputs = rows.to(torch.float32, copy=True)
        return inputs.sub_(self._moments[0]).div_(self._moments[1]) if self._moments else inputs

    def example(self, count: int, draw: int = 0) -> tuple[Tensor, Tensor]:
        """Inputs and labels for checks and prices. They are the same under every seed."""
        rows = torch.from_numpy(stream(0, "example", draw).integers(len(self.y_train), size=count)).to(self.device)
        return self.as_inputs(self.x_train[rows]), self.y_train[rows]

    def _tensors(self, dataset: Dataset, inputs: NDArray[Any], labels: NDArray[Any]) -> tuple[Tensor, Tensor]:
        if dataset.target_moments:
            mean, deviation = dataset.target_moments
            labels = ((labels - mean) / deviation).astype(np.float32)
        return torch.from_numpy(inputs).to(self.device), torch.from_numpy(labels).to(self.device)


def input_moments(dataset: Dataset, as_pixels: bool) -> tuple[Any, ...]:
    """The mean and deviation that are taken out of the data set's inputs, if any are."""
    return (0.0, dataset.brightest) if as_pixels else dataset.channel_moments or ()


def augmented(images: Tensor, augment: Augment, random: np.random.Generator) -> Tensor:
    """Pad, crop back to size, flip and rotate: each image by its own draw, the batch in one go."""
    count, _, height, width = images.shape
    if margin := augment.crop:
        tops, lefts = torch.from_numpy(random.integers(2 * margin + 1, size=(2, count))).to(images.device)
        padded = nn.functional.pad(images, (margin,) * 4, "reflect" if augment.padding == "reflect" else "constant")
        windows = padded.unfold(2, height, 1).unfold(3, width, 1)
        images = windows[torch.arange(count, device=images.device), :, tops, lefts]
    if augment.flip:
        is_flipped = torch.from_numpy(random.random((count, 1, 1, 1)) < 0.5).to(images.device)
        images = torch.where(is_flipped, images.flip(3), images)
    if most := augment.rotate_degrees:
        images = _rotated(images, torch.from_numpy(random.uniform(-most, most, count)).deg2rad())
    return images.contiguous()


def _rotated(images: Tensor, radians: Tensor) -> Tensor:
    """Anticlockwise about the centre, as torchvision does it: the nearest pixel, and zeros in the corners."""
    cos, sin, no_shift = radians.cos(), radians.sin(), torch.zeros_like(radians)
    aspect = images.shape[3] / images.shape[2]  # The grid runs from -1 to 1 along both sides, however long.
    matrices = torch.stack([cos, -sin / aspect, no_shift, sin * aspect, cos, no_shift], dim=1).view(-1, 2, 3)
    grid = nn.functional.affine_grid(matrices.float().to(images.device), list(images.shape), align_corners=False)
    return nn.functional.grid_sample(images.float(), grid, mode="nearest", align_corners=False).to(images.dtype)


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
