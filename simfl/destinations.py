"""Checking where a command is told to write, before it does any work."""

from pathlib import Path

from simfl.errors import InputError
from simfl.files import write_text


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
