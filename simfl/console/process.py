"""The end of a process that is simfl's own."""

import atexit
import gc
import io
import os
import sys
from contextlib import suppress


def skip_teardown() -> None:
    """When the program has ended, exit with status 0 at once: taking PyTorch's modules apart takes half a second.

    Threads are still waited for, and exit handlers still run.
    """
    atexit.register(_exit_now)


def _exit_now() -> None:
    atexit.unregister(_exit_now)
    atexit._run_exitfuncs()
    if not _is_writing_files():
        with suppress(OSError, ValueError):  # The usual exit reports a stream that cannot be flushed.
            for stream in filter(None, [sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__]):
                stream.flush()
            os._exit(0)


def _is_writing_files() -> bool:
    """A user's code may leave its log for the teardown to flush and close."""
    files = (each for each in gc.get_objects() if type(each) is io.FileIO)
    return any(not file.closed and file.writable() and file.fileno() > 2 for file in files)
