"""When the model is evaluated, and whether it has met the target."""

import math
from collections import deque
from functools import partial

from simfl.engine.clock import instant_width_s
from simfl.engine.events import Evaluation, Observer
from simfl.engine.server import Coordinator
from simfl.scenario.metrics import find_metric
from simfl.scenario.schema import SUSTAINED_EVALUATIONS, Scenario
from simfl.training.lazy import Lazy
from simfl.training.metrics import Metrics
from simfl.training.scoring import Pass

_MOST_LOSSES_HELD = 64
"""More are folded into one, so that memory does not follow the spacing of evaluations."""


class Evaluator(Observer):
    """An evaluation takes no simulated time, and runs beside the training."""

    def __init__(self, scenario: Scenario, server: Coordinator, observer: Observer) -> None:
        self._scenario = scenario
        self._grid = scenario.evaluation_grid
        self._server = server
        self._observer = observer
        self._version = -1
        self._next_tick = 0
        self.next_tick_s = 0.0 if self._grid.every_s else math.inf
        self._counted = (-1, -1) if self._grid.versions or self._grid.uploads else (0, 0)
        self._latest: deque[Lazy[Metrics]] = deque(maxlen=SUSTAINED_EVALUATIONS)
        self._losses: list[tuple[Lazy[float], int]] = []
        """Of the updates since the last evaluation, each with the number of samples that it is a mean of."""
        self.last_passes: list[Lazy[Pass]] = []

    @property
    def next_time_s(self) -> float:
        """When the clock must next pause for an evaluation."""
        return self.next_tick_s if self._server.version != self._version else math.inf

    def update_accepted(self, train_loss: Lazy[float] | None, samples: int) -> None:
        if train_loss is not None and not (graph := self._server.lazy_graph).is_plan:
            self._losses.append((train_loss, samples))
            if len(self._losses) == _MOST_LOSSES_HELD:
                graph.start(mean := graph.compute(_mean_loss, self._losses))
                self._losses = [(mean, sum(count for _, count in self._losses))]

    def evaluate_if_due(self) -> bool:
        grid, server = self._grid, self._server
        versions, uploads = grid.versions, grid.uploads
        counted = server.version // versions if versions else 0, server.uploads // uploads if uploads else 0
        is_due, self._counted = counted != self._counted, counted
        if every_s := grid.every_s:  # Ticks that passed while the version stood still are skipped.
            width_s = instant_width_s(server.now_s)
            self._next_tick = max(self._next_tick, math.ceil((server.now_s - width_s) / every_s))
            if self._next_tick * every_s <= server.now_s + width_s:
                self._next_tick, is_due = self._next_tick + 1, True
            self.next_tick_s = self._next_tick * every_s
        return is_due and self.evaluate()

    def evaluate(self) -> bool:
        """Evaluate the current version, unless that has been done."""
        server, graph = self._server, self._server.lazy_graph
        if server.version == self._version:
            return False
        self._version = server.version
        tested, self.last_passes = server.scorer.evaluate(graph, server.served_models())
        scores, self._losses = graph.compute(_with_train_loss, tested, self._losses), []
        self._latest.append(scores)
        row = partial(Evaluation, time_s=server.now_s, version=server.version, uploads=server.uploads)
        graph.watch(scores, lambda metrics: self._observer.evaluated(row(metrics=metrics)))
        return True

    def has_sustained_target(self) -> bool:
        target, metric = self._scenario.target, self._scenario.target_metric
        assert target and metric

        def meets_target(scores: Lazy[Metrics]) -> bool:
            metrics = self._server.graph.read(scores, default={metric.name: math.nan})
            return bool(metric.meets(metrics[find_metric(metric.name, metrics)], target.value))

        # Oldest first: that one is long since computed, and usually settles the matter without a wait.
        return len(self._latest) == SUSTAINED_EVALUATIONS and all(map(meets_target, self._latest))


def _mean_loss(losses: list[tuple[float, int]]) -> float:
    samples = sum(count for _, count in losses)
    return sum(loss * count for loss, count in losses) / samples if samples else math.nan


def _with_train_loss(metrics: Metrics, losses: list[tuple[float, int]]) -> Metrics:
    return metrics | {"train_loss": _mean_loss(losses)}
