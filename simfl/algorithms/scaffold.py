"""SCAFFOLD, option II (Karimireddy et al., 2020): control variates c and c_i take the drift out of each local step."""

from pydantic import PrivateAttr

from simfl.algorithms.dispatch import Rounds
from simfl.algorithms.fednova import effective_steps, require_sgd
from simfl.parts import Job, Objective, Server, Step, Tensors, Update, Weights

_SHORTEST_SPAN = 1e-30  # A rate may decay until its inverse overflows, and has long since moved nothing by then.


class Scaffold(Rounds):
    """w += the plain mean of delta_i,  c += sum (c_i' - c_i) / N."""

    _variate: Weights

    def on_start(self, server: Server) -> None:
        super().on_start(server)
        require_sgd(server)
        self._variate = server.model * 0

    def on_dispatch(self, server: Server, job: Job) -> None:
        super().on_dispatch(server, job)
        layout = self._variate.layout
        if untrained := (layout.statistics | server.frozen) & layout.entries.keys():
            self._variate = self._variate.only(frozenset(layout.entries.keys() - untrained))
        job.notes["server variate"] = self._variate

    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        for update in updates:
            update.weight = 1 / len(updates)
            self._variate += update.attachments["variate change"] / server.client_count
        return server.model.add_deltas(updates)


class ControlVariates(Objective):
    """A step uses  gradient - c_i + c.  After k of them,  c_i' = c_i - c - delta_i / (k lr)."""

    _variates: dict[int, Weights] = PrivateAttr(default_factory=dict)
    """Each client keeps its own. `job.state` is kept even if the upload is lost, and c would then miss a change."""
    _zero: Weights
    _momentum: float

    def on_start(self, server: Server) -> None:
        self._zero, self._momentum = server.model * 0, server.train.momentum

    def references(self, job: Job) -> dict[str, Weights]:
        return {"correction": job.notes["server variate"] - self._variates.get(job.client, self._zero)}

    def adjust_gradients(self, step: Step) -> None:
        for name, gradient in step.gradients.items():
            gradient.add_(step.references["correction"][name])

    def on_trained(self, job: Job) -> None:
        variate: Weights = job.notes["server variate"]
        spans = {name: job.lr * effective_steps(job.steps_of(name), self._momentum) for name in variate.layout.entries}
        job.attachments["variate change"] = change = variate.apply(_variate_change, job.trained_change(), spans)
        job.state["next variate"] = change + self._variates.get(job.client, self._zero)

    def on_job_end(self, server: Server, job: Job) -> None:
        variate = job.state.pop("next variate", None)
        if job.outcome == "applied":
            self._variates[job.client] = variate


def _variate_change(variate: Tensors, delta: Tensors, spans: dict[str, float]) -> Tensors:
    """c_i' - c_i, where a span is k lr. A parameter that could not move has shown no gradient, and keeps its c_i."""
    changes = {}
    for name, span in spans.items():
        has_moved = span > _SHORTEST_SPAN  # The same operators either way, since one job's price stands for all.
        changes[name] = (delta[name] * (-1 / span if has_moved else 0.0)).sub_(variate[name], alpha=float(has_moved))
    return changes
