"""FedAvgM, FedAdam and FedYogi (Reddi et al., 2021): a server optimiser that follows D, the round's mean delta."""

from abc import abstractmethod
from math import sqrt

import torch
from pydantic import Field, PositiveFloat

from simfl.algorithms.dispatch import Rounds
from simfl.parts import Server, Update, Weights


class FedOpt(Rounds):
    server_lr: PositiveFloat = 1.0

    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        total = sum(update.shard_size for update in updates)
        delta = server.model * 0
        for update in updates:
            update.weight = update.shard_size / total
            delta += update.delta * update.weight
        return server.model + self.direction(delta, step=server.version + 1) * self.server_lr

    @abstractmethod
    def direction(self, delta: Weights, step: int) -> Weights:
        """Take in the mean delta of the server's step, counted from 1, and say how to move at a rate of 1."""


class FedAvgM(FedOpt):
    """m = beta m + D,  w += eta m."""

    server_momentum: float = Field(0.9, ge=0, lt=1)
    """Plain `momentum` is the clients'."""

    _velocity: Weights

    def on_start(self, server: Server) -> None:
        super().on_start(server)
        self._velocity = server.model * 0

    def direction(self, delta: Weights, step: int) -> Weights:
        self._velocity = self._velocity * self.server_momentum + delta
        return self._velocity


class FedAdam(FedOpt):
    """m = b1 m + (1 - b1) D,  v = b2 v + (1 - b2) D^2,  w += eta m / (sqrt(v) + tau)."""

    server_lr: PositiveFloat = 0.01
    beta1: float = Field(0.9, ge=0, lt=1)
    beta2: float = Field(0.99, ge=0, lt=1)
    tau: PositiveFloat = 1e-3
    bias_correction: bool = False

    _mean: Weights
    _square: Weights

    def on_start(self, server: Server) -> None:
        super().on_start(server)
        self._mean = self._square = server.model * 0

    def direction(self, delta: Weights, step: int) -> Weights:
        self._mean = self._mean * self.beta1 + delta * (1 - self.beta1)
        self._square = self.next_square(self._square, delta.each(torch.square))
        direction = self._mean.each(torch.div, self._square.each(torch.sqrt) + self.tau)
        if self.bias_correction:  # Of the rate alone, as in the authors' code, so tau is added to the uncorrected root.
            return direction * (sqrt(1 - self.beta2**step) / (1 - self.beta1**step))
        return direction

    def next_square(self, square: Weights, delta_squared: Weights) -> Weights:
        return square * self.beta2 + delta_squared * (1 - self.beta2)


class FedYogi(FedAdam):
    """FedAdam with  v += (1 - b2) D^2 sign(D^2 - v)."""

    def next_square(self, square: Weights, delta_squared: Weights) -> Weights:
        return square + delta_squared.each(torch.mul, (delta_squared - square).each(torch.sign)) * (1 - self.beta2)
