"""Workers that take one task at a time, so that the parent decides what each does next."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, Protocol

import torch

from simfl.errors import RunError, describe
from simfl.training.host import keep_freed_memory, repeatable_torch
from simfl.training.lazy import Node
from simfl.training.messages import Channel
from simfl.training.workspace import Workspace

_PARENT_CHECK_INTERVAL_S = 0.2


class Pool(Protocol):
    size: int

    @property
    def idle_count(self) -> int: ...

    def submit(self, node: Node, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        """Start a task on an idle worker."""

    def collect(self) -> tuple[Node, Any]:
        """Wait for any started task, and return its node and value."""

    def reset(self) -> None:
        """Forget the tasks that have been started, so that another run can begin."""


@contextmanager
def open_pool(size: int, workspace: Workspace) -> Iterator[Pool]:
    if size == 1:
        yield InProcess(workspace)
        return
    pool = Processes(size, workspace)
    try:
        yield pool
    finally:
        pool.close()


class InProcess:
    """A pool of one: the calling process itself."""

    size = 1

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._task: tuple[Node, Callable[..., Any], tuple[Any, ...]] | None = None

    @property
    def idle_count(self) -> int:
        return int(self._task is None)

    def submit(self, node: Node, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._task = (node, function, arguments)

    def collect(self) -> tuple[Node, Any]:
        assert self._task
        node, function, arguments = self._task
        self._task = None
        return node, function(self._workspace, *arguments)

    def reset(self) -> None:
        self._task = None


@dataclass(eq=False)
class _Worker:
    process: BaseProcess
    channel: Channel


class Processes:
    """Worker processes, started as they are needed and kept from run to run."""

    def __init__(self, size: int, workspace: Workspace) -> None:
        self.size = size
        self._workspace = workspace
        self._idle: list[_Worker] = []
        self._busy: dict[_Worker, Node] = {}

    @property
    def idle_count(self) -> int:
        return self.size - len(self._busy)

    def submit(self, node: Node, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        if not self._idle:
            self._idle = [_start_worker(self._workspace) for _ in range(self.idle_count)]
        worker = self._idle.pop()
        self._busy[worker] = node
        try:
            worker.channel.send((function, arguments))
        except OSError:
            raise _died(worker) from None

    def collect(self) -> tuple[Node, Any]:
        ready = wait([worker.channel.connection for worker in self._busy])
        worker = next(worker for worker in self._busy if worker.channel.connection in ready)
        try:
            value = worker.channel.receive()
        except (EOFError, OSError):
            raise _died(worker) from None
        self._idle.append(worker)
        node = self._busy.pop(worker)
        if isinstance(value, RunError):
            raise value
        return node, value

    def reset(self) -> None:
        for worker in self._busy:
            _stop(worker)
        self._busy.clear()

    def close(self) -> None:
        self.reset()
        while self._idle:
            _stop(self._idle.pop())


def _start_worker(workspace: Workspace) -> _Worker:
    # A forked worker starts at once, and shares PyTorch and the data with its parent. But neither other
    # threads nor autograd's threads for a GPU survive a fork.
    can_fork = sys.platform == "linux" and threading.active_count() == 1 and not torch.accelerator.is_available()
    context: Any = multiprocessing.get_context("fork") if can_fork else _fresh_context()
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, os.getpid(), workspace if can_fork else None), daemon=True)
    with _interrupts_blocked():
        process.start()
    theirs.close()
    return _Worker(process, Channel.offer(ours, process.pid))


def _fresh_context() -> Any:
    """Unlike multiprocessing's spawn, loky does not run the user's script again in each worker."""
    from loky.backend.context import get_context

    return get_context("loky")


@contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """Ctrl-C is for the parent alone. A child inherits this mask, so it is covered while it starts."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _stop(worker: _Worker) -> None:
    worker.process.terminate()
    worker.process.join()
    worker.channel.close()


def _died(worker: _Worker) -> RunError:
    worker.process.join(timeout=5)
    return RunError(
        f"a worker process died with exit code {worker.process.exitcode}. If the machine ran out of memory, "
        "lower -j. Repeat the command to go on from the last checkpoint."
    )


def _serve(connection: Connection, parent_id: int, inherited: Workspace | None) -> None:
    gc.freeze()  # A collection would touch, and so copy, every page that is shared with the parent.
    keep_freed_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(parent_id,), daemon=True).start()
    workspace = inherited or Workspace()
    with repeatable_torch(), suppress(EOFError, ConnectionError):
        channel = Channel.accept(connection)
        while connection.poll(timeout=None):
            try:
                function, arguments = channel.receive()
                value = function(workspace, *arguments)
            except Exception as error:
                value = RunError(describe(error))
                value.add_note(traceback.format_exc())
            channel.send(value)


def _exit_with_parent(parent_id: int) -> None:
    """Even after SIGKILL, and even in the middle of a long task."""
    while os.getppid() == parent_id:
        time.sleep(_PARENT_CHECK_INTERVAL_S)
    os._exit(1)
