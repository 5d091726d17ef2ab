"""What the tests of the release share."""

import io
import os
import re
import runpy
import sys
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

DATA = Path(__file__).parent / "data"


def output_of(*arguments):
    """What `python -m simfl ARGUMENTS` prints. It runs in this process, which saves importing PyTorch again."""
    with (
        patch.object(sys, "argv", ["simfl", *map(str, arguments)]),
        patch.dict(os.environ, COLUMNS="300"),
        redirect_stdout(io.StringIO()) as output,
    ):
        try:
            runpy.run_module("simfl", run_name="__main__")
        except SystemExit as stop:
            assert not stop.code, f"simfl {arguments[0]} ended with status {stop.code}"
    return re.sub(r"\x1b\[[\d;]*m", "", output.getvalue())


def missing(released, present):
    """Those of the released names, which white space separates, that are gone."""
    return [name for name in released.split() if name not in present]


def approximately(value, **tolerance):
    """`pytest.approx` for JSON data, which may be nested and hold text."""
    if isinstance(value, dict):
        return {key: approximately(each, **tolerance) for key, each in value.items()}
    if isinstance(value, list):
        return [approximately(each, **tolerance) for each in value]
    return pytest.approx(value, **tolerance) if isinstance(value, float) else value
