"""The small networks that `calibrate` times. Each family leans on other terms of the cost model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from torch import Tensor, nn

from simfl.models.blocks import conv_norm

CLASSES = 10


@dataclass(frozen=True)
class Case:
    name: str
    family: str
    module: nn.Module
    input_shape: tuple[int, ...]
    batch_size: int
    trained_layers: int | None = None
    """How many of the last layers train; None is all."""


def suite() -> Iterator[Case]:
    """Each network at two batch sizes, and with only its head training, which tells the passes apart."""
    networks = [
        ("dense", _dense([32, 16, 16, 16]), (32,), 8),
        ("dense", _dense([600, 256, 128]), (600,), 64),
        ("dense", _dense([1024, 1024, 1024]), (1024,), 128),
        ("narrow", _pooled([1, 8, 12], kernel=5, side=24), (1, 24, 24), 48),
        ("narrow", _pooled([3, 4, 20], kernel=7, side=32), (3, 32, 32), 24),
        ("narrow", _pooled([3, 32, 64], kernel=5, side=24), (3, 24, 24), 24),
        ("narrow", _pooled([2, 8, 16, 24], kernel=3, side=48), (2, 48, 48), 32),
        ("wide", _pooled([3, 48, 96, 192], kernel=3, side=24), (3, 24, 24), 16),
        ("wide", _normed([3, 24, 24, 24, 24], kernel=3), (3, 28, 28), 24),
        ("wide", _normed([64, 256, 384], kernel=3), (64, 4, 4), 24),
        ("wide", _normed([3, 48, 96, 192], kernel=3, stride=2), (3, 64, 64), 16),
        ("pointwise", _normed([16, 96, 24, 96], kernel=1), (16, 28, 28), 16),
        ("pointwise", _normed([128, 512, 128, 512], kernel=1), (128, 6, 6), 16),
        ("depthwise", _depthwise(32, kernel=3), (32, 32, 32), 16),
        ("depthwise", _depthwise(256, kernel=5), (256, 6, 6), 16),
        ("attention", _Attention(128), (48, 128), 16),
    ]
    for number, (family, module, shape, batch_size) in enumerate(networks):
        name = f"{family}-{number}"
        yield Case(name, family, module, shape, batch_size)
        yield Case(f"{name}-small", family, module, shape, batch_size // 4)
        yield Case(name, family, module, shape, batch_size, trained_layers=1)


def _dense(widths: list[int]) -> nn.Module:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers, nn.Linear(widths[-1], CLASSES))


def _pooled(widths: list[int], kernel: int, side: int) -> nn.Module:
    model = nn.Sequential()
    for inputs, outputs in pairwise(widths):
        model.extend([nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2), nn.ReLU(), nn.MaxPool2d(2)])
        side //= 2
    return model.extend([nn.Flatten(), nn.Linear(math.prod([widths[-1], side, side]), CLASSES)])


def _normed(widths: list[int], kernel: int, stride: int = 1) -> nn.Module:
    model = nn.Sequential()
    for inputs, outputs in pairwise(widths):
        model.extend([*conv_norm(inputs, outputs, nn.BatchNorm2d, kernel, stride), nn.ReLU()])
    return model.extend(_head(widths[-1]))


def _depthwise(width: int, kernel: int) -> nn.Module:
    model = nn.Sequential()
    for _ in range(3):
        model.extend([nn.Conv2d(width, width, kernel, padding=kernel // 2, groups=width), nn.ReLU6()])
    return model.extend(_head(width))


def _head(width: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, CLASSES)]


class _Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.block = nn.TransformerEncoderLayer(width, 4, 4 * width, 0.0, "gelu", batch_first=True)
        self.head = nn.Linear(width, CLASSES)

    def forward(self, tokens: Tensor) -> Tensor:
        scores: Tensor = self.head(self.block(tokens).mean(dim=1))
        return scores
