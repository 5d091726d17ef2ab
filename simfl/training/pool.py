"""Workers that hold next to no queue, so that the parent decides what each does next."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import wait
from typing import Any, Protocol

from simfl.errors import RunError
from simfl.training.cache import ProcessCache
from simfl.training.worker import MOST_TASKS, Worker, perform


class WorkerDied(RunError):
    def __init__(self, ticket: Any, exit_code: int | None) -> None:
        super().__init__(
            f"a worker process died with exit code {exit_code}. If the machine ran out of memory, lower -j. "
            "Repeat the command to go on from the last checkpoint."
        )
        self.ticket = ticket


class Pool(Protocol):
    size: int

    @property
    def idle_count(self) -> int: ...

    @property
    def has_room(self) -> bool:
        """Whether a task could start, or wait behind a running one."""

    def submit(self, ticket: Any, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        """Give a task to the worker that has the fewest."""

    def can_collect(self, within_s: float) -> bool:
        """Whether `collect` would go ahead at once, after waiting at most so long for that."""

    def collect(self) -> tuple[Any, Any]:
        """Wait for any started task, and return its ticket and value."""

    def reset(self) -> None:
        """Forget the tasks that have been started, so that another run can begin."""


@contextmanager
def open_pool(size: int, cache: ProcessCache) -> Iterator[Pool]:
    if size == 1:
        yield InProcess(cache)
        return
    pool = Processes(size, cache)
    try:
        yield pool
    finally:
        pool.close()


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
        return sum(len(worker.tasks) for worker in self._workers) < MOST_TASKS * self.size

    def submit(self, ticket: Any, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        while len(self._workers) < self.size:
            self._workers.append(Worker(self._cache))
        min(self._workers, key=lambda worker: len(worker.tasks)).give(ticket, (function, arguments))

    def can_collect(self, within_s: float) -> bool:
        return bool(wait(list(self._busy()), within_s))

    def collect(self) -> tuple[Any, Any]:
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
        for worker in [worker for worker in self._workers if worker.tasks]:
            self._workers.remove(worker)
            worker.stop()

    def close(self) -> None:
        while self._workers:
            self._workers.pop().stop()

    def _busy(self) -> dict[Any, Worker]:
        """By the connection on which each will answer next."""
        return {worker.tasks[0][1].connection: worker for worker in self._workers if worker.tasks}
