"""Commands that train nothing, given in this process, which saves the seconds that a new one takes to start."""

import sys

import pytest

from simfl.cli import main


@pytest.fixture
def command(monkeypatch, capsys):
    """A function that gives a command's exit status and all that it printed."""

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["simfl", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, "".join(capsys.readouterr())

    return command
