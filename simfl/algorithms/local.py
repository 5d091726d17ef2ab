"""Training alone, and one head for each task: the baselines of personal and continual learning."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from simfl.parts import InputError, Job, Objective, Server, ServerRule, Step, Tensors, Update, Weights


class Local(ServerRule):
    """Nothing travels, and no client waits for another."""

    personal = True

    def on_start(self, server: Server) -> None:
        server.set_staleness_bound(None, "drop")  # What is not sent cannot be stale.

    def travels(self, name: str) -> bool:
        return False

    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        for update in updates:
            update.weight = 0.0
        return server.model


class TaskHeads(Objective):
    """A task's head is the last layer's rows for its classes. Only the current one trains."""

    needs_classes = True
    _class_count: int = 0

    def on_start(self, server: Server) -> None:
        self._class_count = server.workload.class_count
        if server.train.label_smoothing:
            raise InputError("label_smoothing would reach the heads of other tasks. Leave it out.")

    def on_dispatch(self, server: Server, job: Job) -> None:
        if not job.tasks:
            raise InputError("this needs task streams. Give the scenario 'tasks'.")
        if server.train.weight_decay:
            job.notes["last_layer"] = next(reversed(server.workload.layers_of(job.client).values()))

    def batch_extras(self, job: Job) -> dict[str, Any]:
        return super().batch_extras(job) | {"in_task": np.isin(range(self._class_count), job.tasks[-1].classes)}

    def on_trained(self, job: Job) -> None:
        if names := job.notes.get("last_layer"):  # The other rows have no gradient, but they decay.
            job.model = job.model.apply(_restore_other_rows, job.start_model, names, job.tasks[-1].classes)

    def loss(self, step: Step) -> Tensor:
        return step.cross_entropy(step.model(step.inputs).masked_fill(~step.extras["in_task"], -torch.inf))


def _restore_other_rows(trained: Tensors, start: Tensors, names: tuple[str, ...], classes: tuple[int, ...]) -> Tensors:
    restored = {name: start[name].clone() for name in names}
    for name, tensor in restored.items():
        tensor[list(classes)] = trained[name][list(classes)]
    return trained | restored
