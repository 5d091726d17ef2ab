"""One run's learning problem, as the timeline sees it: sizes, operator counts and lazy results."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import cycle
from operator import itemgetter
from pathlib import Path
from statistics import fmean

import numpy as np
from torch import nn

from simfl.data.partition import Indices, by_owner, split
from simfl.data.sources import DataSpec
from simfl.data.split_files import parse_split
from simfl.data.streams import Task, make_streams
from simfl.devices.work import Work
from simfl.errors import InputError
from simfl.files import Inputs, decode_text
from simfl.models.hub.classifier import Classifier
from simfl.models.layers import Layers
from simfl.models.zoo import Adaptation, ModelSpec
from simfl.scenario.schema import Scenario
from simfl.training import scoring, tasks
from simfl.training.arithmetic import Tensors
from simfl.training.counting import Countable
from simfl.training.lazy import Graph, Lazy
from simfl.training.probes import Embedding
from simfl.training.resident import ResidentModel
from simfl.training.specimen import Specimen
from simfl.training.steps import Recipe
from simfl.training.weights import Layout, Weights
from simfl.training.workspace import Setup, Workspace
from simfl.usercode import OBJECT_PREFIX, split_reference

_TEST_SLICES = 4  # Fixed, so that sums are taken in the same order whatever the worker count.
_LEAST_SLICE_SAMPLES = 500


class Workload:
    def __init__(
        self,
        scenario: Scenario,
        seed: int,
        inputs: Inputs,
        workspace: Workspace,
        adaptations: Sequence[Adaptation] = (),
    ) -> None:
        data = DataSpec.of(scenario, inputs)
        self.dataset = dataset = workspace.dataset(data)
        chosen, code = scenario.model, split_reference(scenario.model.name)
        is_object = chosen.name.startswith(OBJECT_PREFIX)
        source = inputs.code(code[0]) if code else inputs.source(Path(chosen.name)) if is_object else None
        options = (chosen.head, chosen.activation, chosen.image_size, chosen.checksum, dataset.vocabulary_size)
        model = ModelSpec(chosen.name, dataset.input_shape, dataset.num_classes, source, *options)
        self._pretrained = inputs.source(Path(chosen.pretrained)) if chosen.pretrained else None
        setup = Setup(data, model, seed, scenario.kernels == "tuned", scenario.accelerator, not scenario.train.augment)
        self.setups = [replace(setup, model=replace(model, adaptation=each)) for each in adaptations] or [setup]
        """One for each architecture. They are dealt to the clients in turn."""
        self.setup = self.setups[0]
        self.streams = make_streams(dataset, scenario.client_count, scenario.tasks, seed) if scenario.tasks else []
        self.shards = self._divide(scenario, inputs)
        self._workspace = workspace
        self._specimens: dict[ModelSpec, Specimen] = {}
        self.recipes: dict[Recipe, None] = {}
        """Every kind of step that has been asked for so far."""

    def _divide(self, scenario: Scenario, inputs: Inputs) -> list[Indices]:
        dataset, partition, count = self.dataset, scenario.partition, scenario.client_count
        if self.streams:
            return [np.sort(np.concatenate([task.shard for task in tasks])) for tasks in self.streams]
        if path := partition.path:
            return parse_split(decode_text(inputs.source(path), path), path, dataset, count)
        if partition.kind != "natural":
            return split(dataset.y_train, count, partition, self.setup.seed)
        if dataset.owners is None:
            raise InputError("this data has no clients of its own. In a table, name their column as data.client.")
        return by_owner(dataset.owners, np.arange(len(dataset.owners)), count)

    def setup_of(self, client: int) -> Setup:
        return self.setups[client % len(self.setups)]

    def specimen(self, model: ModelSpec) -> Specimen:
        if model not in self._specimens:
            self._specimens[model] = Specimen.of(self._workspace, self.setup.data, model, self._pretrained)
        return self._specimens[model]

    @property
    def warnings(self) -> list[str]:
        """On the data and the model. A model that simfl could not train truly is refused here."""
        return [*self.dataset.warnings, *self.specimen(self.setup.model).warnings]

    @property
    def layers(self) -> Layers:
        return self.layers_of(0)

    def layers_of(self, client: int) -> Layers:
        return self.specimen(self.setup_of(client).model).layers

    @cached_property
    def features_layer(self) -> str:
        """The layer whose input stands for a sample: the first of a pretrained model's head, or else the last."""
        module = self.specimen(self.setup.model).module
        heads = [name for name in self.layers if isinstance(module, Classifier) and module.is_head(name)]
        return heads[0] if heads else next(reversed(self.layers))

    def label_counts(self) -> list[list[int]]:
        """[client, label, samples] for each label that a client holds."""
        owners = np.repeat(np.arange(len(self.shards)), [len(shard) for shard in self.shards])
        labels, classes = self.dataset.y_train[np.concatenate(self.shards)], self.dataset.num_classes
        pairs, counts = np.unique(owners * classes + labels, return_counts=True)
        rows: list[list[int]] = np.column_stack([*divmod(pairs, classes), counts]).tolist()
        return rows

    def initial_models(self, graph: Graph) -> list[Weights]:
        models = []
        for setup in self.setups:
            layout = self.specimen(setup.model).layout
            models.append(Weights(graph.compute(self._initial_tensors, setup, layout), layout))
        return models

    def _initial_tensors(self, setup: Setup, layout: Layout) -> Tensors:
        module = self.specimen(setup.model).with_pretrained(self._workspace.new_module(setup))
        return ResidentModel(module).export(layout.sizes_bytes, setup.accelerator)

    def work(self, recipe: Countable, batch_size: int) -> Work:
        return self.specimen(recipe.model).work(recipe, batch_size)

    def train(
        self,
        stretch: tasks.Stretch,
        start: Weights,
        state: Lazy[dict[str, Tensors]] | None,
        references: Mapping[str, Weights],
    ) -> tuple[Weights, Lazy[dict[str, Tensors]]]:
        """The model after the stretch, and the rest of the state from which its job would go on."""
        graph = start.graph
        self.recipes[stretch.recipe] = None
        trained = graph.delegate(tasks.train, stretch, start, state or {}, dict(references))
        model = Weights(graph.compute(itemgetter("model"), trained), start.layout)
        return model, graph.compute(itemgetter("state"), trained)

    def embed(self, setup: Setup, embedding: Embedding, model: Weights, batches: list[Indices]) -> Weights:
        row_bytes = self.specimen(setup.model).row_bytes(embedding)
        layout = Layout({"rows": row_bytes * sum(map(len, batches))}, frozenset())
        return Weights(model.graph.delegate(tasks.embed, setup, embedding, model, batches), layout)

    def evaluate(self, models: Sequence[Weights]) -> Lazy[list[float]]:
        """Accuracy and loss, as means over one model for all clients or one for each."""
        graph, count = models[0].graph, len(self.dataset.y_test)
        if self.streams:
            clients = zip(enumerate(self.streams), cycle(models), strict=False)
            return graph.compute(_mean_of_tasks, [self.score_tasks(n, model, met) for (n, met), model in clients])
        size = max(_LEAST_SLICE_SAMPLES, -(-count // _TEST_SLICES))
        slices = [(first, first + size) for first in range(0, count, size)]
        setups = {model: self.setup_of(client) for client, model in enumerate(models)}  # Each is scored once.
        scores = {
            model: [graph.delegate(scoring.score, setup, model, *bounds) for bounds in slices]
            for model, setup in setups.items()
        }
        return graph.compute(_mean_scores, [scores[model] for model in models], count, self.dataset.known_test_count)

    def score_tasks(self, client: int, model: Weights, met: Sequence[Task]) -> Lazy[list[list[float]]]:
        """For each task: the accuracy with the task known, and the accuracy and loss with it unknown."""
        classes, tests = [task.classes for task in met], [task.test for task in met]
        return model.graph.delegate(scoring.score_tasks, self.setup_of(client), model, classes, tests)

    def trained_module(self, client: int, tensors: Tensors) -> nn.Module:
        model = ResidentModel(self._workspace.new_module(self.setup_of(client)))
        model.load(tensors)
        return model.module


def _mean_of_tasks(clients: list[list[list[float]]]) -> list[float]:
    return [fmean(task[column] for client in clients for task in client) for column in (1, 2)]


def _mean_scores(models: list[list[tuple[int, float]]], sample_count: int, known_count: int) -> list[float]:
    """A sample of a class that training never sees is wrong, and has no loss."""
    accuracies = [sum(right for right, _ in slices) / sample_count for slices in models]
    losses = [sum(loss for _, loss in slices) / known_count for slices in models]
    return [fmean(accuracies), fmean(losses)]
