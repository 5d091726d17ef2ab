"""The user's own code: naming it, loading it, telling its versions apart, and following the state that it keeps."""

from pathlib import Path

OBJECT_PREFIX = "python:"
"""Of the names that stand for objects which a program gave, such as `python:Net@1f3a`."""


def short_name(name: str) -> str:
    """Without the file, or the checksum of an object."""
    if name.startswith(OBJECT_PREFIX):
        return name.removeprefix(OBJECT_PREFIX).partition("@")[0]
    return name.rpartition(".py:")[2]


def split_reference(reference: str) -> tuple[Path, str] | None:
    """The file and the name in `file.py:name`, or None for any other kind of name."""
    file, _, name = reference.rpartition(":")
    return (Path(file), name) if file.endswith(".py") else None
