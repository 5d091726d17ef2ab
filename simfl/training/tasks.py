"""What workers do: train a stretch of steps, or pass over a few samples."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
import torch
from torch import Tensor

from simfl.data.partition import Indices
from simfl.models.seeding import seed_globals
from simfl.randomness import stream, torch_seed
from simfl.scenario.schema import Augment
from simfl.training.arithmetic import Tensors
from simfl.training.batches import Batches
from simfl.training.probes import Embedding, Inspection, Probe
from simfl.training.samples import Samples, augmented
from simfl.training.steps import Batch, Recipe, Stepper
from simfl.training.workspace import Setup, Workspace


@dataclass(frozen=True, eq=False)
class Stretch:
    """Consecutive steps of one job. All its randomness is keyed by position, so a cut changes nothing."""

    setup: Setup
    recipe: Recipe
    lr: float
    augment: Augment | None
    job_key: tuple[int, int]
    """The client, and how many jobs it began before this one."""
    shard: Indices
    batches: Batches
    first_step: int
    stop_step: int
    classes: tuple[int, ...] | None = None
    """Those of the current task."""
    replay: Indices | None = None

    @property
    def fingerprint(self) -> tuple[float, ...]:
        """What a replay is checked against."""
        return (*self.job_key, self.first_step, self.stop_step, self.lr, len(self.recipe.frozen))

    def steps(self, samples: Samples) -> Iterator[tuple[int, Batch]]:
        """Each step's number and batch."""
        seed, size = self.setup.seed, self.batches.batch_size
        in_task = None
        if self.classes:
            in_task = torch.from_numpy(np.isin(range(self.setup.model.num_classes), self.classes)).to(samples.device)
        for step in range(self.first_step, self.stop_step):
            epoch, position = divmod(step, self.batches.steps_per_epoch)
            if position == 0 or step == self.first_step:
                order = stream(seed, "shuffle", *self.job_key, epoch).permutation(self.shard)
                batches = torch.from_numpy(order).to(samples.device).split(size)
            rows = samples.x_train.index_select(0, batches[position])
            if self.augment:
                rows = augmented(rows, self.augment, stream(seed, "augment", *self.job_key, step))
            labels = samples.y_train.index_select(0, batches[position])
            yield step, Batch(samples.as_inputs(rows), labels, in_task, self._replayed(samples, step, len(labels)))

    def _replayed(self, samples: Samples, step: int, count: int) -> Tensor | None:
        if self.replay is None:
            return None
        drawn = stream(self.setup.seed, "replay", *self.job_key, step).permutation(self.replay)[:count]
        return samples.as_inputs(samples.x_train[drawn])


class Trained(TypedDict):
    model: Tensors
    state: dict[str, Tensors]
    """What the job's next steps need besides: the `optimiser`'s, and the model's unsaved `buffers`."""


def train(
    workspace: Workspace,
    stretch: Stretch,
    start: Tensors,
    state: dict[str, Tensors],
    references: dict[str, Tensors],
) -> Trained:
    model = workspace.model(stretch.setup)
    optimiser_state = {name: tensor.clone() for name, tensor in state.get("optimiser", {}).items()}
    dropout_seed = torch_seed(stretch.setup.seed, "dropout", *stretch.job_key)
    with model.holding(start | state.get("buffers", {})):
        stepper = Stepper(model, stretch.recipe, references, optimiser_state)
        for step, batch in stretch.steps(workspace.samples(stretch.setup)):
            seed_globals(dropout_seed + step, batch.inputs.is_cuda)
            stepper.step(batch, stretch.lr)
        buffers = model.changed_buffers(start)
        return {"model": model.export(start), "state": {"optimiser": stepper.state, "buffers": buffers}}


def inspect(workspace: Workspace, setup: Setup, inspection: Inspection, batch: Indices, *arguments: Any) -> list[float]:
    samples = workspace.samples(setup)
    rows = torch.from_numpy(batch).to(samples.device)
    seed_globals(torch_seed(setup.seed, "probe"), rows.is_cuda)
    with (model := workspace.model(setup)).holding({}):
        probe = Probe(model, inspection.frozen, samples.as_inputs(samples.x_train[rows]), samples.y_train[rows])
        return [float(value.detach()) for value in inspection.function(probe, *arguments)]


def embed(
    workspace: Workspace, setup: Setup, embedding: Embedding, tensors: Tensors, batches: list[Indices]
) -> Tensors:
    samples, model = workspace.samples(setup), workspace.model(setup)
    seed_globals(torch_seed(setup.seed, "probe"), samples.x_train.is_cuda)
    with model.holding(tensors):
        rows = [embedding.run(model.module, samples.as_inputs(samples.x_train[batch])) for batch in batches]
    return {"rows": torch.cat(rows)}
