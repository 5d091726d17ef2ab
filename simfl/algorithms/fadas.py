"""FADAS (Wang et al., 2024): AMSGrad on the mean of K deltas, with a rate that shrinks when they are stale."""

import torch
from pydantic import Field, PositiveFloat

from simfl.algorithms.fedbuff import FedBuff
from simfl.parts import Count, Natural, Server, Update, Weights


class Fadas(FedBuff):
    buffer: Count = 5
    server_lr: PositiveFloat = 1e-3
    beta1: float = Field(0.9, ge=0, lt=1)
    beta2: float = Field(0.99, ge=0, lt=1)
    eps: PositiveFloat = 1e-8
    delay_threshold: Natural = 1

    _mean: Weights
    _square: Weights
    _largest_square: Weights

    def on_start(self, server: Server) -> None:
        self._mean = self._square = self._largest_square = server.model * 0

    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        stalest = max(update.staleness for update in updates)
        rate = self.server_lr / stalest if stalest > self.delay_threshold else self.server_lr
        delta = server.model * 0
        for update in updates:
            update.weight = 1 / self.buffer
            delta += update.delta * update.weight
        self._mean = self._mean * self.beta1 + delta * (1 - self.beta1)
        self._square = self._square * self.beta2 + delta.each(torch.square) * (1 - self.beta2)
        self._largest_square = self._largest_square.each(torch.maximum, self._square)
        direction = self._mean.each(torch.div, self._largest_square.each(torch.sqrt).each(torch.add, self.eps))
        return (server.model + direction * rate).with_statistics_of(updates)
