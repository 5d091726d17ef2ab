"""Worker processes. They hold next to no queue, so that the parent decides what each does next."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from itertools import cycle
from multiprocessing import resource_tracker
from multiprocessing.connection import wait
from typing import Any

import torch

from simfl.errors import RunError, describe, is_full_disk
from simfl.models.seeding import seeded_globals
from simfl.training.cache import ProcessCache
from simfl.training.host import keep_freed_memory, repeatable_torch
from simfl.training.messages import Channel

MOST_TASKS = 2
"""One running and one waiting, so that a worker need not pause while the parent takes its result."""

_PARENT_CHECK_INTERVAL_S = 0.2


class Worker:
    """Tasks take its channels in turn, and are done in the order given."""

    def __init__(self, cache: ProcessCache) -> None:
        # A forked worker starts at once, and shares PyTorch and the data with its parent. But neither other
        # threads nor autograd's threads for a GPU survive a fork.
        can_fork = sys.platform == "linux" and threading.active_count() == 1 and not torch.accelerator.is_available()
        context: Any = multiprocessing.get_context("fork") if can_fork else _fresh_context()
        ours, theirs = zip(*(Channel.pair() for _ in range(MOST_TASKS)), strict=True)
        arguments = (theirs, os.getpid(), cache if can_fork else None)
        self._process = context.Process(target=_serve, args=arguments, daemon=True)
        with _interrupts_blocked():
            self._process.start()
        for channel in theirs:
            channel.close()
        self._channels: tuple[Channel, ...] = ours
        self._turns = cycle(self._channels)
        self.tasks: deque[tuple[Any, Channel]] = deque()
        """The ticket and the channel of each task that it has been given."""

    def give(self, ticket: Any, task: Any) -> None:
        channel = next(self._turns)
        self.tasks.append((ticket, channel))
        with suppress(ConnectionError):  # Whoever waits for the result will find it dead.
            channel.send(task)

    def stop(self) -> int | None:
        """Returns the exit code."""
        if self._process.is_alive():
            os.kill(self._process.pid, signal.SIGKILL)
        self._process.join()
        for channel in self._channels:
            channel.close()
        code: int | None = self._process.exitcode
        return code


def perform(function: Callable[..., Any], cache: ProcessCache, arguments: tuple[Any, ...]) -> Any:
    """A task neither sees nor moves the global generators of its process, which with one core are the rule's too."""
    with seeded_globals(0):
        return function(cache, *arguments)


def _fresh_context() -> Any:
    """Unlike multiprocessing's spawn, loky does not run the user's script again in each worker."""
    from loky.backend import resource_tracker as loky_tracker
    from loky.backend.context import get_context

    for tracker in (resource_tracker, loky_tracker):
        tracker.ensure_running()  # Starting one unblocks Ctrl-C, so it must not happen while a worker starts.
    return get_context("loky")


@contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """Ctrl-C is for the parent alone. A child inherits this mask, so it is covered while it starts."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _serve(channels: tuple[Channel, ...], parent_id: int, inherited: ProcessCache | None) -> None:
    gc.freeze()  # A collection would touch, and so copy, every page that is shared with the parent.
    keep_freed_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(parent_id,), daemon=True).start()
    cache = inherited or ProcessCache()
    with repeatable_torch(), suppress(EOFError, ConnectionError):
        for channel in cycle(channels):
            channel.send(_next_result(channel, cache))


def _next_result(channel: Channel, cache: ProcessCache) -> Any:
    """Or the error. In a function of its own, so that no model outlives its task."""
    try:
        function, arguments = channel.receive()
        return perform(function, cache, arguments)
    except Exception as error:
        failure = OSError(*error.args) if is_full_disk(error) else RunError(describe(error))
        failure.add_note(traceback.format_exc())
        return failure


def _exit_with_parent(parent_id: int) -> None:
    """Even after SIGKILL, and even in the middle of a long task."""
    while os.getppid() == parent_id:
        time.sleep(_PARENT_CHECK_INTERVAL_S)
    os._exit(1)


class WorkerDied(RunError):
    def __init__(self, ticket: Any, exit_code: int | None) -> None:
        super().__init__(
            f"a worker process died with exit code {exit_code}. If the machine ran out of memory, lower -j. "
            "Repeat the command to go on from the last checkpoint."
        )
        self.ticket = ticket


class InProcess:
    """A pool of one: the calling process itself."""

    size = 1

    def __init__(self, cache: ProcessCache) -> None:
        self._cache = cache
        self._task: tuple[Any, Callable[..., Any], tuple[Any, ...]] | None = None

    @property
    def idle_count(self) -> int:
        return int(self.has_room)

    @property
    def has_room(self) -> bool:
        return self._task is None

    def submit(self, ticket: Any, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._task = (ticket, function, arguments)

    def can_collect(self, within_s: float) -> bool:
        return True

    def collect(self) -> tuple[Any, Any]:
        assert self._task
        ticket, function, arguments = self._task
        self._task = None
        return ticket, perform(function, self._cache, arguments)

    def reset(self) -> None:
        self._task = None


class Processes:
    """Worker processes, started when they are first needed and kept from run to run."""

    def __init__(self, size: int, cache: ProcessCache) -> None:
        self.size = size
        self._cache = cache
        self._workers: list[Worker] = []

    @property
    def idle_count(self) -> int:
        return self.size - sum(bool(worker.tasks) for worker in self._workers)

    @property
    def has_room(self) -> bool:
        """Whether a task could start, or wait behind a running one."""
        return sum(len(worker.tasks) for worker in self._workers) < MOST_TASKS * self.size

    def submit(self, ticket: Any, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        """Give a task to the worker that has the fewest."""
        while len(self._workers) < self.size:
            self._workers.append(Worker(self._cache))
        min(self._workers, key=lambda worker: len(worker.tasks)).give(ticket, (function, arguments))

    def can_collect(self, within_s: float) -> bool:
        """Whether `collect` would go ahead at once, after waiting at most so long for that."""
        return bool(wait(list(self._busy()), within_s))

    def collect(self) -> tuple[Any, Any]:
        """Wait for any started task, and return its ticket and value."""
        busy = self._busy()
        worker = busy[wait(list(busy))[0]]
        ticket, channel = worker.tasks[0]
        try:
            value = channel.receive()
        except (EOFError, OSError):
            self._workers.remove(worker)
            raise WorkerDied(ticket, worker.stop()) from None
        worker.tasks.popleft()
        if isinstance(value, RunError | OSError):
            raise value
        return ticket, value

    def reset(self) -> None:
        """Forget the tasks that have been started, so that another run can begin."""
        for worker in [worker for worker in self._workers if worker.tasks]:
            self._workers.remove(worker)
            worker.stop()

    def close(self) -> None:
        while self._workers:
            self._workers.pop().stop()

    def _busy(self) -> dict[Any, Worker]:
        """By the connection on which each will answer next."""
        return {worker.tasks[0][1].connection: worker for worker in self._workers if worker.tasks}


Pool = InProcess | Processes


def open_pool(size: int, cache: ProcessCache) -> AbstractContextManager[Pool]:
    return nullcontext(InProcess(cache)) if size == 1 else closing(Processes(size, cache))
