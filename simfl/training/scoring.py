"""Scoring models on test samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from statistics import fmean

import torch
from torch import Tensor

from simfl.data.client_data import DataSource, Task, TaskStreams
from simfl.data.partition import Indices
from simfl.models.seeding import seed_globals
from simfl.randomness import torch_seed
from simfl.training.arithmetic import Tensors
from simfl.training.cache import ProcessCache, Setup
from simfl.training.lazy import Graph, Lazy
from simfl.training.models import ClientModels
from simfl.training.problem import Metrics, Tallies
from simfl.training.resident import ResidentModel
from simfl.training.weights import Weights

_TEST_SLICES = 4  # Fixed, so that sums are taken in the same order whatever the worker count.
_LEAST_SLICE_SAMPLES = 500
_TEST_BATCH_VALUES = 200_000  # Input values per batch: small enough for the activations to stay in cache.


@dataclass(frozen=True)
class Scorer:
    graph: Graph
    models: ClientModels
    data: DataSource
    test_count: int

    def evaluate(self, served: Sequence[Weights]) -> Lazy[Metrics]:
        """Each metric, as a mean over one model for all clients or one for each."""
        if isinstance(self.data, TaskStreams):
            clients = zip(enumerate(self.data.streams), cycle(served), strict=False)
            return self.graph.compute(_mean_of_tasks, [self.score_tasks(n, model, met) for (n, met), model in clients])
        size = max(_LEAST_SLICE_SAMPLES, -(-self.test_count // _TEST_SLICES))
        firsts = range(0, self.test_count, size)
        setups = {model: self.models.setup_of(client) for client, model in enumerate(served)}  # Each is scored once.
        tallies = {
            model: [self.graph.delegate(_tally, setup, model, first, first + size) for first in firsts]
            for model, setup in setups.items()
        }
        return self.graph.compute(_mean_of_tallies, [tallies[model] for model in served])

    def score_tasks(self, client: int, model: Weights, tasks: Sequence[Task]) -> Lazy[list[Metrics]]:
        """For each task: `accuracy_known` among its own classes; `accuracy` and `loss` among those of all the tasks."""
        classes, tests = [task.classes for task in tasks], [task.test for task in tasks]
        return self.graph.delegate(_score_tasks, self.models.setup_of(client), model, classes, tests)


def _mean_of_tasks(clients: list[list[Metrics]]) -> Metrics:
    return {name: fmean(task[name] for client in clients for task in client) for name in ("accuracy", "loss")}


def _mean_of_tallies(models: list[list[Tallies]]) -> Metrics:
    def mean(slices: list[Tallies], name: str) -> float:
        return sum(each[name][0] for each in slices) / sum(each[name][1] for each in slices)

    return {name: fmean(mean(slices, name) for slices in models) for name in models[0][0]}


def _tally(cache: ProcessCache, setup: Setup, tensors: Tensors, first: int, stop: int) -> Tallies:
    return setup.problem.tally(*_scores(cache, setup, tensors, slice(first, stop), first))


def _score_tasks(
    cache: ProcessCache, setup: Setup, tensors: Tensors, classes: list[tuple[int, ...]], tests: list[Indices]
) -> list[Metrics]:
    rows = []
    for own, test in zip(classes, tests, strict=True):
        scores, labels = _scores(cache, setup, tensors, test, 0)
        among = {"accuracy_known": _among(scores, own), "accuracy": _among(scores, sum(classes, ()))}
        row = {name: setup.problem.tally(each, labels)["accuracy"][0] / len(labels) for name, each in among.items()}
        rows.append(row | {"loss": float(setup.problem.loss(among["accuracy"], labels))})
    return rows


def _scores(
    cache: ProcessCache, setup: Setup, tensors: Tensors, chosen: slice | Indices, key: int
) -> tuple[Tensor, Tensor]:
    samples, model = cache.samples(setup), cache.model(setup)
    seed_globals(torch_seed(setup.seed, "evaluation", key), samples.x_test.is_cuda)
    rows = samples.x_test[chosen]
    size = 32 if setup.model.hub else max(32, _TEST_BATCH_VALUES // rows[0].numel() // 32 * 32)
    with model.holding(tensors), torch.no_grad():
        model.module.eval()
        scores = torch.cat([_forward(model, samples.as_inputs(batch)) for batch in rows.split(size)])
    return scores.to(torch.promote_types(scores.dtype, torch.float32)), samples.y_test[chosen]


def _forward(model: ResidentModel, inputs: Tensor) -> Tensor:
    # Some models cannot take a sample alone. Here nothing is priced, so it may as well go through twice.
    return model.forward(inputs) if len(inputs) > 1 else model.forward(torch.cat([inputs, inputs]))[:1]


def _among(scores: Tensor, classes: tuple[int, ...]) -> Tensor:
    chosen = torch.full_like(scores, -torch.inf)
    chosen[:, classes] = scores[:, classes]
    return chosen
