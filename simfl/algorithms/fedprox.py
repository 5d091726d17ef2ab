"""FedProx (Li et al., 2020): FedAvg, with  (mu / 2) |w_i - w_start|^2  added to the local loss."""

from pydantic import NonNegativeFloat
from torch import Tensor

from simfl.parts import Job, Objective, Scheduled, Step, Weights, as_real


class Proximal(Objective):
    mu: Scheduled[NonNegativeFloat] = 0.01

    def references(self, job: Job) -> dict[str, Weights]:
        return {"start": job.start_model}

    def penalty(self, step: Step) -> Tensor | float:
        start = step.references["start"]
        distance = sum(as_real(w - start[name]).square().sum() for name, w in step.parameters.items())
        return self.mu / 2 * distance
