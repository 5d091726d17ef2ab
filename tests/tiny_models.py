"""Models for the tests, named in scenarios as a user's own would be."""

import math
import multiprocessing
import os

import torch
from torch import nn


def linear(input_shape, num_classes):
    """On the tests' table of 4 features and 2 classes: 10 parameters, 40 bytes."""
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(input_shape), num_classes))


def megabyte(input_shape, num_classes):
    model = linear(input_shape, num_classes)
    model.register_buffer("ballast", torch.zeros(250_000 - 10))
    return model


def noisy(input_shape, num_classes):
    """Has all that could leak between jobs: batch-norm statistics, a counter and dropout."""
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(math.prod(input_shape), 8),
        nn.BatchNorm1d(8),
        nn.ReLU(),
        nn.Dropout(0.2),
        nn.Linear(8, num_classes),
    )


def tied(input_shape, num_classes):
    first, second = nn.Linear(4, 4), nn.Linear(4, 4)
    second.weight = first.weight
    base = nn.Linear(4, 4).requires_grad_(False)
    return nn.Sequential(base, first, nn.Tanh(), second, nn.Linear(4, num_classes))


class Diverging(nn.Linear):
    """Turns to NaN on about one batch in ten."""

    def forward(self, inputs):
        scores = super().forward(inputs)
        return scores * torch.where(torch.rand(()) < 0.1, torch.nan, 1.0) if self.training else scores


def diverging(input_shape, num_classes):
    return Diverging(4, num_classes)


class Raising(nn.Linear):
    def __init__(self, *sides):
        super().__init__(*sides)
        self.register_buffer("steps", torch.tensor(0))

    def forward(self, inputs):
        self.steps += self.training
        if self.steps > 3:  # Later than the checks before a run can see.
            raise ZeroDivisionError("a fault in the user's model")
        return super().forward(inputs)


def raising(input_shape, num_classes):
    return Raising(4, num_classes)


def wrong_output(input_shape, num_classes):
    return nn.Linear(4, num_classes + 1)


class Dying(nn.Linear):
    def forward(self, inputs):
        if multiprocessing.parent_process():
            os._exit(9)
        return super().forward(inputs)


def dying(input_shape, num_classes):
    return Dying(4, num_classes)


def deep(input_shape, num_classes):
    """Three layers of 40, 72 and 18 parameters, and of 32, 64 and 16 multiply-adds a sample."""
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, num_classes))
