"""Class-incremental task streams: each client meets its classes a few at a time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simfl.data.dataset import Dataset
from simfl.data.partition import Indices
from simfl.errors import InputError
from simfl.randomness import stream
from simfl.scenario.tasks import Tasks


@dataclass(frozen=True, eq=False)
class Task:
    classes: tuple[int, ...]
    members: tuple[Indices, ...]
    """The client's training samples of each class, in random order."""
    test: Indices

    @cached_property
    def shard(self) -> Indices:
        return np.sort(np.concatenate(self.members))

    def exemplars(self, per_class: int) -> Indices:
        return np.concatenate([samples[:per_class] for samples in self.members])


def make_streams(dataset: Dataset, client_count: int, tasks: Tasks, seed: int) -> list[list[Task]]:
    """Each client's tasks, in its own order. No training sample goes to two clients."""
    random, present = stream(seed, "tasks"), np.intersect1d(dataset.y_train, dataset.y_test)
    needed = tasks.shared_classes + client_count * tasks.private_classes
    if needed > len(present):
        raise InputError(
            f"{tasks.shared_classes} shared classes and {tasks.private_classes} for each of {client_count} clients "
            f"make {needed}, and the data has training and test samples of {len(present)}."
        )
    shared, private = np.split(random.permutation(present)[:needed], [tasks.shared_classes])
    own = private.reshape(client_count, tasks.private_classes)
    members: list[dict[int, Indices]] = [{} for _ in range(client_count)]
    tests = {}
    for label in [*shared.tolist(), *private.tolist()]:
        holders = range(client_count) if label in shared else np.flatnonzero((own == label).any(axis=1)).tolist()
        samples = random.permutation(np.flatnonzero(dataset.y_train == label))
        if len(samples) < len(holders):
            raise InputError(f"class {label} has {len(samples)} training samples for {len(holders)} clients to share.")
        for client, part in zip(holders, np.array_split(samples, len(holders)), strict=True):
            members[client][label] = part[: tasks.samples_per_class]
        tests[label] = np.flatnonzero(dataset.y_test == label)[: tasks.test_samples_per_class]
    return [
        [
            Task(tuple(labels), tuple(held[label] for label in labels), np.concatenate([tests[n] for n in labels]))
            for labels in np.sort(random.permutation(list(held)).reshape(tasks.count, -1)).tolist()
        ]
        for held in members
    ]
