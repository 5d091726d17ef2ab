"""Cut CIFAR to the size that the studies use: python -m analysis.cut_cifar cifar10"""

import argparse
from pathlib import Path

import numpy as np

import simfl

SIZES = {"cifar10": (10, 1000, 200), "cifar100": (40, 100, 25)}
"""Classes, and training and test images of each."""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("name", choices=SIZES)
name = parser.parse_args().name
whole, (classes, *counts) = simfl.load_data(name), SIZES[name]
train, test = (
    np.concatenate([np.flatnonzero(labels == label)[:count] for label in range(classes)])
    for labels, count in zip((whole.y_train, whole.y_test), counts, strict=True)
)
np.savez_compressed(
    Path(__file__).with_name(f"{name}-subset.npz"),
    x_train=whole.x_train[train],
    y_train=whole.y_train[train],
    x_test=whole.x_test[test],
    y_test=whole.y_test[test],
)
