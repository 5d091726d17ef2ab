"""The rows of updates.csv on their way out."""

from collections import deque
from functools import partial

from simfl.engine.events import JobRecord, Observer
from simfl.training.lazy import Graph, Lazy


class Rows:
    """A row waits for its job's training loss, with those behind it, so that the timeline need not."""

    def __init__(self, graph: Graph, observer: Observer) -> None:
        self._graph = graph
        self._observer = observer
        self._queue: deque[JobRecord] = deque()
        self._lacking_loss: set[JobRecord] = set()

    def expect_loss(self, record: JobRecord, loss: Lazy[float] | None) -> None:
        if loss is not None and not self._graph.is_plan:
            self._lacking_loss.add(record)
            self._graph.watch(loss, partial(self._fill_in, record))

    def add(self, record: JobRecord) -> None:
        if self._queue or record in self._lacking_loss:
            self._queue.append(record)
        else:
            self._observer.job_ended(record)

    def _fill_in(self, record: JobRecord, loss: float) -> None:
        record.train_loss = loss
        self._lacking_loss.remove(record)
        self._send()

    def _send(self) -> None:
        while self._queue and self._queue[0] not in self._lacking_loss:
            self._observer.job_ended(self._queue.popleft())
