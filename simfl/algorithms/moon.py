"""MOON (Li, He and Song, 2021): pull each representation towards the global model's, and from the client's last."""

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn.functional import cosine_similarity, softplus

from simfl.engine.job import Job
from simfl.engine.parts import Objective
from simfl.engine.server import Server
from simfl.errors import InputError
from simfl.scenario.schedules import Scheduled
from simfl.training.steps import Step
from simfl.training.weights import Weights


def contrast(z: Tensor, z_global: Tensor, z_previous: Tensor, temperature: float) -> Tensor:
    return softplus((cosine_similarity(z, z_previous) - cosine_similarity(z, z_global)) / temperature).mean()


class Moon(Objective):
    mu: Scheduled[NonNegativeFloat] = 5.0
    temperature: PositiveFloat = 0.5

    def on_start(self, server: Server) -> None:
        if len(server.workload.layers) < 2:
            raise InputError("MOON contrasts what goes into the last layer, and this model has no layer before it.")

    def references(self, job: Job) -> dict[str, Weights]:
        previous = job.state.get("previous_model")
        return {"global": job.start_model, "previous": previous} if previous and self.mu else {}

    def references_to_run(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return ("global", "previous") if "previous" in names else ()

    def on_trained(self, job: Job) -> None:
        job.state["previous_model"] = job.model

    def loss(self, step: Step) -> Tensor:
        if "previous" not in step.references:
            return step.cross_entropy()
        z_global, z_previous = step.reference_features("global"), step.reference_features("previous")
        scores, z = step.scores_and_features()
        return step.cross_entropy(scores) + self.mu * contrast(z, z_global, z_previous, self.temperature)
