"""The server's side: a generator for each client, taught by the others' through one-by-one distillation (O2D).

With a 1 appended to each feature e, F_j as client j's generator, and C_j as the mean of e e^T over its features:

    F_i = (sum_(j != i) F_j C_j + lambda F_i) (sum_(j != i) C_j + lambda I)^-1
"""

from statistics import fmean
from typing import Literal

import torch
from pydantic import Field, PositiveFloat, PrivateAttr
from torch import Tensor

from simfl.algorithms.dispatch import Rounds
from simfl.parts import Job, Lazy, Server, ServerRule, Tensors, Update, Weights, blend_tensors

WEIGHT, BIAS = "generator.weight", "generator.bias"


def lesson(generator: Tensors, features: Tensors) -> Tensors:
    """What one upload teaches the others: F C and C."""
    extended = torch.nn.functional.pad(features["rows"].double(), (0, 1), value=1.0)
    moments = extended.T @ extended / len(extended)
    return {"outputs": _matrix(generator) @ moments, "moments": moments}


def distil(own: Tensors, lessons: list[Tensors], closeness: float) -> Tensors:
    matrix = _matrix(own)
    identity = torch.eye(matrix.shape[1], dtype=matrix.dtype, device=matrix.device)
    outputs = sum((each["outputs"] for each in lessons), closeness * matrix)
    moments = sum((each["moments"] for each in lessons), closeness * identity)
    solved = torch.linalg.solve(moments, outputs, left=False).float()
    return {WEIGHT: solved[:, :-1].contiguous(), BIAS: solved[:, -1].contiguous()}


def _matrix(generator: Tensors) -> Tensor:
    return torch.column_stack([generator[WEIGHT], generator[BIAS]]).double()


class DistilOnArrival(ServerRule):
    """Our extension: each arrival is distilled at once, against the latest upload of every other client."""

    personal = True
    needs_classes = True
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
        for update in updates:
            update.weight = 1.0
            if self.sharing == "average":
                self._latest[update.client] = update.model
            elif features := update.attachments.get("features"):
                self._latest[update.client] = server.graph.compute(lesson, update.model, features)
        self._generators |= {update.client: self._taught(update) for update in updates}
        if self.score_sharing and self.sharing != "none":
            self._score(server, updates)
        return server.model

    def _taught(self, update: Update) -> Weights:
        others = [each for client, each in sorted(self._latest.items()) if client != update.client]
        if self.sharing == "average":
            update.weight = 1 / (len(others) + 1)
            return update.model.apply(blend_tensors, others, [update.weight] * len(others))
        return update.model.apply(distil, others, self.closeness) if others else update.model

    def _score(self, server: Server, updates: list[Update]) -> None:
        scores = [
            (update, column, server.score_tasks(update.client, generator, update.notes["tasks_met"]))
            for update in updates
            for column, generator in zip(self.columns, (update.model, self._generators[update.client]), strict=True)
        ]
        for update, column, rows in scores:
            if tasks := server.graph.read(rows, default=[], decides_timing=False):
                update.log(**{column: fmean(task["accuracy_known"] for task in tasks)})


class DistilInRounds(DistilOnArrival, Rounds):
    """The paper's form: after each round, against that round's uploads."""

    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        self._latest.clear()
        return super().aggregate(server, updates)
