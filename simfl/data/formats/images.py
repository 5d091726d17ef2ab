"""A folder of images for each class, with or without `train` and `test` above them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from simfl import limits
from simfl.data.dataset import as_texts
from simfl.data.labelled import Labelled, Parts
from simfl.errors import InputError, describe
from simfl.files import subfolders, visible_files
from simfl.reading.text import read_text

_FORMATS = ["JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM"]  # Pillow would run another program for some others.
_COMPANIONS = {".txt", ".csv", ".json", ".xml", ".md", ".db", ".ini"}
_TINY_IMAGENET_LABELS = "val_annotations.txt"


def read_images(folder: Path, size: int | None) -> Parts:
    parts = subfolders(folder)
    train = next((parts[name] for name in ("train", "training") if name in parts), None)
    if train is None:
        return Parts(_load(_by_class(folder), size))
    others = [parts[name] for name in ("test", "testing", "val", "valid", "validation") if name in parts]
    # A test set without labels, such as Tiny-ImageNet's, gives way to the validation set.
    classes = subfolders(train).keys()
    labelled = [each for each in others if _is_listed(each) or classes & _class_folders(each).keys()]
    if not labelled and len(parts) > 1:
        other = next(path for path in parts.values() if path != train)
        raise InputError(f"{other} is not a folder named test or val with the classes of {train.name}.")
    return Parts(_load(_by_class(train), size), _load(_by_class(labelled[0]), size) if labelled else None)


def _is_listed(folder: Path) -> bool:
    """Whether these are Tiny-ImageNet's validation images, of which some are not sorted into class folders."""
    return (folder / _TINY_IMAGENET_LABELS).exists() and any(
        path.parent in (folder, folder / "images") for path in _images(folder)
    )


def _class_folders(folder: Path) -> dict[str, Path]:
    """Scripts that sort Tiny-ImageNet put them beside its folder `images`, which is left empty, or inside that."""
    found = subfolders(folder)
    if "images" in found and not any(_images(found["images"])):
        del found["images"]
    return (found.keys() == {"images"} and subfolders(found["images"])) or found


def _images(folder: Path) -> Iterator[Path]:
    return (path for path in visible_files(folder) if path.suffix.lower() not in _COMPANIONS)


def _by_class(folder: Path) -> dict[Path, str]:
    if _is_listed(folder):
        rows = [line.split() for line in read_text(folder / _TINY_IMAGENET_LABELS).splitlines()]
        paths = {path.name: path for path in _images(folder)}
        return {paths.get(row[0], folder / "images" / row[0]): row[1] for row in rows if len(row) > 1}
    classes = list(_class_folders(folder).values())
    root = classes[0].parent if classes else folder
    inner = [subfolders(each).keys() for each in classes]
    if len(inner) > 1 and len(shared := sorted(inner[0] & inner[1])) > 1:
        raise InputError(
            f"the folders in {folder} each hold {shared[0]} and {shared[1]}, so it is unclear which are the classes. "
            "Put the classes directly in it, or in train and test."
        )
    found = {}
    for path in _images(folder):
        if path.parent in (folder, root):
            raise InputError(f"{path} is in no class's folder. Put each class's images in a folder of its name.")
        found[path] = path.relative_to(root).parts[0]
    filled = set(found.values())
    if empty := [path for path in classes if path.name not in filled]:
        raise InputError(f"{empty[0]} holds no images. Fill it, or remove it.")
    if not found:
        raise InputError(f"{folder} holds no images, idx files or JSON files of LEAF.")
    return found


def _load(labels: dict[Path, str], size: int | None) -> Labelled:
    first = _pixels(first_path := next(iter(labels)), size)
    limits.check("the images are too large. Set image_size. Their bytes", first.nbytes * len(labels), limits.DATA_BYTES)
    images = np.empty((len(labels), *first.shape), np.uint8)
    for index, path in enumerate(labels):
        if (pixels := _pixels(path, size)).shape != first.shape:
            sides = [f"{each.shape[2]}x{each.shape[1]}" for each in (first, pixels)]
            raise InputError(f"{first_path} has {sides[0]} pixels, and {path} has {sides[1]}. Set data.image_size.")
        images[index] = pixels
    return Labelled(images, as_texts(list(labels.values())))


def _pixels(path: Path, size: int | None) -> NDArray[Any]:
    try:
        with Image.open(path, formats=_FORMATS) as opened:
            if opened.mode.startswith(("I", "F")):
                raise InputError("it has more than 8 bits a pixel. Scale such images yourself, into an .npz.")
            upright = (ImageOps.exif_transpose(opened) or opened).convert("RGBA")
            image = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image: {describe(error)}") from None
    return np.asarray(ImageOps.fit(image, (size, size)) if size else image).transpose(2, 0, 1)


def grey_if_all_are(train: Labelled, test: Labelled | None) -> Parts:
    """One channel is enough if no image has any colour."""
    if any((image[:1] != image[1:]).any() for part in (train, test) if part for image in part.inputs):
        return Parts(train, test)
    return Parts(Labelled(train.inputs[:, :1], train.labels), test and Labelled(test.inputs[:, :1], test.labels))
