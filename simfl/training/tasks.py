"""What workers do: train a stretch of steps, or score a slice of the test set."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypedDict

import torch

from simfl.data.partition import Indices
from simfl.models.seeding import seed_globals
from simfl.randomness import stream, torch_seed
from simfl.training.arithmetic import Tensors
from simfl.training.batches import Batches
from simfl.training.steps import Recipe, Stepper
from simfl.training.workspace import Setup, Workspace

_TEST_BATCH_VALUES = 200_000  # Input values per batch: small enough for the activations to stay in cache.


@dataclass(frozen=True, eq=False)
class Stretch:
    """Consecutive steps of one job. All its randomness is keyed by position, so a cut changes nothing."""

    setup: Setup
    recipe: Recipe
    lr: float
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

    def steps(self) -> Iterator[tuple[int, Indices]]:
        """Each step's number and samples."""
        order = self.shard
        for step in range(self.first_step, self.stop_step):
            epoch, position = divmod(step, self.batches.steps_per_epoch)
            if position == 0 or step == self.first_step:
                order = stream(self.setup.seed, "shuffle", *self.job_key, epoch).permutation(self.shard)
            start = position * self.batches.batch_size
            yield step, order[start : start + self.batches.batch_size]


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
    dataset = workspace.dataset(stretch.setup.data)
    model = workspace.model(stretch.setup)
    model.load(start)
    stepper = Stepper(model, stretch.recipe, references, {n: v.clone() for n, v in velocities.items()})
    dropout_seed = torch_seed(stretch.setup.seed, "dropout", *stretch.job_key)
    for step, samples in stretch.steps():
        seed_globals(dropout_seed + step)
        inputs = torch.from_numpy(dataset.as_inputs(dataset.x_train[samples]))
        stepper.step(inputs, torch.from_numpy(dataset.y_train[samples]), stretch.lr)
    return {"model": model.export(), "velocities": stepper.velocities}


def score(workspace: Workspace, setup: Setup, tensors: Tensors, first: int, stop: int) -> tuple[int, float]:
    """The number of right answers and the summed loss on the test samples from `first` up to `stop`."""
    dataset = workspace.dataset(setup.data)
    model = workspace.model(setup)
    model.load(tensors)
    model.module.eval()
    seed_globals(torch_seed(setup.seed, "evaluation", first))
    rows, labels = dataset.x_test[first:stop], torch.from_numpy(dataset.y_test[first:stop])
    size = max(32, _TEST_BATCH_VALUES // rows[0].size // 32 * 32)
    with torch.no_grad():
        batches = (dataset.as_inputs(rows[start : start + size]) for start in range(0, len(rows), size))
        scores = torch.cat([model.forward(torch.from_numpy(batch)) for batch in batches])
    is_right = (scores.argmax(dim=1) == labels) & ~scores.isnan().any(dim=1)
    return int(is_right.sum()), float(torch.nn.functional.cross_entropy(scores, labels, reduction="sum"))
