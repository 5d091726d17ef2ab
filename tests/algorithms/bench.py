"""A stand-in server that lets a test hand updates to a rule, and computes at once."""

from types import SimpleNamespace

import torch

from simfl.parts import Update
from simfl.scenario.schema import Train
from simfl.training.lazy import Graph, Lazy, map_leaves, node_of
from simfl.training.weights import Entry, Layout, Weights


class EagerGraph(Graph):
    """Keeps each value in the place of its node."""

    def _add(self, function, arguments, on_worker):
        return function(*map_leaves(arguments, lambda leaf: node_of(leaf) if isinstance(leaf, Lazy) else leaf))

    def read(self, value, default, decides_timing=True):
        return node_of(value)


class Bench:
    def __init__(self, rule, model, shard_sizes=(10, 10)):
        self.in_flight, self.total_shard_size = {}, sum(shard_sizes)
        self.rule = rule
        self.graph = EagerGraph()
        self.model = self.weights(model)
        self.version, self.train = 0, Train()
        self.client_count = self.concurrency = len(shard_sizes)
        self.shard_size = shard_sizes.__getitem__
        rule.on_start(self)

    def staleness_bound(self):
        return None, "drop"

    def set_staleness_bound(self, limit, policy):
        pass

    def weights(self, numbers):
        tensors = self.graph.compute(lambda: {"w": torch.tensor(numbers, dtype=torch.float64)})
        return Weights(tensors, Layout({"w": Entry((len(numbers),), torch.float64)}))

    def update(self, client, model, start=None, staleness=0):
        start = self.weights(start) if start else self.model
        job = SimpleNamespace(client=client, notes={}, lr=0.1)
        self.rule.on_dispatch(self, job)
        return Update(
            client=client,
            model=self.weights(model),
            start_model=start,
            start_version=self.version - staleness,
            staleness=staleness,
            shard_size=self.shard_size(client),
            steps=5,
            lr=job.lr,
            notes=job.notes,
        )

    def aggregate(self, *updates):
        self.model = self.rule.aggregate(self, list(updates))
        self.version += 1
        return node_of(self.model)["w"].tolist()
