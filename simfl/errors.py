"""The two kinds of fault that users are told about without a traceback."""

import errno
import re
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import SequenceMatcher
from pathlib import Path

_MOST_NAMES_LISTED = 16
_MOST_EXAMPLES = 5
_LEAST_LIKENESS = 0.8


class InputError(ValueError):
    """A scenario, file or flag is wrong. The message says where, and how to mend it."""


class RunError(RuntimeError):
    """A run could not go on. Its last checkpoint, and every finished run, are kept."""


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Begin the message of any InputError from inside the block with `place`, such as a file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def some_of(items: Sequence[str]) -> str:
    more = f" and {len(items) - _MOST_EXAMPLES:,} more" if len(items) > _MOST_EXAMPLES else ""
    return ", ".join(items[:_MOST_EXAMPLES]) + more


def unknown_name(kind: str, name: object, valid: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, and offer a known one that it narrowly misses."""
    names = sorted(valid)
    message = f"unknown {kind} {name!r}."
    if near := [each for each in names if _is_near_miss(str(name), each)]:
        message += f" Did you mean {max(near, key=lambda each: (_likeness(str(name), each), each))!r}?"
    if 0 < len(names) <= _MOST_NAMES_LISTED:
        message += f" Choose from: {', '.join(names)}."
    return message


def _likeness(written: str, name: str) -> float:
    return SequenceMatcher(None, name.lower(), written.lower()).ratio()


def _is_near_miss(written: str, name: str) -> bool:
    """Whether it is a slip of the fingers, or the name with a word more or less, rather than another thing's name."""
    written, name = written.lower(), name.lower()
    words, written_words = (re.findall(r"[^\W\d_]+|\d+", each) for each in (name, written))
    # In a short name, one wrong letter is a large share. Typos seldom hit the first, so that one makes another word.
    has_one_wrong = len(written) == len(name) > 2 and sum(map(str.__ne__, written, name)) == 1 and written[0] == name[0]
    has_two_swapped = any(written == name[:at] + name[at : at + 2][::-1] + name[at + 2 :] for at in range(len(name)))
    is_part = bool(written_words) and f" {' '.join(written_words)} " in f" {' '.join(words)} "
    has_more_words = written.endswith((f"_{name}", f"-{name}"))
    return _likeness(written, name) >= _LEAST_LIKENESS or has_one_wrong or has_two_swapped or is_part or has_more_words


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
