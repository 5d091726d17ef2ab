"""A client's side: consistency with its past self on a buffer, and the buffer's features for the server."""

from typing import Any

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn.functional import mse_loss

from simfl.algorithms.fedlscl.model import EncoderAlone, WithGenerator
from simfl.algorithms.freezing.lora import LoraSettings
from simfl.algorithms.local import TaskHeads
from simfl.parts import Adaptation, Count, Course, Indices, Job, NamedModel, NameOrCode, Routine, Server, Step, Weights


class SmallModels(Routine):
    """Gives each client an encoder with a head, and nothing else."""

    encoders: list[NameOrCode] = Field(["lenet5", "resnet8", "mobilenet-small"], min_length=1)

    _encoders: list[NamedModel]

    def model_post_init(self, context: Any) -> None:
        self._encoders = [NamedModel.read("encoders", name) for name in self.encoders]

    def adaptations(self) -> list[Adaptation]:
        return list(map(EncoderAlone, self._encoders))


class TrainAndDescribe(SmallModels, LoraSettings):
    # One step of Adam moves a generated entry about a hundred times as far as an ordinary LoRA's, and A starts larger.
    alpha: PositiveFloat = 0.002

    def adaptations(self) -> list[Adaptation]:
        return [WithGenerator(encoder, self.lora) for encoder in self._encoders]

    def run(self, job: Job) -> Course:
        yield job.train()
        if job.notes.get("wants_features"):
            job.attachments["features"] = yield job.embed(_features, np.concatenate(job.state["buffer"]))


class Consistency(TaskHeads):
    """Cross-entropy + lambda_E |E - E'|^2 + lambda_W |W - W'|^2, with E' and W' from the end of the previous task."""

    lambda_e: NonNegativeFloat = 1.0
    lambda_w: NonNegativeFloat = 1.0
    buffer_per_class: Count = 20

    def on_dispatch(self, server: Server, job: Job) -> None:
        super().on_dispatch(server, job)
        job.state["buffer"] = [task.exemplars(self.buffer_per_class) for task in job.tasks]

    def references(self, job: Job) -> dict[str, Weights]:
        if len(job.tasks) == 1 or not (self.lambda_e or self.lambda_w):
            return {}
        if job.state.get("taught_task") != len(job.tasks):
            job.state |= {"taught_task": len(job.tasks), "teacher": job.start_model}
        return {"teacher": job.state["teacher"]}

    def references_to_run(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return ("teacher",) if "teacher" in names else ()

    def replay(self, job: Job) -> Indices | None:
        return np.concatenate(job.state["buffer"][:-1]) if self.references(job) else None

    def loss(self, step: Step) -> Tensor:
        if step.replayed is None:
            return super().loss(step)
        student, teacher = step.module(), step.module("teacher")
        student.encoder.eval()  # Or batch-norm's statistics would move the features, unseen by the loss.
        loss, features = super().loss(step), student.encoder(step.replayed)
        with torch.no_grad():
            old_features = teacher.encoder(step.replayed)
        if self.lambda_e:
            loss = loss + self.lambda_e * mse_loss(features, old_features)
        if self.lambda_w:
            with torch.no_grad():
                old_matrices = teacher.generator(old_features)
            loss = loss + self.lambda_w * mse_loss(student.generator(features), old_matrices)
        return loss


def _features(module: Any, inputs: Tensor) -> Any:
    return module.encoder(inputs)
