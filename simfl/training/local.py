"""What a job has the workers do: train a range of steps, or pass over a few samples."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import torch

from simfl.data.partition import Indices
from simfl.models.seeding import seed_globals
from simfl.randomness import stream, torch_seed
from simfl.scenario.schema import Augment
from simfl.training.arithmetic import Tensors
from simfl.training.batches import Batch, Batches, DrawnFrom, Samples, augmented
from simfl.training.cache import ProcessCache, Setup
from simfl.training.lazy import Graph, Lazy
from simfl.training.losses import LossSums
from simfl.training.steps import Embedding, Probe, ProbeSpec, Stepper, StepSpec
from simfl.training.weights import Weights

TrainingState = Lazy[dict[str, Any]]
"""What a job has besides its model: the `optimiser`'s state, the model's unsaved `buffers`, and its `losses` so far."""


@dataclass(frozen=True, eq=False, kw_only=True)
class StepRange:
    """Consecutive steps of one job. All its randomness is keyed by position, so a cut changes nothing."""

    setup: Setup
    spec: StepSpec
    lr: float
    augment: Augment | None
    job_key: tuple[int, int]
    """The client, and how many jobs it began before this one."""
    shard: Indices
    batches: Batches
    first_step: int
    stop_step: int

    @property
    def fingerprint(self) -> tuple[float, ...]:
        """What a replay is checked against."""
        return (*self.job_key, self.first_step, self.stop_step, self.lr, len(self.spec.frozen))

    def result(
        self, graph: Graph, start: Weights, state: TrainingState | None, references: Mapping[str, Weights]
    ) -> tuple[Weights, TrainingState]:
        """The model after these steps, and the state from which its job would go on."""
        trained = graph.delegate(train, self, start, state or {}, dict(references))
        model = Weights(graph.compute(itemgetter("model"), trained), start.layout)
        return model, graph.compute(itemgetter("state"), trained)

    def each_batch(self, samples: Samples) -> Iterator[tuple[int, Batch]]:
        """Each step's number and batch."""
        seed, size, extras = self.setup.seed, self.batches.batch_size, self.spec.extras
        pools = {extra.name: extra.value.samples for extra in extras if isinstance(extra.value, DrawnFrom)}
        constants = {extra.name: extra.constant(samples.device) for extra in extras if extra.name not in pools}
        for step in range(self.first_step, self.stop_step):
            epoch, position = divmod(step, self.batches.steps_per_epoch)
            if position == 0 or step == self.first_step:
                order = stream(seed, "shuffle", *self.job_key, epoch).permutation(self.shard)
                batches = torch.from_numpy(order).to(samples.device).split(size)
            rows = samples.x_train.index_select(0, batches[position])
            if self.augment:
                rows = augmented(rows, self.augment, stream(seed, "augment", *self.job_key, step))
            batch = Batch(samples.as_inputs(rows), samples.y_train.index_select(0, batches[position]), constants)
            for name, pool in pools.items():
                drawn = stream(seed, name, *self.job_key, step).permutation(pool)[: len(rows)]
                batch.drawn[name] = samples.as_inputs(samples.x_train[drawn])
            yield step, batch


def train(
    cache: ProcessCache, steps: StepRange, start: Tensors, state: dict[str, Any], references: dict[str, Tensors]
) -> dict[str, Any]:
    model = cache.model(steps.setup)
    dropout_seed = torch_seed(steps.setup.seed, "dropout", *steps.job_key)
    losses = LossSums(state.get("losses"))
    with model.holding(start | state.get("buffers", {}), is_private=not steps.spec.objectives):
        optimiser_state = steps.spec.optimiser.resumed(state.get("optimiser", {}), model.parameters)
        stepper = Stepper(model, steps.spec, references, optimiser_state, losses)
        for step, batch in steps.each_batch(cache.samples(steps.setup)):
            seed_globals(dropout_seed + step, batch.inputs.is_cuda)
            stepper.step(batch, steps.lr)
        state = {"optimiser": stepper.state, "buffers": model.changed_buffers(start), "losses": losses.total()}
        return {"model": model.export(start), "state": state}


def probe(cache: ProcessCache, setup: Setup, spec: ProbeSpec, batch: Indices, *arguments: Any) -> list[float]:
    samples = cache.samples(setup)
    rows = torch.from_numpy(batch).to(samples.device)
    seed_globals(torch_seed(setup.seed, "probe"), rows.is_cuda)
    with (model := cache.model(setup)).holding({}):
        on_batch = Probe(model, spec, samples.as_inputs(samples.x_train[rows]), samples.y_train[rows])
        return [float(value.detach()) for value in spec.function(on_batch, *arguments)]


def embed(cache: ProcessCache, setup: Setup, embedding: Embedding, tensors: Tensors, batches: list[Indices]) -> Tensors:
    samples, model = cache.samples(setup), cache.model(setup)
    seed_globals(torch_seed(setup.seed, "probe"), samples.x_train.is_cuda)
    with model.holding(tensors):
        rows = [embedding.run(model.module, samples.as_inputs(samples.x_train[batch])) for batch in batches]
    return {"rows": torch.cat(rows)}
