"""The two kinds of fault that users are told about without a traceback."""

import errno
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

_MOST_NAMES_LISTED = 16


class InputError(ValueError):
    """A scenario, file or flag is wrong. The message says where, and how to mend it."""


class RunError(RuntimeError):
    """A run could not go on. Its last checkpoint, and every finished run, are kept."""


def unknown_name(kind: str, name: object, valid: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, and offer the nearest one that is."""
    names = sorted(valid)
    message = f"unknown {kind} {name!r}."
    if nearest := get_close_matches(str(name).lower(), names, n=1, cutoff=0.5):
        message += f" Did you mean {nearest[0]!r}?"
    if 0 < len(names) <= _MOST_NAMES_LISTED:
        message += f" Choose from: {', '.join(names)}."
    return message


def describe(error: BaseException) -> str:
    """One line on an exception. Ours speak for themselves; others need their type, and the line of the user's code."""
    if isinstance(error, InputError | RunError):
        return str(error)
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if not is_library(frame.filename)]
    place = f" (in {Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{place}"


def is_library(file_name: str) -> bool:
    """Whether the file is Python's, simfl's or an installed package's."""
    roots = (str(Path(__file__).parent), str(Path(traceback.__file__).parent), "<frozen")
    return file_name.startswith(roots) or "site-packages" in file_name or "dist-packages" in file_name


@contextmanager
def explaining_full_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if not is_full_disk(error):
            raise
        raise RunError(
            f"there is no room left to write in {folder} ({error.strerror}). Finished runs and checkpoints are kept. "
            "Make room, and repeat the command."
        ) from None


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
