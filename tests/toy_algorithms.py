"""Algorithms that use every freedom of the interface, written as a user would write them."""

import os

from simfl.algorithms import Preset, Routine, ServerRule
from simfl.algorithms.fedasmu.routine import Refresh
from simfl.algorithms.fedasync import FedAsync
from simfl.algorithms.fedavg import FedAvg
from simfl.algorithms.freezing.layerwise import LayerFreezer


class ModelPerClient(ServerRule):
    personal = True
    _models: dict = {}  # noqa: RUF012 (pydantic copies it for each instance)

    def model_for(self, server, client):
        return self._models.get(client, server.model)

    def aggregate(self, server, updates):
        model = server.model
        for update in updates:
            update.weight = 0.5
            model = model.mix(update.model, update.weight)
            self._models[update.client] = model.mix(update.model, 0.5)
        return model


def movement(now, start):
    return sum(float((now[name] - start[name]).abs().sum()) for name in now)


class Restless(Routine):
    """Asks for a model in mid-job, and trains for as long as a trained value says."""

    columns = ("more_steps", "merged_version")

    def run(self, job):
        yield job.train(1)
        moved = job.graph.read(job.graph.compute(movement, job.model, job.start_model), default=0.0)
        request = job.request_model()
        yield job.train(2, until=request)
        if reply := (yield request):
            job.model = job.model.mix(reply.model, 0.5)
            job.log(merged_version=reply.version)
        if "last" in job.state:
            job.model = job.model.mix(job.state["last"], 0.1)
        more_steps = 1 + int(moved * 1e4) % 3
        job.log(more_steps=more_steps)
        yield job.train(more_steps)
        job.state["last"] = job.model


toy = Preset(ModelPerClient, Restless)


class Cut(Routine):
    at: int

    def run(self, job):
        yield job.train(self.at)
        yield job.train()


cut = Preset(FedAsync, Cut)


class CutByReply(Routine):
    columns = ("cut_after", "reply_version")

    def run(self, job):
        request = job.request_model()
        yield job.train(until=request)
        reply = yield request
        job.log(cut_after=job.steps_done, reply_version=reply and reply.version)
        yield job.train()


cut_by_reply = Preset(FedAsync, CutByReply)


class Fickle(FedAsync):
    """Depends on something that is not in the scenario."""

    def trust(self, staleness):
        return float(os.environ["FICKLE_TRUST"])


class Short(Routine):
    steps: int

    def run(self, job):
        yield job.train(self.steps)


short = Preset(FedAsync, Short)


class Doubling(ServerRule):
    def aggregate(self, server, updates):
        return updates[0].model.apply(lambda tensors: {name: 2 * tensor for name, tensor in tensors.items()})


class LoggingLr(Routine):
    columns = ("lr",)

    def run(self, job):
        job.log(lr=job.lr)
        yield job.train()


logging_lr = Preset(FedAvg, LoggingLr)


class Rigged(Refresh):
    """One slot always earns more than the others."""

    best: int

    def _merge(self, job, reply):
        yield from super()._merge(job, reply)
        job.notes["trained"] = 2.0
        return float(job.notes["slot"] == self.best)


rigged = Preset(FedAsync, Rigged)


class FreezingAtVersionOne(LayerFreezer):
    def on_version(self, server):
        self.freeze_for_good(server, [0])
