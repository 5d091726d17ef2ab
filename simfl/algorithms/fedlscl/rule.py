"""The server's side: a generator for each client, taught by the others'."""

from statistics import fmean
from typing import Literal

from pydantic import Field, PositiveFloat, PrivateAttr

from simfl.algorithms.fedavg import Rounds
from simfl.algorithms.fedlscl.distillation import BIAS, WEIGHT, distil, lesson
from simfl.engine.job import Job
from simfl.engine.parts import ServerRule, Update
from simfl.engine.server import Server
from simfl.training import arithmetic
from simfl.training.arithmetic import Tensors
from simfl.training.lazy import Lazy
from simfl.training.weights import Weights


class DistilOnArrival(ServerRule):
    """Our extension: each arrival is distilled at once, against the latest upload of every other client."""

    personal = True
    columns = ("accuracy_before_sharing", "accuracy_after_sharing")

    sharing: Literal["o2d", "average", "none"] = "o2d"
    closeness: PositiveFloat = Field(1.0, alias="lambda")
    score_sharing: bool = True

    _generators: dict[int, Weights] = PrivateAttr(default_factory=dict)
    _latest: dict[int, Lazy[Tensors]] = PrivateAttr(default_factory=dict)
    """What each client's latest upload gives the others: its lesson, or for averaging its generator."""

    def travels(self, name: str) -> bool:
        return name in (WEIGHT, BIAS) and self.sharing != "none"

    def model_for(self, server: Server, client: int) -> Weights:
        return self._generators.get(client, server.model)

    def on_dispatch(self, server: Server, job: Job) -> None:
        job.notes |= {"wants_features": self.sharing == "o2d", "tasks_met": len(job.tasks)}

    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        if self.is_synchronous:
            self._latest.clear()
        for update in updates:
            update.weight = 1.0
            if self.sharing == "average":
                self._latest[update.client] = update.model
            elif features := update.attachments.get("features"):  # An interrupted job has sent none.
                self._latest[update.client] = server.graph.compute(lesson, update.model, features)
        self._generators |= {update.client: self._taught(update) for update in updates}
        if self.score_sharing and self.sharing != "none":
            self._score(server, updates)
        return server.model

    def _taught(self, update: Update) -> Weights:
        others = [each for client, each in sorted(self._latest.items()) if client != update.client]
        if self.sharing == "average":
            update.weight = 1 / (len(others) + 1)
            return update.model.apply(arithmetic.blend, others, [update.weight] * len(others))
        return update.model.apply(distil, others, self.closeness) if others else update.model

    def _score(self, server: Server, updates: list[Update]) -> None:
        scores = []
        for update in updates:
            client, generators = update.client, (update.model, self._generators[update.client])
            met = server.workload.streams[client][: update.notes["tasks_met"]]
            for column, generator in zip(self.columns, generators, strict=True):
                rows = server.workload.score_tasks(client, server.holdings.whole(client, generator), met)
                server.graph.start(rows)
                scores.append((update, column, rows))
        for update, column, rows in scores:
            if tasks := server.graph.read(rows, default=[], decides_timing=False):
                update.record.extra[column] = fmean(known for known, _, _ in tasks)


class DistilInRounds(DistilOnArrival, Rounds):
    """The paper's form: after each round, against that round's uploads."""

    is_synchronous = True
