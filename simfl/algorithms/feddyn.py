"""FedDyn (Acar et al., 2021): each client's drift r_i enters its loss, and their mean the aggregate."""

from pydantic import NonNegativeFloat, PrivateAttr

from simfl.algorithms.dispatch import Rounds
from simfl.parts import Job, Objective, Server, Step, Update, Weights


class FedDyn(Rounds):
    """w = the plain mean of w_i over the round + the mean of r_i over all clients."""

    _mean_drift: Weights

    def on_start(self, server: Server) -> None:
        self._mean_drift = server.model * 0

    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        for update in updates:
            update.weight = 1 / len(updates)
            self._mean_drift += update.delta * (1 / server.client_count)
        return server.model.blend(updates) + self._mean_drift


class DynamicRegulariser(Objective):
    """The loss gains  alpha <r_i, w_i> + (alpha / 2) |w_i - w|^2."""

    alpha: NonNegativeFloat = 0.01

    _drifts: dict[int, Weights] = PrivateAttr(default_factory=dict)
    """Each client keeps its own. `job.state` is cleared after a diverged job, and the server's mean is not."""
    _zero: Weights

    def on_start(self, server: Server) -> None:
        self._zero = server.model * 0

    def references(self, job: Job) -> dict[str, Weights]:
        return {"start": job.start_model, "drift": self._drifts.get(job.client, self._zero)}

    def on_trained(self, job: Job) -> None:
        job.state["next drift"] = self._drifts.get(job.client, self._zero) + job.trained_change()

    def on_job_end(self, server: Server, job: Job) -> None:
        drift = job.state.pop("next drift", None)
        if job.outcome == "applied":
            self._drifts[job.client] = drift

    def adjust_gradients(self, step: Step) -> None:
        start, drift = step.references["start"], step.references["drift"]
        for name, gradient in step.gradients.items():
            gradient.add_((step.parameters[name] - start[name]).add_(drift[name]), alpha=self.alpha)
