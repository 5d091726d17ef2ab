"""The data sets that have names: from the package, a system folder, or torchvision."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from platformdirs import site_data_dir, user_cache_path

from simfl.data.formats.arrays import idx_files, read_idx_folder, read_npz
from simfl.data.labelled import Labelled, Parts
from simfl.errors import InputError, unknown_name

DATASETS = {
    "fashion-mnist-small": "A class-balanced cut of Fashion-MNIST, in the package",
    "fashion-mnist": "Zalando's 70,000 grey 28x28 images of clothes",
    "mnist": "70,000 grey 28x28 images of digits",
    "cifar10": "60,000 colour 32x32 images in 10 classes",
    "cifar100": "60,000 colour 32x32 images in 100 classes",
}
_TORCHVISION = {"fashion-mnist": "FashionMNIST", "mnist": "MNIST", "cifar10": "CIFAR10", "cifar100": "CIFAR100"}


def read_named(name: str, cache: Path | None) -> Parts:
    name = name.replace("cifar-", "cifar")
    if name not in DATASETS:
        raise InputError(unknown_name("data set", name, DATASETS) + " For your own, write {path: FILE or FOLDER}.")
    if name == "fashion-mnist-small":
        return read_npz(Path(__file__).with_name("fashion-mnist-small.npz"))
    if name == "fashion-mnist" and (folder := _system_fashion_mnist()):
        return read_idx_folder(folder)
    return _from_torchvision(name, cache or Path(os.environ.get("SIMFL_CACHE", user_cache_path("simfl"))))


def _system_fashion_mnist() -> Path | None:
    """Where Debian's package dataset-fashion-mnist has put the files, if it is installed."""
    for root in site_data_dir(multipath=True).split(os.pathsep):
        folder = Path(root, "datasets", "fashion-mnist")
        if folder.is_dir() and len(idx_files(folder)) == 4:
            return folder
    return None


def _from_torchvision(name: str, cache: Path) -> Parts:
    import torchvision  # Takes seconds.

    source = getattr(torchvision.datasets, _TORCHVISION[name])
    with suppress(Exception):  # Files that are missing, or that another process is still writing, fail in many ways.
        return _read(source, cache, download=False)  # Without the lock, which a read-only cache would refuse.
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / f"{name}.lock"):
            return _read(source, cache, download=True)
    except (OSError, RuntimeError) as error:
        hint = " Or install Debian's package dataset-fashion-mnist." if name == "fashion-mnist" else ""
        raise InputError(
            f"{name} is not whole in {cache}, and its download failed: {' '.join(str(error).split())}\n"
            f"Copy torchvision's unpacked {source.__name__} files there, or name their folder as data.cache.{hint}"
        ) from None


def _read(source: Callable[..., Any], cache: Path, download: bool) -> Parts:
    parts = (source(cache, train=is_train, download=download) for is_train in (True, False))
    train, test = (Labelled(np.asarray(part.data), np.asarray(part.targets)) for part in parts)
    return train, test
