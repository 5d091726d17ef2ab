"""The freezing study, shorter, with ResNet12 on the CIFAR-10 subset."""

from analysis.claims.freezing import main

__all__ = ["main"]
