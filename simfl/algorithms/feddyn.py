"""FedDyn (Acar et al., 2021): each client's drift r_i enters its loss, and their mean the aggregate."""

from pydantic import NonNegativeFloat, PrivateAttr
from torch import Tensor

from simfl.algorithms.dispatch import Rounds
from simfl.parts import Job, Objective, Server, Step, Update, Weights, as_real


class FedDyn(Rounds):
    """w = the plain mean of w_i over the round + the mean of r_i over all clients."""

    _drifts: dict[int, Weights] = PrivateAttr(default_factory=dict)
    _mean_drift: Weights

    def on_start(self, server: Server) -> None:
        self._mean_drift = server.model * 0

    def on_dispatch(self, server: Server, job: Job) -> None:
        # The client could keep this itself, so it is not charged as a download.
        job.notes["drift"] = self._drifts.get(job.client) or server.model * 0

    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        for update in updates:
            update.weight = 1 / len(updates)
            self._drifts[update.client] = update.notes["drift"] + update.delta
            self._mean_drift += update.delta * (1 / server.client_count)
        return server.model.blend(updates) + self._mean_drift


class DynamicRegulariser(Objective):
    """The loss gains  alpha <r_i, w_i> + (alpha / 2) |w_i - w|^2."""

    alpha: NonNegativeFloat = 0.01

    def references(self, job: Job) -> dict[str, Weights]:
        return {"start": job.start_model, "drift": job.notes["drift"]}

    def penalty(self, step: Step) -> Tensor | float:
        start, drift = step.references["start"], step.references["drift"]
        terms = (map(as_real, (w, start[name], drift[name])) for name, w in step.parameters.items())
        return self.alpha * sum((r * w + (w - w_start).square() / 2).sum() for w, w_start, r in terms)
