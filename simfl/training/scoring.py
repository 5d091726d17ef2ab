"""Scoring a model on test samples, on a worker."""

import torch
from torch import Tensor

from simfl.data.partition import Indices
from simfl.models.seeding import seed_globals
from simfl.randomness import torch_seed
from simfl.training.arithmetic import Tensors
from simfl.training.resident import ResidentModel
from simfl.training.workspace import Setup, Workspace

_TEST_BATCH_VALUES = 200_000  # Input values per batch: small enough for the activations to stay in cache.


def score(workspace: Workspace, setup: Setup, tensors: Tensors, first: int, stop: int) -> tuple[int, float]:
    """The number of right answers and the summed loss on the test samples from `first` up to `stop`."""
    scores, labels = _scores(workspace, setup, tensors, slice(first, stop), first)
    return _count_right(scores, labels), float(torch.nn.functional.cross_entropy(scores, labels, reduction="sum"))


def score_tasks(
    workspace: Workspace, setup: Setup, tensors: Tensors, classes: list[tuple[int, ...]], tests: list[Indices]
) -> list[list[float]]:
    """For each task: the accuracy among its own classes, and the accuracy and loss among those of all these tasks."""
    rows = []
    for own, test in zip(classes, tests, strict=True):
        scores, labels = _scores(workspace, setup, tensors, test, 0)
        known, unknown = _among(scores, own), _among(scores, sum(classes, ()))
        accuracies = [_count_right(each, labels) / len(labels) for each in (known, unknown)]
        rows.append([*accuracies, float(torch.nn.functional.cross_entropy(unknown, labels))])
    return rows


def _scores(
    workspace: Workspace, setup: Setup, tensors: Tensors, chosen: slice | Indices, key: int
) -> tuple[Tensor, Tensor]:
    samples, model = workspace.samples(setup), workspace.model(setup)
    seed_globals(torch_seed(setup.seed, "evaluation", key), samples.x_test.is_cuda)
    rows = samples.x_test[chosen]
    size = 32 if setup.model.hub else max(32, _TEST_BATCH_VALUES // rows[0].numel() // 32 * 32)
    with model.holding(tensors), torch.no_grad():
        model.module.eval()
        scores = torch.cat([_forward(model, samples.as_inputs(batch)) for batch in rows.split(size)])
    return scores.to(torch.promote_types(scores.dtype, torch.float32)), samples.y_test[chosen]


def _forward(model: ResidentModel, inputs: Tensor) -> Tensor:
    # Some models cannot take a sample alone. Here nothing is priced, so it may as well go through twice.
    return model.forward(inputs) if len(inputs) > 1 else model.forward(torch.cat([inputs, inputs]))[:1]


def _among(scores: Tensor, classes: tuple[int, ...]) -> Tensor:
    chosen = torch.full_like(scores, -torch.inf)
    chosen[:, classes] = scores[:, classes]
    return chosen


def _count_right(scores: Tensor, labels: Tensor) -> int:
    return int(((scores.argmax(dim=1) == labels) & ~scores.isnan().any(dim=1)).sum())
