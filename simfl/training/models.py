"""The clients' models: their layers, their first weights and the operators of their steps."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from simfl.data.sources import DataSpec
from simfl.devices.counts import OperatorCounts
from simfl.files import Inputs
from simfl.models.hub.classifier import Classifier
from simfl.models.layers import Layers, find_layers, load_pretrained
from simfl.models.state import leaving_no_trace
from simfl.models.zoo import Adaptation, ModelSpec
from simfl.scenario.schema import Scenario
from simfl.training.arithmetic import Tensors
from simfl.training.cache import ProcessCache, Setup
from simfl.training.counting import Countable, count_step
from simfl.training.examination import Findings, examine
from simfl.training.lazy import Graph
from simfl.training.problem import problem_of, training_problem
from simfl.training.resident import ResidentModel
from simfl.training.steps import Embedding, StepSpec
from simfl.training.weights import Entry, Layout, Weights
from simfl.usercode import OBJECT_PREFIX, split_reference

_PRICED_BATCHES = 8
"""Of a model whose work depends on its samples."""


@dataclass(frozen=True)
class Specimen:
    """The copy of a model on which it is checked and priced. Its seed and its samples are the same for every run."""

    _cache: ProcessCache = field(compare=False)
    _setup: Setup
    _pretrained: bytes | None = field(repr=False)

    @cached_property
    def module(self) -> nn.Module:
        return self._build()

    @cached_property
    def layers(self) -> Layers:
        return find_layers(self.module, self._example(2)[0])

    @cached_property
    def layout(self) -> Layout:
        return ResidentModel(self.module).layout(also=self._findings.changing_parameters)

    @property
    def warnings(self) -> list[str]:
        varies = (
            "The model's work differs from batch to batch. The clock charges every step the mean over "
            f"{_PRICED_BATCHES} batches of real samples, under initial weights."
        )
        return [*self._findings.warnings, *([varies] if self._has_varying_work else [])]

    def counts(self, spec: Countable, batch_size: int) -> OperatorCounts:
        def count() -> OperatorCounts:
            if not self._has_varying_work:
                return self._count(spec, batch_size, draw=0)
            return OperatorCounts.mean([self._count(spec, batch_size, draw) for draw in range(_PRICED_BATCHES)])

        return self._cache.keep("counts", (self._setup, hash(self), spec, batch_size), count)

    def row(self, embedding: Embedding) -> Entry:
        """The form of what it makes of one sample."""

        def measure() -> Entry:
            with leaving_no_trace(self.module):
                return Entry.of(embedding.run(self.module, self._example(1)[0])[0])

        return self._cache.keep("counts", embedding, measure)

    def with_pretrained(self, module: nn.Module) -> nn.Module:
        if self._pretrained:
            load_pretrained(module, self._pretrained, find_layers(module, self._example(2)[0]))
        return module

    @cached_property
    def _findings(self) -> Findings:
        """Shipped models and those of the libraries are known to keep their state where PyTorch says."""
        return examine(self._build, self._example, self._setup.problem) if self._setup.model.source else Findings()

    @cached_property
    def _has_varying_work(self) -> bool:
        if not self._setup.model.source:
            return False
        plain = StepSpec(self._setup.model, problem=self._setup.problem)
        first, *others = (self._count(plain, 2, draw).amounts for draw in range(_PRICED_BATCHES))
        return any(amounts != first for amounts in others)

    def _count(self, spec: Countable, batch_size: int, draw: int) -> OperatorCounts:
        return count_step(self.module, spec, batch_size, self._example(batch_size, draw), self._build, seed=draw)

    def _build(self) -> nn.Module:
        return self.with_pretrained(self._cache.new_module(self._setup))

    def _example(self, count: int, draw: int = 0) -> tuple[Tensor, Tensor]:
        return self._cache.samples(self._setup).example(count, draw)


class ClientModels:
    """All clients have the scenario's model, unless an algorithm adapts it in several ways."""

    def __init__(
        self, scenario: Scenario, inputs: Inputs, cache: ProcessCache, adaptations: Sequence[Adaptation]
    ) -> None:
        data = DataSpec.of(scenario, inputs)
        dataset, chosen, code = cache.dataset(data), scenario.model, split_reference(scenario.model.name)
        is_object = chosen.name.startswith(OBJECT_PREFIX)
        source = inputs.code(code[0]) if code else inputs.source(Path(chosen.name)) if is_object else None
        model = replace(
            ModelSpec.of(chosen, dataset.input_shape, dataset.outputs, dataset.vocabulary_size), source=source
        )
        setup = Setup(
            data,
            model,
            seed=scenario.seeds[0],
            is_tuned=scenario.kernels == "tuned",
            accelerator=scenario.accelerator,
            repeats_inputs=not scenario.train.augment,
            problem=problem_of(dataset),
        )
        self.setups = [replace(setup, model=replace(model, adaptation=each)) for each in adaptations] or [setup]
        """One for each architecture. They are dealt to the clients in turn."""
        self.setup = self.setups[0]
        self.class_count = 0 if dataset.is_regression else dataset.num_classes
        self._train, self._training_problem = scenario.train, training_problem(dataset, scenario.train)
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
            new = Specimen(self._cache, Setup(self.setup.data, model, 0, problem=self.setup.problem), self._pretrained)
            self._specimens[model] = self._cache.keep("specimen", new, lambda: new)
        return self._specimens[model]

    def step(self, model: ModelSpec, **others: Any) -> StepSpec:
        """A step with the scenario's `train` settings."""
        return StepSpec.of(model, self._training_problem, self._train, **others)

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
