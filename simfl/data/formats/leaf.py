"""LEAF's JSON (Caldas et al., 2018), in which each user is a client."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl import limits
from simfl.data.dataset import as_texts
from simfl.data.labelled import Labelled, Parts
from simfl.errors import InputError
from simfl.files import subfolders
from simfl.reading.text import parse_json, read_text
from simfl.scenario.data import Data
from simfl.scenario.settings import NUMBER

_FEMNIST_SIDE = 28


def leaf_files(path: Path) -> list[Path]:
    """The training files."""
    return [path] if path.is_file() else _json_files(subfolders(path).get("train", path))


def read_leaf(path: Path, data: Data) -> Parts:
    parts = subfolders(path) if path.is_dir() else {}
    if not {"train", "test"} <= parts.keys():
        files = leaf_files(path)
        tests = [file for file in files if re.search("(?<![a-z])test", file.name.lower())]
        if 0 < len(tests) < len(files):
            return Parts(_read([file for file in files if file not in tests], data), _read(tests, data))
        return Parts(_read(files, data))
    return Parts(_read(leaf_files(path), data), _read(_json_files(parts["test"]), data))


def _json_files(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if path.suffix.lower() == ".json" and path.name[0] != "."]


def _read(files: list[Path], data: Data) -> Labelled:
    inputs, labels, users = [], [], []
    for file in files:
        content = parse_json(read_text(file, limits.DATA_FILE_BYTES), file.name)
        try:
            for user, samples in sorted(content["user_data"].items()):
                if len(samples["x"]) != len(samples["y"]):
                    raise InputError(f"user {user} has {len(samples['x'])} x and {len(samples['y'])} y.")
                inputs += [_inputs(samples["x"])] if samples["x"] else []
                labels += samples["y"]
                users += [user] * len(samples["y"])
        except InputError as error:
            raise InputError(f"{file.name}: {error}") from None
        except (KeyError, TypeError, AttributeError, ValueError, RecursionError):
            raise InputError(f"{file.name} is not LEAF's: 'user_data' must give each user an 'x' and a 'y'.") from None
    if len({each.shape[1:] for each in inputs}) != 1:
        raise InputError("its users' samples differ in shape." if inputs else "it holds no samples.")
    if data.is_regression:
        labels = [label if isinstance(label, list) else [label] for label in labels]
        if len(set(map(len, labels))) > 1 or any(isinstance(each, list | dict) for label in labels for each in label):
            raise InputError("each 'y' must be one number, or a list of as many numbers as the others.")
    elif not all(isinstance(label, str | int | float) for label in labels):
        raise InputError("each 'y' must be one class. To predict several numbers, set data.task to regression.")
    rows = np.concatenate(inputs)
    if rows.shape[1:] == (_FEMNIST_SIDE**2,) and data.kind != "series":
        rows = rows.reshape(-1, _FEMNIST_SIDE, _FEMNIST_SIDE)
    return Labelled(rows, np.array(labels), as_texts(users))


def _is_number(value: Any) -> bool:
    return not isinstance(value, str) or bool(re.fullmatch(NUMBER, value))


def _inputs(samples: list[Any]) -> NDArray[Any]:
    if isinstance(first := samples[0], list) and not all(map(_is_number, first)):
        if len(first) not in (5, 6) or not _is_number(first[0]):
            raise InputError("its samples are lists of words. Join each into one text.")
        samples = [tweet[4] for tweet in samples]  # Sent140: id, date, query, user, text.
    if isinstance(samples[0], str):
        if samples[0].lower().endswith((".jpg", ".png")):
            raise InputError("its samples are the names of images. Load those with a function: 'data: load.py:load'.")
        return as_texts(samples)
    return np.array(samples, np.float32)
