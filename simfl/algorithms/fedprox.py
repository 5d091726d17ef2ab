"""FedProx (Li et al., 2020): FedAvg, with  (mu / 2) |w_i - w_start|^2  added to the local loss."""

from pydantic import NonNegativeFloat

from simfl.parts import Job, Objective, Scheduled, Step, Weights

MU_NOTE = "proximal mu"
"""The key of `update.notes` that tells a rule how strongly the job was held back."""


class Proximal(Objective):
    mu: Scheduled[NonNegativeFloat] = 0.01

    def references(self, job: Job) -> dict[str, Weights]:
        return {"start": job.start_model}

    def on_trained(self, job: Job) -> None:
        job.notes[MU_NOTE] = self.mu

    def adjust_gradients(self, step: Step) -> None:
        start = step.references["start"]
        for name, gradient in step.gradients.items():
            gradient.add_(step.parameters[name] - start[name], alpha=self.mu)
