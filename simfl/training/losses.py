"""The training loss of a job, gathered sample by sample as its steps go by."""

import math

import numpy as np
import torch
from torch import Tensor

Sums = list[float]
"""The number of samples, the sum of their losses, and the sum of the squares."""

_BATCHES_AT_ONCE = 256


class LossSums:
    def __init__(self, earlier: Sums | None) -> None:
        self._sums = earlier or [0.0, 0.0, 0.0]
        self._batches: list[Tensor] = []

    def add(self, sample_losses: Tensor) -> None:
        self._batches.append(sample_losses)
        if len(self._batches) == _BATCHES_AT_ONCE:
            self.total()

    def total(self) -> Sums:
        if self._batches:
            losses = torch.cat(self._batches).cpu().double().numpy()
            terms = np.stack([np.ones_like(losses), losses, losses * losses], axis=1)
            # One after another, so that a job gives the same bits wherever it is cut.
            self._sums, self._batches = np.vstack([self._sums, terms]).cumsum(axis=0)[-1].tolist(), []
        return self._sums


def mean_loss(sums: Sums) -> float:
    return sums[1] / sums[0]


def rms_loss(sums: Sums) -> float:
    return math.sqrt(sums[2] / sums[0])
