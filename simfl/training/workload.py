"""One run's learning problem, as the timeline sees it: sizes, operator counts and lazy results."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from statistics import fmean

import numpy as np
from torch import nn

from simfl.data.partition import split
from simfl.data.sources import DataSpec
from simfl.devices.work import Work
from simfl.files import Inputs
from simfl.models.layers import Layers, find_layers
from simfl.models.pretrained import load_pretrained
from simfl.models.zoo import ModelSpec
from simfl.scenario.schema import Scenario
from simfl.training import tasks
from simfl.training.arithmetic import Tensors
from simfl.training.counting import count_step
from simfl.training.lazy import Graph, Lazy
from simfl.training.probes import Inspection
from simfl.training.resident import ResidentModel
from simfl.training.steps import Recipe
from simfl.training.weights import Weights
from simfl.training.workspace import Setup, Workspace, new_module
from simfl.usercode import split_reference

_TEST_SLICES = 4  # Fixed, so that sums are taken in the same order whatever the worker count.
_LEAST_SLICE_SAMPLES = 500


class Workload:
    def __init__(self, scenario: Scenario, seed: int, inputs: Inputs, workspace: Workspace) -> None:
        data = DataSpec.of(scenario.data, inputs)
        self._dataset = workspace.dataset(data)
        code = split_reference(scenario.model.name)
        source = inputs.source(code[0]) if code else None
        shapes, chosen = (self._dataset.input_shape, self._dataset.num_classes), scenario.model
        model = ModelSpec(chosen.name, *shapes, source, chosen.head, chosen.activation)
        self._pretrained = inputs.source(Path(chosen.pretrained)) if chosen.pretrained else None
        self.setup = Setup(data, model, seed, scenario.kernels == "tuned", scenario.accelerator)
        self.shards = split(self._dataset.y_train, scenario.client_count, scenario.partition, seed)
        self._workspace = workspace
        self.recipes: dict[Recipe, None] = {}
        """Every kind of step that has been asked for so far."""

    @cached_property
    def _module(self) -> nn.Module:
        module = new_module(self.setup)
        if self._pretrained:
            load_pretrained(module, self._pretrained, find_layers(module, self.setup.model.input_shape))
        return module

    @cached_property
    def layers(self) -> Layers:
        return find_layers(self._module, self.setup.model.input_shape)

    def label_counts(self) -> list[list[int]]:
        """[client, label, samples] for each label that a client holds."""
        owners = np.repeat(np.arange(len(self.shards)), [len(shard) for shard in self.shards])
        labels, classes = self._dataset.y_train[np.concatenate(self.shards)], self._dataset.num_classes
        pairs, counts = np.unique(owners * classes + labels, return_counts=True)
        rows: list[list[int]] = np.column_stack([*divmod(pairs, classes), counts]).tolist()
        return rows

    def initial_model(self, graph: Graph) -> Weights:
        model = ResidentModel(self._module)
        return Weights(graph.compute(model.export, self.setup.accelerator), model.layout)

    def work(self, recipe: Recipe | Inspection, batch_size: int) -> Work:
        return self._workspace.keep("work", (recipe, batch_size), lambda: count_step(self._module, recipe, batch_size))

    def train(
        self,
        stretch: tasks.Stretch,
        start: Weights,
        velocities: Lazy[Tensors] | None,
        references: Mapping[str, Weights],
    ) -> tuple[Weights, Lazy[Tensors] | None]:
        """The model and the optimiser's state after the stretch."""
        graph = start.graph
        self.recipes[stretch.recipe] = None
        trained = graph.delegate(tasks.train, stretch, start, velocities or {}, dict(references))
        model = Weights(graph.compute(itemgetter("model"), trained), start.layout)
        return model, graph.compute(itemgetter("velocities"), trained) if stretch.recipe.momentum else None

    def evaluate(self, models: Sequence[Weights]) -> Lazy[list[float]]:
        """Accuracy and loss on the test set, as means over `models`. Each distinct one is scored once."""
        graph, count = models[0].graph, len(self._dataset.y_test)
        size = max(_LEAST_SLICE_SAMPLES, -(-count // _TEST_SLICES))
        slices = [(first, first + size) for first in range(0, count, size)]
        scores = {
            model: [graph.delegate(tasks.score, self.setup, model, *bounds) for bounds in slices]
            for model in dict.fromkeys(models)
        }
        return graph.compute(_mean_scores, [scores[model] for model in models], count)

    def state_dict(self, tensors: Tensors) -> Tensors:
        return ResidentModel(new_module(self.setup)).state_dict(tensors)


def _mean_scores(models: list[list[tuple[int, float]]], sample_count: int) -> list[float]:
    accuracies = [sum(right for right, _ in slices) / sample_count for slices in models]
    losses = [sum(loss for _, loss in slices) / sample_count for slices in models]
    return [fmean(accuracies), fmean(losses)]
