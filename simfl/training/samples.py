"""A data set where the training is: resident on the CPU or the GPU, and cut into batches there."""

import numpy as np
import torch
from torch import Tensor

from simfl.data.dataset import Dataset
from simfl.randomness import stream
from simfl.scenario.schema import Augment


class Samples:
    def __init__(self, dataset: Dataset, device: torch.device, as_pixels: bool = False) -> None:
        """With `as_pixels`, images run from 0 to 1, and are not standardised."""
        arrays = (dataset.x_train, dataset.y_train, dataset.x_test, dataset.y_test)
        self.device = device
        self.x_train, self.y_train, self.x_test, self.y_test = (torch.from_numpy(each).to(device) for each in arrays)
        moments = (0.0, dataset.brightest) if as_pixels else dataset.channel_moments or ()
        self._moments = [torch.as_tensor(moment, device=device) for moment in moments]

    def as_inputs(self, rows: Tensor) -> Tensor:
        """Rows as a model takes them: images are standardised per channel, the rest is left as it is."""
        if rows.dtype == torch.int64:  # Token numbers.
            return rows.clone()  # A model may change its input in place.
        inputs = rows.to(torch.float32, copy=True)
        return inputs.sub_(self._moments[0]).div_(self._moments[1]) if self._moments else inputs

    def example(self, count: int, draw: int = 0) -> tuple[Tensor, Tensor]:
        """Inputs and labels for checks and prices. They are the same under every seed."""
        rows = torch.from_numpy(stream(0, "example", draw).integers(len(self.y_train), size=count)).to(self.device)
        return self.as_inputs(self.x_train[rows]), self.y_train[rows]


def augmented(images: Tensor, augment: Augment, random: np.random.Generator) -> Tensor:
    """Pad with zeros, crop back to size and flip: each image by its own draw, the batch in one go."""
    count, _, height, width = images.shape
    if margin := augment.crop:
        tops, lefts = torch.from_numpy(random.integers(2 * margin + 1, size=(2, count))).to(images.device)
        windows = torch.nn.functional.pad(images, (margin,) * 4).unfold(2, height, 1).unfold(3, width, 1)
        images = windows[torch.arange(count, device=images.device), :, tops, lefts]
    if augment.flip:
        is_flipped = torch.from_numpy(random.random((count, 1, 1, 1)) < 0.5).to(images.device)
        images = torch.where(is_flipped, images.flip(3), images)
    return images.contiguous()
