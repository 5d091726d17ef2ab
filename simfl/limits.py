"""The most that simfl takes. Each is far above real use, so that a slip is refused at once and does not hang."""

from pathlib import Path

from simfl.errors import InputError

YAML_BYTES = 4 * 10**6
YAML_DEPTH = 32
YAML_VALUES = 10**6
"""The values of one file, with every alias written out."""
TRACE_BYTES = 250 * 10**6
DATA_FILE_BYTES = 4 * 10**9
"""The size of one CSV or JSON file of data."""
DATA_BYTES = 64 * 10**9
"""The size of any other data, unpacked."""
WINDOW_BYTES = 4 * 10**9
"""The size of all the windows that are cut from a table."""
CLASSES = 100_000
CLIENTS = 10**7
RUNS = 100_000
TRIALS = 1000
"""Of `simfl tune`, for each algorithm."""
STEPS = 10**7
"""The steps that a routine asks for at once."""


def check(what: str, amount: int, limit: int) -> None:
    if amount > limit:
        raise InputError(f"{what}: {amount:,}, and the limit is {limit:,}.")


def check_file(path: Path, limit_bytes: int) -> None:
    check(f"{path} is too large. Its bytes", path.stat().st_size, limit_bytes)
