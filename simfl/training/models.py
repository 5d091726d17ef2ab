"""The clients' models: their layers, their first weights and the operators of their steps."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from torch import nn

from simfl.data.sources import DataSpec
from simfl.devices.counts import OperatorCounts
from simfl.files import Inputs
from simfl.models.hub.classifier import Classifier
from simfl.models.layers import Layers
from simfl.models.zoo import Adaptation, ModelSpec
from simfl.scenario.schema import Scenario
from simfl.training.arithmetic import Tensors
from simfl.training.cache import ProcessCache, Setup
from simfl.training.counting import Countable
from simfl.training.lazy import Graph
from simfl.training.resident import ResidentModel
from simfl.training.specimen import Specimen
from simfl.training.steps import StepSpec
from simfl.training.weights import Layout, Weights
from simfl.usercode import OBJECT_PREFIX, split_reference


class ClientModels:
    """All clients have the scenario's model, unless an algorithm adapts it in several ways."""

    def __init__(
        self, scenario: Scenario, inputs: Inputs, cache: ProcessCache, adaptations: Sequence[Adaptation]
    ) -> None:
        data = DataSpec.of(scenario, inputs)
        dataset, chosen, code = cache.dataset(data), scenario.model, split_reference(scenario.model.name)
        is_object = chosen.name.startswith(OBJECT_PREFIX)
        model = ModelSpec(
            chosen.name,
            dataset.input_shape,
            dataset.num_classes,
            source=inputs.code(code[0]) if code else inputs.source(Path(chosen.name)) if is_object else None,
            head=chosen.head,
            activation=chosen.activation,
            image_size=chosen.image_size,
            checksum=chosen.checksum,
            vocabulary_size=dataset.vocabulary_size,
        )
        setup = Setup(
            data,
            model,
            seed=scenario.seeds[0],
            is_tuned=scenario.kernels == "tuned",
            accelerator=scenario.accelerator,
            repeats_inputs=not scenario.train.augment,
        )
        self.setups = [replace(setup, model=replace(model, adaptation=each)) for each in adaptations] or [setup]
        """One for each architecture. They are dealt to the clients in turn."""
        self.setup = self.setups[0]
        self.class_count = dataset.num_classes
        self.specs: dict[StepSpec, None] = {}
        """Every kind of step that a job has asked for so far."""
        self._pretrained = inputs.source(Path(chosen.pretrained)) if chosen.pretrained else None
        self._cache = cache
        self._specimens: dict[ModelSpec, Specimen] = {}

    def setup_of(self, client: int) -> Setup:
        return self.setups[client % len(self.setups)]

    def specimen(self, model: ModelSpec | None = None) -> Specimen:
        """By default, that of the first client's model."""
        model = model or self.setup.model
        if model not in self._specimens:
            self._specimens[model] = Specimen.of(self._cache, replace(self.setup, model=model), self._pretrained)
        return self._specimens[model]

    def plain_step(self, model: ModelSpec) -> StepSpec:
        """A step of plain SGD, which no algorithm's settings can change."""
        return StepSpec(model, problem=self.setup.problem)

    def counts(self, spec: Countable, batch_size: int) -> OperatorCounts:
        return self.specimen(spec.model).counts(spec, batch_size)

    @property
    def layers(self) -> Layers:
        return self.layers_of(0)

    def layers_of(self, client: int) -> Layers:
        return self.specimen(self.setup_of(client).model).layers

    @cached_property
    def head_layer(self) -> str:
        module = self.specimen().module
        heads = [name for name in self.layers if isinstance(module, Classifier) and module.is_head(name)]
        return heads[0] if heads else next(reversed(self.layers))

    def initial_weights(self, graph: Graph) -> list[Weights]:
        """Those of each architecture."""
        layouts = {setup: self.specimen(setup.model).layout for setup in self.setups}
        return [Weights(graph.compute(self._initial, each, layouts[each]), layouts[each]) for each in self.setups]

    def trained_module(self, client: int, tensors: Tensors) -> nn.Module:
        model = ResidentModel(self._cache.new_module(self.setup_of(client)))
        model.load(tensors)
        return model.module

    def _initial(self, setup: Setup, layout: Layout) -> Tensors:
        module = self.specimen(setup.model).with_pretrained(self._cache.new_module(setup))
        return ResidentModel(module).export(layout.entries, setup.accelerator)
