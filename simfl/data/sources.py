"""Where data sets come from: the package, a system folder, torchvision or a user's file."""

import gzip
import os
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from platformdirs import site_data_dir, user_cache_path

from simfl.data.dataset import Dataset, dataset_from_arrays
from simfl.errors import InputError, RunError, unknown_name
from simfl.files import Inputs, content_digest
from simfl.scenario.schema import Data

DATASETS = {
    "fashion-mnist-small": "A class-balanced cut of Fashion-MNIST, in the package",
    "fashion-mnist": "Zalando's 70,000 grey 28x28 images of clothes",
    "mnist": "70,000 grey 28x28 images of digits",
    "cifar10": "60,000 colour 32x32 images in 10 classes",
    "cifar100": "60,000 colour 32x32 images in 100 classes",
}
_TORCHVISION = {
    "fashion-mnist": "FashionMNIST",
    "mnist": "MNIST",
    "cifar10": "CIFAR10",
    "cifar100": "CIFAR100",
}
_NPZ_KEYS = ("x_train", "y_train", "x_test", "y_test")
_IDX_FILES = (
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
)


@dataclass(frozen=True)
class DataSpec:
    """All that is needed to load the same data in any process."""

    settings: Data
    digest: str | None = None

    @classmethod
    def of(cls, settings: Data, inputs: Inputs) -> Self:
        return cls(settings, inputs.digest(settings.path) if settings.path else None)

    def load(self) -> Dataset:
        dataset = load_dataset(self.settings)
        if (path := self.settings.path) and content_digest(path) != self.digest:
            raise RunError(f"{path} has changed since this command began. Repeat the command.")
        return dataset


def load_dataset(data: Data) -> Dataset:
    if data.path:
        return _read_npz(data.path)
    name = {"cifar-10": "cifar10", "cifar-100": "cifar100"}.get(str(data.name), str(data.name))
    if name not in DATASETS:
        raise InputError(unknown_name("data set", name, DATASETS) + " For your own, write {path: own.npz}.")
    if name == "fashion-mnist-small":
        return _read_npz(Path(__file__).with_name("fashion-mnist-small.npz"))
    if name == "fashion-mnist" and (folder := _system_fashion_mnist()):
        return dataset_from_arrays(*(_read_idx(folder / file) for file in _IDX_FILES))
    return _from_torchvision(name, data.cache or Path(os.environ.get("SIMFL_CACHE", user_cache_path("simfl"))))


def _read_npz(path: Path) -> Dataset:
    try:
        if not zipfile.is_zipfile(path):
            raise InputError("this is not an .npz file. Write it with numpy.savez.")
        with np.load(path, allow_pickle=False) as archive:
            if missing := [key for key in _NPZ_KEYS if key not in archive]:
                raise InputError(f"it lacks {', '.join(missing)}; it holds {', '.join(archive)}.")
            return dataset_from_arrays(*(np.atleast_1d(archive[key]) for key in _NPZ_KEYS))
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: {error}") from None


def _system_fashion_mnist() -> Path | None:
    """Where Debian's package dataset-fashion-mnist has put the files, if it is installed."""
    for root in site_data_dir(multipath=True).split(os.pathsep):
        folder = Path(root, "datasets", "fashion-mnist")
        if all((folder / file).is_file() for file in _IDX_FILES):
            return folder
    return None


def _read_idx(path: Path) -> NDArray[np.uint8]:
    try:
        content = gzip.decompress(path.read_bytes())
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)
    except (OSError, EOFError, IndexError, ValueError, zlib.error) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def _from_torchvision(name: str, cache: Path) -> Dataset:
    import torchvision  # Takes seconds.

    source = getattr(torchvision.datasets, _TORCHVISION[name])
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / f"{name}.lock"):
            train, test = (source(cache, train=is_train, download=True) for is_train in (True, False))
    except (OSError, RuntimeError) as error:
        hint = " Or install Debian's package dataset-fashion-mnist." if name == "fashion-mnist" else ""
        raise InputError(
            f"{name} is not in {cache}, and its download failed: {' '.join(str(error).split())}\n"
            f"Copy torchvision's {source.__name__} files there, or name their folder as data.cache.{hint}"
        ) from None
    return dataset_from_arrays(train.data, train.targets, test.data, test.targets)
