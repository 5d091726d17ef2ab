"""When the model is evaluated. Evaluation takes no simulated time and runs beside the training."""

import math
from collections import deque

from simfl.engine.clock import Ticks
from simfl.engine.events import Evaluation, Observer
from simfl.engine.server import Server
from simfl.scenario.schema import SUSTAINED_EVALUATIONS, Evaluate
from simfl.training.lazy import Lazy


class Evaluator:
    def __init__(self, grid: Evaluate, server: Server, observer: Observer) -> None:
        self._grid = grid
        self._server = server
        self._observer = observer
        self._version = -1
        self._ticks = Ticks(grid.every_s) if grid.every_s else None
        self._counted: list[int] = []
        self._latest: deque[Lazy[list[float]]] = deque(maxlen=SUSTAINED_EVALUATIONS)

    @property
    def next_time_s(self) -> float:
        """When the clock must next pause for an evaluation."""
        return self._ticks.next_s if self._ticks and self._server.version != self._version else math.inf

    def evaluate_if_due(self) -> bool:
        grid, server = self._grid, self._server
        counts = [(server.version, grid.versions), (server.uploads, grid.uploads)]
        counted = [count // spacing for count, spacing in counts if spacing]
        is_due, self._counted = counted != self._counted, counted
        if self._ticks:
            is_due |= self._ticks.take(server.env.now)
        return is_due and self.evaluate()

    def evaluate(self) -> bool:
        """Evaluate the current version, unless that has been done."""
        server = self._server
        if server.version == self._version:
            return False
        self._version = version = server.version
        time_s, uploads = float(server.env.now), server.uploads
        scores = server.workload.evaluate(server.served_models())
        self._latest.append(scores)
        server.graph.watch(
            scores,
            lambda mean: self._observer.evaluated(Evaluation(time_s, version, mean[0], mean[1], uploads)),
        )
        return True

    def is_sustained(self, target: float) -> bool:
        # Oldest first: that one is long since computed, and usually settles the matter without a wait.
        accuracies = (self._server.graph.read(scores, default=[0.0, 0.0])[0] for scores in self._latest)
        return len(self._latest) == SUSTAINED_EVALUATIONS and all(each >= target for each in accuracies)
