"""MOON (Li, He and Song, 2021): pull each representation towards the global model's, and from the client's last."""

from typing import Any

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn.functional import cosine_similarity, softplus

from simfl.parts import InputError, Job, Objective, Scheduled, Server, Step, Weights


def contrast(z: Tensor, z_global: Tensor, z_previous: Tensor, temperature: float) -> Tensor:
    return softplus((cosine_similarity(z, z_previous) - cosine_similarity(z, z_global)) / temperature).mean()


class Moon(Objective):
    mu: Scheduled[NonNegativeFloat] = 5.0
    temperature: PositiveFloat = 0.5

    _head_layer: str = ""

    def on_start(self, server: Server) -> None:
        if len(server.workload.layers) < 2:
            raise InputError("MOON contrasts what goes into the last layer, and this model has no layer before it.")
        self._head_layer = server.workload.head_layer

    def references(self, job: Job) -> dict[str, Weights]:
        previous = job.state.get("previous_model")
        return {"global": job.start_model, "previous": previous} if previous and self.mu else {}

    def references_to_run(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return ("global", "previous") if "previous" in names else ()

    def batch_extras(self, job: Job) -> dict[str, Any]:
        return {"head_layer": self._head_layer}

    def on_trained(self, job: Job) -> None:
        job.state["previous_model"] = job.model

    def loss(self, step: Step) -> Tensor:
        if "previous" not in step.references:
            return step.cross_entropy()
        head = step.extras["head_layer"]
        z_global, z_previous = (step.outputs_and_features(head, name)[1] for name in ("global", "previous"))
        scores, z = step.outputs_and_features(head)
        return step.cross_entropy(scores) + self.mu * contrast(z, z_global, z_previous, self.temperature)
