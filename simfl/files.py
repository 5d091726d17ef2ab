"""Listing and identifying the files that people give, checking where ours go, and writing those whole."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TextIO, TypeVar

from simfl import limits
from simfl.errors import InputError
from simfl.usercode.source import Source

T = TypeVar("T")


def subfolders(folder: Path) -> dict[str, Path]:
    """The visible folders in `folder`, by their names in lower case."""
    return {path.name.lower(): path for path in sorted(folder.iterdir()) if path.is_dir() and _is_visible(path)}


def visible_files(folder: Path) -> Iterator[Path]:
    """The files at any depth, in order, without those that a system leaves behind."""
    for path in filter(_is_visible, sorted(folder.iterdir())):
        if not path.is_dir():
            yield path
        elif not folder.resolve().is_relative_to(path.resolve()):  # A link to a parent would never end.
            yield from visible_files(path)


def _is_visible(path: Path) -> bool:
    return not path.name.startswith(".") and path.name not in ("__MACOSX", "__pycache__")


def content_digest(path: Path) -> str:
    try:
        if path.is_dir():
            listing = [(file.relative_to(path).as_posix(), content_digest(file)) for file in visible_files(path)]
            return hashlib.sha256(ascii(listing).encode()).hexdigest()
        limits.check_file(path, limits.DATA_BYTES)
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None


class ReadOnce(Generic[T]):
    """Reads each file once. Unlike `functools.cache`, it takes what it has read along when it is sent to a worker."""

    def __init__(self, read: Callable[[Path], T]) -> None:
        self._read = read
        self.contents: dict[Path, T] = {}

    def __call__(self, path: Path) -> T:
        if path not in self.contents:
            self.contents[path] = self._read(path)
        return self.contents[path]


class Inputs:
    """A study's input files as they were when it began, so that a later edit cannot slip into a run."""

    def __init__(self) -> None:
        self.digest = ReadOnce(content_digest)
        self.code = ReadOnce(Source.read)
        self.source = ReadOnce(Path.read_bytes)

    def hold(self, name: str, content: bytes) -> None:
        """Keep something that has no file, as the source of that name."""
        self.source.contents[Path(name)] = content


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` once it is wholly on disk, so a kill never leaves half."""
    scratch = path.with_name(f".{path.name}.part")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def growing(path: Path) -> Iterator[TextIO]:
    """A text file whose lines others can read as soon as they are written."""
    with path.open("w", buffering=1, encoding="utf-8", newline="") as file:
        yield file
        os.fsync(file.fileno())


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def check_folder_destination(folder: Path) -> None:
    """Refuse a folder that cannot be made, because something else has its name or a parent's."""
    nearest = next(path for path in (folder, *folder.parents) if path.is_symlink() or path.exists() or not path.name)
    if not nearest.is_dir():
        kind = "a file" if nearest.exists() else "a link that leads nowhere"
        raise InputError(f"cannot write into {folder}: {nearest} is {kind}, not a folder. Choose another path.")


def check_file_destination(file: Path, force: bool, another: str = "another with -o") -> None:
    if file.is_dir():
        raise InputError(f"{file} is a folder, and this command writes one file. Name a file inside it.")
    check_folder_destination(file.parent)
    if file.exists() and not force:
        raise InputError(f"{file} exists. Choose {another}, or replace it with --force.")


def write_new(path: Path, text: str, force: bool) -> Path:
    path = path.expanduser()
    check_file_destination(path, force, "another name")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, text)
    return path
