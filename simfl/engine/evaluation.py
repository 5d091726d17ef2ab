"""When the model is evaluated. Evaluation takes no simulated time and runs beside the training."""

import math
from collections import deque
from functools import partial

from simfl.data.client_data import Task, TaskStreams
from simfl.engine.clock import instant_width_s
from simfl.engine.events import Evaluation, Observer, TaskScore
from simfl.engine.server import Coordinator
from simfl.scenario.schema import SUSTAINED_EVALUATIONS, Evaluate
from simfl.training.lazy import Lazy
from simfl.training.problem import Metrics


class Evaluator:
    def __init__(self, grid: Evaluate, server: Coordinator, observer: Observer) -> None:
        self._grid = grid
        self._server = server
        self._observer = observer
        self._version = -1
        self._next_tick = 0
        self._counted: list[int] = []
        self._latest: deque[Lazy[Metrics]] = deque(maxlen=SUSTAINED_EVALUATIONS)

    @property
    def next_time_s(self) -> float:
        """When the clock must next pause for an evaluation."""
        every_s = self._grid.every_s
        return self._next_tick * every_s if every_s and self._server.version != self._version else math.inf

    def evaluate_if_due(self) -> bool:
        grid, server = self._grid, self._server
        counts = [(server.version, grid.versions), (server.uploads, grid.uploads)]
        counted = [count // spacing for count, spacing in counts if spacing]
        is_due, self._counted = counted != self._counted, counted
        if every_s := grid.every_s:  # Ticks that passed while the version stood still are skipped.
            width_s = instant_width_s(server.now_s)
            self._next_tick = max(self._next_tick, math.ceil((server.now_s - width_s) / every_s))
            if self._next_tick * every_s <= server.now_s + width_s:
                self._next_tick, is_due = self._next_tick + 1, True
        return is_due and self.evaluate()

    def evaluate(self) -> bool:
        """Evaluate the current version, unless that has been done."""
        server = self._server
        if server.version == self._version:
            return False
        self._version = server.version
        scores = server.scorer.evaluate(server.served_models())
        self._latest.append(scores)
        row = partial(Evaluation, time_s=server.now_s, version=server.version, uploads=server.uploads)
        server.lazy_graph.watch(scores, lambda metrics: self._observer.evaluated(row(metrics=metrics)))
        return True

    def is_sustained(self, target: float) -> bool:
        # Oldest first: that one is long since computed, and usually settles the matter without a wait.
        accuracies = (self._server.graph.read(scores, default={"accuracy": 0.0})["accuracy"] for scores in self._latest)
        return len(self._latest) == SUSTAINED_EVALUATIONS and all(each >= target for each in accuracies)


class Curriculum(Observer):
    """Scores each client that has ended a task on all its tasks so far, and retires it after its last."""

    def __init__(self, data: TaskStreams, server: Coordinator, observer: Observer) -> None:
        self._data = data
        self._server = server
        self._observer = observer
        self._unscored: list[tuple[int, list[Task]]] = []

    def upload_counted(self, client: int, count: int) -> None:
        ended, into_next = divmod(count, self._data.uploads_per_task)
        if not into_next:
            self._unscored.append((client, self._data.streams[client][:ended]))
        if ended == len(self._data.streams[client]):
            self._server.slots.roster.retired.add(client)

    def job_starting(self, client: int) -> None:
        self.score(only=client)  # Under a buffered rule, the next version might come whole tasks later.

    def version_published(self) -> None:
        self.score()

    def score(self, only: int | None = None) -> None:
        server, waiting = self._server, self._unscored
        self._unscored = [each for each in waiting if only not in (None, each[0])]
        for client, tasks in (each for each in waiting if only in (None, each[0])):
            scores = server.scorer.score_tasks(client, server.whole_model(client), tasks)
            server.lazy_graph.watch(scores, partial(self._report, server.now_s, server.version, client, tasks))

    def _report(self, time_s: float, version: int, client: int, tasks: list[Task], scores: list[Metrics]) -> None:
        for number, (task, metrics) in enumerate(zip(tasks, scores, strict=True), 1):
            score = TaskScore(
                time_s=time_s,
                version=version,
                client=client,
                after_task=len(tasks),
                task=number,
                classes=" ".join(map(str, task.classes)),
                accuracy_known=metrics["accuracy_known"],
                accuracy_unknown=metrics["accuracy"],
            )
            self._observer.task_scored(score)
