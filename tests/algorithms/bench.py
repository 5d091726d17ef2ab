"""A stand-in server that lets a test hand updates to a rule, and computes at once."""

from types import SimpleNamespace

import torch

from simfl.engine.events import JobRecord
from simfl.engine.parts import Update
from simfl.training.lazy import Graph, Lazy, map_leaves
from simfl.training.weights import Layout, Weights


class EagerGraph(Graph):
    """Keeps each value in the place of its node."""

    def _add(self, function, arguments, on_worker):
        return function(*map_leaves(arguments, lambda leaf: leaf.node if isinstance(leaf, Lazy) else leaf))

    def read(self, value, default, decides_timing=True):
        return value.node


class Bench:
    def __init__(self, rule, model, shard_sizes=(10, 10)):
        self.in_flight, self.total_shard_size = {}, sum(shard_sizes)
        self.rule = rule
        self.graph = EagerGraph()
        self.model = self.weights(model)
        self.version = 0
        self.client_count = self.concurrency = len(shard_sizes)
        self.shard_size = shard_sizes.__getitem__
        rule.on_start(self)

    def never_drop(self, limit, policy):
        return limit

    def weights(self, numbers):
        tensors = self.graph.compute(lambda: {"w": torch.tensor(numbers, dtype=torch.float64)})
        return Weights(tensors, Layout({"w": 8 * len(numbers)}, frozenset()))

    def update(self, client, model, start=None, staleness=0):
        start = self.weights(start) if start else self.model
        record = JobRecord(client, "board", 0.0)
        version = self.version - staleness
        job = SimpleNamespace(client=SimpleNamespace(number=client), notes={}, lr=0.1)
        self.rule.on_dispatch(self, job)
        size = self.shard_size(client)
        return Update(client, self.weights(model), start, version, staleness, size, 5, job.lr, job.notes, record)

    def aggregate(self, *updates):
        self.model = self.rule.aggregate(self, list(updates))
        self.version += 1
        return self.model.node["w"].tolist()
