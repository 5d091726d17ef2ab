"""ALF (Malan et al., 2024): freeze a layer, in any order, once its steps mostly cancel out."""

import torch
from pydantic import Field, PositiveFloat, PrivateAttr

from simfl.algorithms.freezing.layerwise import LayerFreezer
from simfl.parts import Server, Weights


class Alf(LayerFreezer):
    threshold: PositiveFloat = 0.11
    smoothing: float = Field(0.95, ge=0, lt=1)

    _means: tuple[Weights, Weights] | None = PrivateAttr(None)
    """The running means of the change, and of its size."""

    def on_round(self, server: Server, change: Weights) -> None:
        mean, size = self._means or (change * 0, change * 0)
        mean = mean * self.smoothing + change * (1 - self.smoothing)
        size = size * self.smoothing + change.each(torch.abs) * (1 - self.smoothing)
        self._means = mean, size
        steadiness = self.mean_sizes(server.graph, mean.each(torch.div, size.each(torch.add, 1e-10)))
        self.freeze_for_good(server, [layer for layer in self.active_layers() if steadiness[layer] < self.threshold])
