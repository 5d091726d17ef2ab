"""FedProx (Li et al., 2020): FedAvg, with  (mu / 2) |w_i - w_start|^2  added to the local loss."""

from pydantic import NonNegativeFloat

from simfl.parts import Job, Objective, Scheduled, Step, Weights


class Proximal(Objective):
    mu: Scheduled[NonNegativeFloat] = 0.01

    def references(self, job: Job) -> dict[str, Weights]:
        return {"start": job.start_model}

    def adjust_gradients(self, step: Step) -> None:
        start = step.references["start"]
        for name, gradient in step.gradients.items():
            gradient.add_(step.parameters[name] - start[name], alpha=self.mu)
