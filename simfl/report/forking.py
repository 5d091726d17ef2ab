"""One call in a forked copy of this process. It uses no thread, since workers cannot fork beside one."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from typing import Generic, TypeVar

Argument = TypeVar("Argument")
Value = TypeVar("Value")


def can_fork() -> bool:
    return sys.platform == "linux" and threading.active_count() == 1


class Call(Generic[Argument, Value]):
    def __init__(self, function: Callable[[Argument], Value], connection: Connection) -> None:
        self._function = function
        self._connection = connection

    def start(self, argument: Argument) -> Callable[[], Value]:
        """Returns a function that waits for the value."""
        with suppress(ConnectionError):
            self._connection.send(argument)

        def value() -> Value:
            with suppress(EOFError, OSError):
                received: Value = self._connection.recv()
                return received
            return self._function(argument)  # The copy has failed. If this does too, the error is raised here.

        return value


@contextmanager
def forked(
    function: Callable[[Argument], Value], prepare: Callable[[], object] = lambda: None
) -> Iterator[Call[Argument, Value]]:
    """The copy runs `prepare` at once, and then waits for its argument. `function` may only compute."""
    ours, theirs = Pipe()
    if not (process_id := os.fork()):
        try:
            ours.close()  # So that the copy sees the end of its parent.
            prepare()
            theirs.send(function(theirs.recv()))
        finally:
            os._exit(0)
    theirs.close()
    try:
        with closing(ours):
            yield Call(function, ours)
    finally:
        os.kill(process_id, signal.SIGKILL)
        os.waitpid(process_id, 0)
