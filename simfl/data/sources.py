"""From the `data` key to a data set: a named one, a function's, or files by whichever reader they call for."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock
from platformdirs import site_data_dir, user_cache_path

from simfl.data import text
from simfl.data.assembly import assemble
from simfl.data.dataset import Dataset
from simfl.data.formats.arrays import from_objects, idx_files, read_idx_folder, read_npz
from simfl.data.formats.images import grey_if_all_are, read_images
from simfl.data.formats.leaf import leaf_files, read_leaf
from simfl.data.formats.long_table import load_long_table
from simfl.data.formats.tabular import load_table
from simfl.data.labelled import Labelled, Parts
from simfl.data.labels import like_a_quantity
from simfl.errors import InputError, RunError, describe, naming, unknown_name
from simfl.files import Inputs, content_digest
from simfl.models.hub.finding import locate
from simfl.models.seeding import seeded_globals
from simfl.scenario.data import Data
from simfl.scenario.schema import Scenario
from simfl.scenario.settings import HUB_PREFIX
from simfl.usercode import split_reference
from simfl.usercode.source import Source

_TABLE_KEYS = ("label", "client", "text", "ignore", "categories", "missing", "spelling")
_WINDOW_KEYS = ("window", "stride", "horizon", "time", "time_format", "max_gap", "recording")
_TEXT_KEYS = ("max_tokens", "vocabulary", "tokens")
DATASETS = {
    "fashion-mnist-small": "A class-balanced cut of Fashion-MNIST, in the package",
    "fashion-mnist": "Zalando's 70,000 grey 28x28 images of clothes",
    "mnist": "70,000 grey 28x28 images of digits",
    "cifar10": "60,000 colour 32x32 images in 10 classes",
    "cifar100": "60,000 colour 32x32 images in 100 classes",
}
_TORCHVISION = {"fashion-mnist": "FashionMNIST", "mnist": "MNIST", "cifar10": "CIFAR10", "cifar100": "CIFAR100"}


@dataclass(frozen=True)
class DataSpec:
    """All that is needed to load the same data in any process."""

    settings: Data
    digests: tuple[str, ...] = ()
    hub_name: str | None = None
    """The model whose tokenizer any text is for."""

    @classmethod
    def of(cls, scenario: Scenario, inputs: Inputs) -> Self:
        data, model = scenario.data, scenario.model.name
        hub_name = model.removeprefix(HUB_PREFIX) if model.startswith(HUB_PREFIX) else None
        return cls(data, tuple(map(inputs.digest, data.paths)), hub_name)

    def load(self) -> Dataset:
        dataset = load_dataset(self.settings, self.hub_name)
        for path, digest in zip(self.settings.paths, self.digests, strict=True):
            if content_digest(path) != digest:
                raise RunError(f"{path} has changed since this command began. Repeat the command.")
        return dataset


def load_dataset(data: Data, hub_name: str | None = None) -> Dataset:
    dataset = load_untokenised(data)
    if data.checksum and not dataset.has_checksum(data.checksum):
        raise InputError(
            f"the data has changed, or is random: its checksum is {dataset.checksum}, not {data.checksum}."
        )
    dataset = _tokenised(dataset, data, hub_name)
    if data.is_regression:
        return dataset
    if data.classes is None:
        return replace(dataset, warnings=dataset.warnings + like_a_quantity(dataset))
    if data.classes != (count := len(np.unique(dataset.y_train))):
        raise InputError(f"'classes' is {data.classes}, but the training set has {count}. Correct it or the labels.")
    return dataset


def _tokenised(dataset: Dataset, data: Data, hub_name: str | None) -> Dataset:
    if data.tokens == "numbers":
        return text.as_numbered(dataset, data)
    if not dataset.is_text:
        _refuse(data, _TEXT_KEYS, "text")
        return dataset
    return text.with_tokenizer(dataset, data, locate(hub_name)) if hub_name else text.with_own_vocabulary(dataset, data)


def load_untokenised(data: Data) -> Dataset:
    if data.path and data.path.is_file() and data.path.suffix.lower() in (".csv", ".tsv", ".txt"):
        _refuse(data, ("image_size",), "a folder of images")
        return _load_table(data)
    _refuse(data, _WINDOW_KEYS, "a table that has a row for each step in time")
    _refuse(data, _TABLE_KEYS, "a table")
    if data.path:
        with naming(data.path):
            return assemble(_read_files(data, data.path), data)
    _refuse(data, ("image_size",), "a folder of images")
    reference = split_reference(str(data.name))
    return assemble(_call(*reference) if reference else _read_named(str(data.name), data.cache), data)


def _load_table(data: Data) -> Dataset:
    _refuse(data, ("channels",), "arrays")
    if data.kind == "images":
        raise InputError("a table is not read as images. Leave 'kind' out, or give the images as an .npz.")
    if not data.kind:
        _refuse(data, _WINDOW_KEYS, "'kind: series'")
        return load_table(data)
    _refuse(data, ("text",), "a table that has a sample in each row")
    if not data.window:
        raise InputError(
            "a table of series has a row for each step in time. Give 'window', the number of rows in one sample. "
            "If each row is a whole series, save the rows as an .npz."
        )
    return load_long_table(data, data.window)


def _read_files(data: Data, path: Path) -> Parts:
    read: Callable[[Path], Parts]
    if path.is_file() and path.suffix.lower() not in (".npz", ".json"):
        raise InputError("give an .npz, a .csv, LEAF's .json, or a folder of images, idx files or LEAF's files.")
    if path.suffix.lower() == ".npz":
        read = read_npz
    elif path.is_dir() and idx_files(path):
        read = read_idx_folder
    elif _is_leaf(path):
        read = partial(read_leaf, data=data)
    else:
        return _read_image_folders(data, path)
    parts = _with_test_path(read, path, data.test_path)
    _refuse(data, ("image_size",), "a folder of images")
    return parts


def _read_image_folders(data: Data, path: Path) -> Parts:
    if data.is_regression:
        raise InputError("a folder of images gives classes, and no numbers to predict. For regression, give an .npz.")
    if data.kind == "series":
        raise InputError("a folder is read as images. For series, give an .npz or a .csv.")
    parts = _with_test_path(partial(read_images, size=data.image_size), path, data.test_path)
    return grey_if_all_are(parts.train, parts.test)


def _with_test_path(read: Callable[[Path], Parts], path: Path, test_path: Path | None) -> Parts:
    parts = read(path)
    if not test_path:
        return parts
    other = read(test_path)
    if parts.test or other.test:
        raise InputError("this data has a test set already. Leave test_path out.")
    if other.validation:
        raise InputError(f"{test_path} holds a validation set. Put that beside the training set.")
    return parts._replace(test=other.train)


def _is_leaf(path: Path) -> bool:
    """A JSON file may also be the companion of a folder of images, but then it lies beside the classes."""
    files = leaf_files(path)
    return path.is_file() or (
        bool(files) and not any(each.is_dir() and each.name[0] != "." for each in files[0].parent.iterdir())
    )


def _call(file: Path, name: str) -> Parts:
    source = Source.read(file)
    with seeded_globals(0):  # So that it gives the same in every process, also if it shuffles or transforms.
        load = source.get(name)
    try:
        with seeded_globals(0), source.importable():
            return from_objects(load())
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except (Exception, SystemExit) as error:
        raise InputError(f"{name} fails: {describe(error)}") from error


def _refuse(data: Data, keys: tuple[str, ...], kind: str) -> None:
    for key in keys:
        if getattr(data, key) is not None:
            raise InputError(f"'{key}' goes with {kind}, and would do nothing here.")


def _read_named(name: str, cache: Path | None) -> Parts:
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
        return _read_torchvision(source, cache, download=False)  # No lock, which a read-only cache would refuse.
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / f"{name}.lock"):
            return _read_torchvision(source, cache, download=True)
    except (OSError, RuntimeError) as error:
        hint = " Or install Debian's package dataset-fashion-mnist." if name == "fashion-mnist" else ""
        raise InputError(
            f"{name} is not whole in {cache}, and its download failed: {' '.join(str(error).split())}\n"
            f"Copy torchvision's unpacked {source.__name__} files there, or name their folder as data.cache.{hint}"
        ) from None


def _read_torchvision(source: Callable[..., Any], cache: Path, download: bool) -> Parts:
    parts = (source(cache, train=is_train, download=download) for is_train in (True, False))
    train, test = (Labelled(np.asarray(part.data), np.asarray(part.targets)) for part in parts)
    return Parts(train, test)
