"""Scoring models on the test and validation samples. One pass gives every metric."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from statistics import fmean
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from simfl.data.client_data import DataSource, Task, TaskStreams
from simfl.data.dataset import Dataset
from simfl.data.partition import Indices
from simfl.errors import InputError
from simfl.models.seeding import seed_globals
from simfl.randomness import torch_seed
from simfl.scenario.metrics import VALIDATION
from simfl.training.arithmetic import Tensors
from simfl.training.cache import ProcessCache, Setup
from simfl.training.lazy import Graph, Lazy
from simfl.training.metrics import Answered, Array, Judge, Metrics, ScoreTable, judge_of
from simfl.training.models import ClientModels
from simfl.training.own_metrics import MetricFunction
from simfl.training.resident import ResidentModel
from simfl.training.weights import Weights

_TEST_SLICES = 4  # Fixed, so that sums are taken in the same order whatever the worker count.
_LEAST_SLICE_SAMPLES = 500
_TEST_BATCH_VALUES = 200_000  # Input values per batch: small enough for the activations to stay in cache.

Split = Literal["test", "validation"]
Pass = dict[str, Any]
"""What a model made of some samples: its `answers`, its `outputs` if a user's metric needs them, and some `metrics`."""
_TaskTest = tuple[tuple[int, ...], Indices]
"""A task's classes, and the samples that it is scored on."""


class Scores(NamedTuple):
    metrics: Lazy[Metrics]
    passes: list[Lazy[Pass]]
    """Over the test samples: one for all clients, or one for each."""


