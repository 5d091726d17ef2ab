"""The two kinds of fault that users are told about without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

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


def describe(error: Exception) -> str:
    """One line on an exception. Ours speak for themselves; others need their type."""
    return str(error) if isinstance(error, InputError | RunError) else f"{type(error).__name__}: {error}"
