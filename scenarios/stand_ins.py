"""The models of the real-* scenarios, and random data of the shapes and sizes that those fleets trained on.

The data is noise. It gives the right times, and accuracies that mean nothing.
"""

from typing import Any

import numpy as np
from torch import nn

from simfl.randomness import stream


def lenet(input_shape: tuple[int, ...], num_classes: int) -> nn.Module:
    """LeNet with no padding, as in PyTorch's tutorial."""
    channels, *sides = input_shape
    height, width = (((side - 4) // 2 - 4) // 2 for side in sides)
    return nn.Sequential(
        *(nn.Conv2d(channels, 6, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(16 * height * width, 120), nn.ReLU()),
        *(nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, num_classes)),
    )


def conv5_small(input_shape: tuple[int, ...], num_classes: int) -> nn.Module:
    def convolution(inputs: int, outputs: int) -> tuple[nn.Module, nn.Module]:
        return nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.ReLU()

    channels, height, width = input_shape
    return nn.Sequential(
        *(*convolution(channels, 16), nn.MaxPool2d(2)),
        *(*convolution(16, 32), *convolution(32, 32), nn.MaxPool2d(2)),
        *(*convolution(32, 32), *convolution(32, 32), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * (height // 8) * (width // 8), 256), nn.ReLU(), nn.Linear(256, num_classes)),
    )


def e2fl_noise() -> dict[str, Any]:
    """Like MNIST: 1,080 training samples for each of four clients."""
    return _noise((1, 28, 28), 4 * 1080)


def ece361e_noise() -> dict[str, Any]:
    """500 grey images of 32x32 pixels, for one client."""
    return _noise((1, 32, 32), 500)


def nvflare_noise() -> dict[str, Any]:
    """Like CIFAR-10's training set."""
    return _noise((3, 32, 32), 50_000)


def _noise(shape: tuple[int, ...], train_count: int, test_count: int = 200) -> dict[str, Any]:
    images = stream(0, "stand-in data").integers(256, size=(train_count + test_count, *shape), dtype=np.uint8)
    x_train, x_test = np.split(images, [train_count])
    y_train, y_test = np.split(np.arange(len(images)) % 10, [train_count])
    return {"x_train": x_train, "y_train": y_train, "x_test": x_test, "y_test": y_test}
