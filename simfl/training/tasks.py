"""What workers do: train a stretch of steps, or score a slice of the test set."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypedDict

import torch
from torch import Tensor

from simfl.data.partition import Indices
from simfl.models.seeding import seed_globals
from simfl.randomness import stream, torch_seed
from simfl.scenario.schema import Augment
from simfl.training.arithmetic import Tensors
from simfl.training.batches import Batches
from simfl.training.probes import Inspection, Probe
from simfl.training.samples import Samples, augmented
from simfl.training.steps import Recipe, Stepper
from simfl.training.workspace import Setup, Workspace

_TEST_BATCH_VALUES = 200_000  # Input values per batch: small enough for the activations to stay in cache.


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

    @property
    def fingerprint(self) -> tuple[float, ...]:
        """What a replay is checked against."""
        return (*self.job_key, self.first_step, self.stop_step, self.lr, len(self.recipe.frozen))

    def steps(self, samples: Samples) -> Iterator[tuple[int, Tensor, Tensor]]:
        """Each step's number, inputs and labels."""
        seed, size = self.setup.seed, self.batches.batch_size
        for step in range(self.first_step, self.stop_step):
            epoch, position = divmod(step, self.batches.steps_per_epoch)
            if position == 0 or step == self.first_step:
                order = stream(seed, "shuffle", *self.job_key, epoch).permutation(self.shard)
                batches = torch.from_numpy(order).to(samples.device).split(size)
            rows = samples.x_train.index_select(0, batches[position])
            if self.augment:
                rows = augmented(rows, self.augment, stream(seed, "augment", *self.job_key, step))
            yield step, samples.as_inputs(rows), samples.y_train.index_select(0, batches[position])


class Trained(TypedDict):
    model: Tensors
    velocities: Tensors


def train(
    workspace: Workspace,
    stretch: Stretch,
    start: Tensors,
    velocities: Tensors,
    references: dict[str, Tensors],
) -> Trained:
    model = workspace.model(stretch.setup)
    model.load(start)
    stepper = Stepper(model, stretch.recipe, references, {name: v.clone() for name, v in velocities.items()})
    dropout_seed = torch_seed(stretch.setup.seed, "dropout", *stretch.job_key)
    for step, inputs, labels in stretch.steps(workspace.samples(stretch.setup)):
        seed_globals(dropout_seed + step, inputs.is_cuda)
        stepper.step(inputs, labels, stretch.lr)
    return {"model": model.export(), "velocities": stepper.velocities}


def inspect(workspace: Workspace, setup: Setup, inspection: Inspection, batch: Indices, *arguments: Any) -> list[float]:
    samples = workspace.samples(setup)
    rows = torch.from_numpy(batch).to(samples.device)
    seed_globals(torch_seed(setup.seed, "probe"), rows.is_cuda)
    probe = Probe(
        workspace.model(setup), inspection.frozen, samples.as_inputs(samples.x_train[rows]), samples.y_train[rows]
    )
    return [float(value.detach()) for value in inspection.function(probe, *arguments)]


def score(workspace: Workspace, setup: Setup, tensors: Tensors, first: int, stop: int) -> tuple[int, float]:
    """The number of right answers and the summed loss on the test samples from `first` up to `stop`."""
    samples = workspace.samples(setup)
    model = workspace.model(setup)
    model.load(tensors)
    model.module.eval()
    seed_globals(torch_seed(setup.seed, "evaluation", first), samples.x_test.is_cuda)
    rows, labels = samples.x_test[first:stop], samples.y_test[first:stop]
    size = max(32, _TEST_BATCH_VALUES // rows[0].numel() // 32 * 32)
    with torch.no_grad():
        scores = torch.cat([model.forward(samples.as_inputs(batch)) for batch in rows.split(size)])
    is_right = (scores.argmax(dim=1) == labels) & ~scores.isnan().any(dim=1)
    return int(is_right.sum()), float(torch.nn.functional.cross_entropy(scores, labels, reduction="sum"))
