"""Parts written against release 0.1.0, which between them use every member that its docs/extending.md lists.

Do not edit them to follow a change in simfl: they stand for the code that users have.
"""

from typing import Literal

import torch
from pydantic import Field
from torch import nn

from simfl.algorithms import Course, Freezer, Job, Objective, Preset, Routine, Server, ServerRule, Step, Update, Weights


def make(input_shape, num_classes):
    """A network with batch-norm, whose first weights do not depend on the seed."""
    layers = [nn.Linear(input_shape[0], 3, bias=False), nn.BatchNorm1d(3), nn.Tanh(), nn.Linear(3, num_classes)]
    network = nn.Sequential(*layers)
    for number, parameter in enumerate(network.parameters()):
        parameter.data = torch.arange(parameter.numel()).add(number).cos().reshape(parameter.shape)
    return network


class Rounds(ServerRule):
    """FedAvg, in each of the ways that `Weights` allows."""

    spelling: Literal["blend", "add_deltas", "mix", "operators", "each", "with_statistics_of"] = "blend"

    def vacancies(self, server: Server) -> int:
        return 0 if len(server.in_flight) or len(server.buffer) else server.concurrency

    def is_ready(self, server: Server) -> bool:
        return len(server.buffer) == server.concurrency

    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        total = sum(update.shard_size for update in updates)
        for update in updates:
            update.weight = update.shard_size / total
        model = server.model
        if self.spelling == "blend":
            return model.blend(updates)
        if self.spelling == "add_deltas":
            return model.add_deltas(updates)
        if self.spelling == "with_statistics_of":
            return (model + _mean_delta(updates)).with_statistics_of(updates, 0.25)
        if self.spelling == "each":
            return model.each(_add_twice, _mean_delta(updates) / 2)
        seen = 0
        for update in updates:
            seen += update.shard_size
            if self.spelling == "mix":
                model = model.mix(update.model, update.shard_size / seen)
            else:
                model = model + (update.model - update.start_model) * update.shard_size / total
        return model


def _mean_delta(updates):
    first, *others = [update.delta * update.weight for update in updates]
    return sum(others, first)


def _add_twice(tensor, half):
    return tensor + 2 * half


class OwnHeads(Rounds):
    def travels(self, name):
        return not name.startswith("3.")


class OwnModels(Rounds):
    personal = True

    def on_start(self, server):
        self._models = [server.model] * server.client_count

    def model_for(self, server, client):
        return self._models[client]

    def aggregate(self, server, updates):
        for update in updates:
            update.weight = 1.0
            self._models[update.client] = update.model
        return server.model


class NearLastModel(Objective):
    """Adds the distance from the client's previous model, and the true class's squared score."""

    strength: float = Field(0.0, ge=0)

    def references(self, job: Job) -> dict[str, Weights]:
        return {"last": job.state.get("last", job.start_model)}

    def on_trained(self, job: Job) -> None:
        job.state["last"] = job.model

    def loss(self, step: Step):
        scores, last = step.model(step.inputs), step.references["last"]
        distance = sum((tensor - last[name]).square().sum() for name, tensor in step.parameters.items())
        true_scores = scores.gather(1, step.labels[:, None])
        return step.cross_entropy(scores) + self.strength * (distance + true_scores.square().mean())


class FirstLayer(Freezer):
    def on_start(self, server):
        server.frozen |= set(next(iter(server.workload.layers.values())))


class FirstLayerInEachJob(Freezer):
    def on_dispatch(self, server, job):
        job.notes["first layer"] = list(next(iter(server.workload.layers.values())))

    def review(self, job):
        job.frozen |= set(job.notes["first layer"])


class HalfTheSteps(Routine):
    def run(self, job: Job) -> Course:
        yield job.train(job.total_steps // 2)


class Slide(Objective):
    """Each step lowers every parameter by the learning rate, so that a run can be followed by hand."""

    def loss(self, step):
        return 0 * step.cross_entropy(step.model(step.inputs)) + sum(each.sum() for each in step.parameters.values())


class Halfway(ServerRule):
    def aggregate(self, server, updates):
        [update] = updates
        update.weight = 0.5
        return server.model.blend(updates)


class AskAfterOneStep(Routine):
    columns = ("steps_before", "steps_after", "reply_version", "draw", "same_draw", "other_draw")

    def run(self, job):
        yield job.train(1)
        job.log(steps_before=job.steps_done)
        if (reply := (yield job.request_model())) is not None:
            job.merge(reply.model, 0.25)
            job.log(reply_version=reply.version)
        yield job.train(job.total_steps - job.steps_done)
        draw, same, other = (job.random(purpose).random() for purpose in ("one", "one", "another"))
        job.log(steps_after=job.steps_done, draw=draw, same_draw=same, other_draw=other)


class Witness(ServerRule):
    """Applies updates in pairs. It logs with each new job what the server holds, and the last update that came."""

    columns = (
        *("version", "uploads", "buffered", "in_flight", "concurrency", "client_count", "versions_heard", "draw"),
        *("last_client", "last_staleness", "last_shard_size", "last_steps", "last_lr", "last_square"),
    )

    def on_start(self, server):
        self._versions, self._last = 0, {}

    def on_arrival(self, server, update):
        self._last = {
            "last_client": update.client,
            "last_staleness": update.staleness,
            "last_shard_size": update.shard_size,
            "last_steps": update.steps,
            "last_lr": update.lr,
            "last_square": server.graph.read(update.delta.dot(update.delta), default=0.0),
        }

    def on_version(self, server):
        self._versions += 1

    def on_dispatch(self, server, job):
        job.log(version=server.version, uploads=server.uploads, versions_heard=self._versions, **self._last)
        job.log(buffered=len(server.buffer), in_flight=len(server.in_flight))
        job.log(concurrency=server.concurrency, client_count=server.client_count)
        job.log(draw=server.random("draw", server.version).random())

    def is_ready(self, server):
        return len(server.buffer) == 2

    def aggregate(self, server, updates):
        for update in updates:
            update.weight = 0.5
        return server.model.add_deltas(updates)


AllFour = Preset(Rounds, HalfTheSteps, NearLastModel, FirstLayer)