@dataclass(frozen=True)
class Scorer:
    dataset: Dataset
    data: DataSource
    models: ClientModels
    own_metrics: Sequence[MetricFunction]

    @cached_property
    def judge(self) -> Judge:
        return judge_of(self.dataset)

    @cached_property
    def names(self) -> list[str]:
        """The metrics of an evaluation, but for those by class."""
        on_validation = self._names_of_split if "validation" in self._splits else []
        return [*self._names_of_split, *(VALIDATION + name for name in on_validation)]

    def evaluate(self, graph: Graph, served: Sequence[Weights]) -> Scores:
        """Each metric, as a mean over one model for all clients or one for each."""
        passes, metrics = {}, {}
        for split in self._splits:
            passes[split], chosen = self._passes(graph, served, split)
            judged = {
                each: graph.compute(Scorer._judged, self, split, samples, each)
                for each, samples in dict(zip(passes[split], chosen, strict=True)).items()
            }
            metrics[split] = [judged[each] for each in passes[split]]
        return Scores(graph.compute(Scorer._mean_of_models, self, metrics), passes["test"])

    def score_tasks(self, graph: Graph, client: int, model: Weights, tasks: Sequence[Task]) -> Lazy[list[Metrics]]:
        """For each task: `accuracy_known` among its own classes; `accuracy` and `loss` among those of all the tasks."""
        tests = [(task.classes, task.test) for task in tasks]
        return graph.delegate(_score_tasks, self.models.setup_of(client), model, tests)

    def by_holder(self, passes: Sequence[Pass]) -> Callable[[Indices], ScoreTable]:
        """From an evaluation's passes to a function that scores clients, or groups of them."""
        answers, judge = [each["answers"].cpu().numpy() for each in passes], self.judge
        if isinstance(self.data, TaskStreams):
            samples = [np.concatenate([task.test for task in tasks]) for tasks in self.data.streams]
            clients = np.repeat(np.arange(len(samples)), list(map(len, samples)))
            answered = Answered(clients, np.concatenate(samples), np.concatenate(answers))
        elif (owners := self.data.test_clients) is not None:
            owned = np.flatnonzero(owners >= 0)
            answered = Answered(owners[owned], owned, np.stack(answers)[owners[owned] % len(answers), owned])
        else:
            return lambda holders: judge.without_own_samples(answers, self.data, holders)
        return lambda holders: judge.on_own_samples(answered, holders)

    @property
    def has_own_samples(self) -> bool:
        """Whether the clients have test samples of their own."""
        return isinstance(self.data, TaskStreams) or self.data.test_clients is not None

    @cached_property
    def _splits(self) -> dict[Split, Array]:
        """Each with its labels."""
        test, validation = self.judge.test_labels, self.judge.validation_labels
        return {"test": test} if validation is None else {"test": test, "validation": validation}

    @cached_property
    def _names_of_split(self) -> list[str]:
        return [*self.judge.names, "loss", *(metric.label for metric in self.own_metrics)]

    def _passes(
        self, graph: Graph, served: Sequence[Weights], split: Split
    ) -> tuple[list[Lazy[Pass]], list[Indices | slice]]:
        """Each pass, and the samples that it goes over."""
        labels, keeps_outputs = self._splits[split], bool(self.own_metrics)
        if isinstance(self.data, TaskStreams):
            passes, chosen = [], list[Indices | slice]()
            for (client, tasks), model in zip(enumerate(self.data.streams), cycle(served), strict=False):
                tests = [
                    each.test if split == "test" else np.flatnonzero(np.isin(labels, each.classes)) for each in tasks
                ]
                if not all(map(len, tests)):
                    raise InputError("a task has no validation sample. Raise data.validation_share.")
                setup = self.models.setup_of(client)
                scored = [(task.classes, test) for task, test in zip(tasks, tests, strict=True)]
                passes.append(graph.delegate(_pass_over_tasks, setup, model, split, scored, keeps_outputs))
                chosen.append(np.concatenate(tests))
            return passes, chosen
        size = max(_LEAST_SLICE_SAMPLES, -(-len(labels) // _TEST_SLICES))
        setups = {model: self.models.setup_of(client) for client, model in enumerate(served)}  # Each is scored once.
        whole = {}
        for model, setup in setups.items():
            firsts = range(0, len(labels), size)
            pieces = [graph.delegate(_pass, setup, model, split, at, at + size, keeps_outputs) for at in firsts]
            whole[model] = graph.compute(_joined, pieces)
        return [whole[model] for model in served], [slice(None)] * len(served)

    def _judged(self, split: Split, samples: Indices | slice, made: Pass) -> Metrics:
        labels = self._splits[split][samples]
        metrics = self.judge.metrics(made["answers"].cpu().numpy(), labels)
        for own in self.own_metrics:
            metrics[own.label] = own.score(labels, self.judge.in_own_units(made["outputs"].cpu().numpy()))
        return metrics | dict(made["metrics"])

    def _mean_of_models(self, splits: dict[Split, list[Metrics]]) -> Metrics:
        """A class counts only for the models that are tested on it."""
        means = {}
        for split, models in splits.items():
            prefix, by_class = ("", self.judge.names_by_class) if split == "test" else (VALIDATION, [])
            for name in [*self._names_of_split, *by_class]:
                values = [model[name] for model in models if name in model]
                means[prefix + name] = fmean(values) if values else math.nan
        return means


def _pass(
    cache: ProcessCache, setup: Setup, tensors: Tensors, split: Split, first: int, stop: int, keeps_outputs: bool
) -> dict[str, Any]:
    outputs, labels = _outputs(cache, setup, tensors, split, slice(first, stop), first)
    kept = {"outputs": outputs} if keeps_outputs else {}
    return kept | {"answers": setup.problem.answers(outputs), "loss": setup.problem.total_loss(outputs, labels)}


def _joined(pieces: list[dict[str, Any]]) -> Pass:
    total, count = map(sum, zip(*(piece["loss"] for piece in pieces), strict=True))
    tensors = {name: torch.cat([piece[name] for piece in pieces]) for name in pieces[0] if name != "loss"}
    return tensors | {"metrics": {"loss": total / count if count else math.nan}}


def _pass_over_tasks(
    cache: ProcessCache, setup: Setup, tensors: Tensors, split: Split, tasks: list[_TaskTest], keeps_outputs: bool
) -> Pass:
    """The accuracy and the loss are means over the tasks, whatever their sizes."""
    rows, outputs = _over_tasks(cache, setup, tensors, split, tasks)
    metrics = {name: fmean(row[name] for row in rows) for name in ("accuracy", "loss")}
    outputs = _among(outputs, _all_classes(tasks))
    # A user's metric is called only on finite outputs.
    kept = {"outputs": outputs.clamp(min=torch.finfo(outputs.dtype).min)} if keeps_outputs else {}
    return kept | {"answers": setup.problem.answers(outputs), "metrics": metrics}


def _score_tasks(cache: ProcessCache, setup: Setup, tensors: Tensors, tasks: list[_TaskTest]) -> list[Metrics]:
    return _over_tasks(cache, setup, tensors, "test", tasks)[0]


def _over_tasks(
    cache: ProcessCache, setup: Setup, tensors: Tensors, split: Split, tasks: list[_TaskTest]
) -> tuple[list[Metrics], Tensor]:
    rows, outputs = [], []
    for classes, test in tasks:
        scores, labels = _outputs(cache, setup, tensors, split, test, 0)
        among = {"accuracy_known": _among(scores, classes), "accuracy": _among(scores, _all_classes(tasks))}
        row = {name: int((setup.problem.answers(each) == labels).sum()) / len(labels) for name, each in among.items()}
        rows.append(row | {"loss": float(setup.problem.loss(among["accuracy"], labels))})
        outputs.append(scores)
    return rows, torch.cat(outputs)


def _all_classes(tasks: list[_TaskTest]) -> tuple[int, ...]:
    return tuple(each for classes, _ in tasks for each in classes)


def _outputs(
    cache: ProcessCache, setup: Setup, tensors: Tensors, split: Split, chosen: slice | Indices, key: int
) -> tuple[Tensor, Tensor]:
    """The model's outputs for some samples, and their labels."""
    samples, model = cache.samples(setup), cache.model(setup)
    rows, labels = (each[chosen] for each in samples.held_out[split])
    seed_globals(torch_seed(setup.seed, "evaluation", key), rows.is_cuda)
    size = 32 if setup.model.hub else max(32, _TEST_BATCH_VALUES // rows[0].numel() // 32 * 32)
    with model.holding(tensors, is_private=True), torch.no_grad():
        model.module.eval()
        scores = torch.cat([_forward(model, samples.as_inputs(batch)) for batch in rows.split(size)])
    return scores.to(torch.promote_types(scores.dtype, torch.float32)), labels


def _forward(model: ResidentModel, inputs: Tensor) -> Tensor:
    # Some models cannot take a sample alone. Here nothing is priced, so it may as well go through twice.
    return model.forward(inputs) if len(inputs) > 1 else model.forward(torch.cat([inputs, inputs]))[:1]


def _among(scores: Tensor, classes: tuple[int, ...]) -> Tensor:
    chosen = torch.full_like(scores, -torch.inf)
    chosen[:, classes] = scores[:, classes]
    return chosen
