"""Training alone, and one head for each task: the baselines of personal and continual learning."""

import torch
from torch import Tensor

from simfl.engine.job import Job
from simfl.engine.parts import Objective, ServerRule, Update
from simfl.engine.server import Server
from simfl.engine.staleness import StalenessBound
from simfl.errors import InputError
from simfl.training.arithmetic import Tensors
from simfl.training.steps import Step
from simfl.training.weights import Weights


class Local(ServerRule):
    """Nothing travels, and no client waits for another."""

    personal = True

    def on_start(self, server: Server) -> None:
        server.bound = StalenessBound(None, "drop")  # What is not sent cannot be stale.

    def travels(self, name: str) -> bool:
        return False

    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        for update in updates:
            update.weight = 0.0
        return server.model


class TaskHeads(Objective):
    """A task's head is the last layer's rows for its classes. Only the current one trains."""

    def on_start(self, server: Server) -> None:
        if not server.workload.streams:
            raise InputError("this needs task streams. Give the scenario 'tasks'.")
        if server.train.label_smoothing:
            raise InputError("label_smoothing would reach the heads of other tasks. Leave it out.")

    def on_dispatch(self, server: Server, job: Job) -> None:
        if server.train.weight_decay:
            job.notes["last_layer"] = next(reversed(server.workload.layers_of(job.client.number).values()))

    def on_trained(self, job: Job) -> None:
        if names := job.notes.get("last_layer"):  # The other rows have no gradient, but they decay.
            job.model = job.model.apply(_restore_other_rows, job.start_model, names, job.tasks[-1].classes)

    def loss(self, step: Step) -> Tensor:
        assert step.in_task is not None
        return step.cross_entropy(step.model(step.inputs).masked_fill(~step.in_task, -torch.inf))


def _restore_other_rows(trained: Tensors, start: Tensors, names: tuple[str, ...], classes: tuple[int, ...]) -> Tensors:
    restored = {name: start[name].clone() for name in names}
    for name, tensor in restored.items():
        tensor[list(classes)] = trained[name][list(classes)]
    return trained | restored
