"""The copy of a model on which it is checked and priced."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from torch import Tensor, nn

from simfl.devices.counts import OperatorCounts
from simfl.models.layers import Layers, find_layers
from simfl.models.pretrained import load_pretrained
from simfl.models.state import leaving_no_trace
from simfl.training.cache import ProcessCache, Setup
from simfl.training.counting import Countable, count_step
from simfl.training.examination import Findings, examine
from simfl.training.probes import Embedding
from simfl.training.resident import ResidentModel
from simfl.training.steps import StepSpec
from simfl.training.weights import Entry, Layout

_PRICED_BATCHES = 8
"""Of a model whose work depends on its samples."""


@dataclass(frozen=True)
class Specimen:
    """It has the initial weights of seed 0 and sees fixed samples, so what it shows holds for every run alike."""

    _cache: ProcessCache = field(compare=False)
    _setup: Setup
    _pretrained: bytes | None = field(repr=False)

    @classmethod
    def of(cls, cache: ProcessCache, setup: Setup, pretrained: bytes | None) -> Self:
        specimen = cls(cache, Setup(setup.data, setup.model, seed=0, problem=setup.problem), pretrained)
        return cache.keep("specimen", specimen, lambda: specimen)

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
