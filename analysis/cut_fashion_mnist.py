"""Make the packaged `fashion-mnist-small`: the first images of each class, in their original order."""

from pathlib import Path

import numpy as np

import simfl

full = simfl.load_data("fashion-mnist")
arrays: dict[str, np.ndarray] = {}
for part, images, labels, per_class in [
    ("train", full.x_train, full.y_train, 800),
    ("test", full.x_test, full.y_test, 200),
]:
    kept = np.sort(np.concatenate([np.flatnonzero(labels == label)[:per_class] for label in range(10)]))
    arrays |= {f"x_{part}": images[kept, 0], f"y_{part}": labels[kept].astype(np.uint8)}
np.savez_compressed(Path(__file__).parents[1] / "simfl/data/fashion-mnist-small.npz", allow_pickle=False, **arrays)
