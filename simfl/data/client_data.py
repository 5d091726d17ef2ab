"""The samples that each client trains on: one fixed shard, or a stream of tasks with a few classes each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simfl.data.dataset import Dataset
from simfl.data.partition import Indices, Shards, by_owner, deal_users, split
from simfl.data.partition_file import parse_split
from simfl.errors import InputError
from simfl.files import Inputs
from simfl.randomness import stream
from simfl.reading.text import decode_text
from simfl.scenario.partition import Tasks
from simfl.scenario.schema import Scenario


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


class DataSource:
    """Each client has one shard for good. In other kinds of source, a client's samples change with its uploads."""

    def __init__(
        self,
        shards: Sequence[Indices],
        shard_sizes: list[int] | None = None,
        *,
        test_clients: Indices | None = None,
        warnings: Sequence[str] = (),
    ) -> None:
        self.shards = Shards.of(shards)
        """All the samples that each client ever holds."""
        self.shard_sizes: list[int] = shard_sizes or self.shards.sizes.tolist()
        """The most that each trains on in one job."""
        self.largest_shard_size = max(self.shard_sizes)
        self.test_clients = test_clients
        """The client of each test sample, or -1 for none, if the clients have test samples of their own."""
        self.warnings = warnings
        """What a user should know about the split, in whole sentences."""

    def shard(self, client: int, uploads: int) -> Indices:
        """The samples of a client's job, after it has made so many uploads."""
        return self.shards[client]

    def tasks(self, client: int, uploads: int) -> list[Task]:
        """The tasks that it has met by then, the current one last."""
        return []

    def label_counts(self, dataset: Dataset) -> Indices:
        """A row of client, label and samples for each label that a client holds."""
        owners = np.repeat(np.arange(len(self.shards)), self.shards.sizes)
        labels, classes = dataset.y_train[self.shards.samples], dataset.num_classes
        pairs, counts = np.unique(owners * classes + labels, return_counts=True)
        return np.column_stack([*divmod(pairs, classes), counts])


class TaskStreams(DataSource):
    """A client moves on after so many uploads of its own, so that it does the same work under any rule."""

    def __init__(self, streams: list[list[Task]], uploads_per_task: int) -> None:
        shards = [np.sort(np.concatenate([task.shard for task in tasks])) for tasks in streams]
        super().__init__(shards, [max(len(task.shard) for task in tasks) for tasks in streams])
        self.streams = streams
        self.uploads_per_task = uploads_per_task

    def shard(self, client: int, uploads: int) -> Indices:
        return self.tasks(client, uploads)[-1].shard

    def tasks(self, client: int, uploads: int) -> list[Task]:
        return self.streams[client][: uploads // self.uploads_per_task + 1]


def divide(dataset: Dataset, scenario: Scenario, inputs: Inputs, seed: int) -> DataSource:
    partition, count = scenario.partition, scenario.client_count
    if dataset.is_regression:
        if scenario.tasks:
            raise InputError("tasks need classes, and this data's task is regression. Leave 'tasks' out.")
        partition.check_needs_no_classes()
    if scenario.tasks:
        return TaskStreams(make_streams(dataset, count, scenario.tasks, seed), scenario.tasks.rounds)
    if path := partition.path:
        return DataSource(parse_split(decode_text(inputs.source(path), path), path, dataset, count))
    if partition.kind == "natural":
        return _natural(dataset, count, seed)
    return DataSource(split(dataset.y_train, _groups(scenario), partition, seed, dataset.class_names))


def split_settings(scenario: Scenario) -> list[object]:
    """All that decides the split, but for the seed."""
    partition = scenario.partition
    goes_by_group = partition.exclusive or (partition.sizes and partition.sizes.groups)
    return [
        scenario.data,
        partition,
        scenario.tasks,
        list(_groups(scenario).items()) if goes_by_group else scenario.client_count,
    ]


def _groups(scenario: Scenario) -> dict[str, int]:
    return {name: group.count for name, group in zip(scenario.group_names, scenario.fleet, strict=True)}


def _natural(dataset: Dataset, client_count: int, seed: int) -> DataSource:
    """The data's own clients are called users here, since one of the fleet's clients may hold several."""
    if dataset.owners is None:
        raise InputError("this data has no clients of its own. In a table, name their column as data.client.")
    user_count, test_users = int(dataset.owners.max()) + 1, dataset.test_owners
    clients = deal_users(user_count, client_count, seed)
    warning = (
        f"The data has {user_count:,} users and the fleet has {client_count:,} clients, so whole users are dealt to "
        f"the clients at random. For one user on each client, make the fleet's counts add up to {user_count}."
    )
    return DataSource(
        by_owner(clients[dataset.owners], np.arange(len(dataset.owners)), client_count),
        test_clients=None if test_users is None else np.where(test_users < 0, -1, clients[test_users]),
        warnings=[warning] if user_count > client_count else [],
    )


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
