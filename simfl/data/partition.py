"""Dividing the training set among clients. Shards are always disjoint, complete and non-empty."""

import heapq

import numpy as np
from numpy.typing import NDArray

from simfl.errors import InputError
from simfl.randomness import stream
from simfl.scenario.data import Partition

Indices = NDArray[np.int64]


def split(labels: Indices, client_count: int, partition: Partition, seed: int) -> list[Indices]:
    """The indices of each client's samples, in ascending order."""
    needed = client_count * (partition.shards_per_client or 1)
    if needed > len(labels):
        raise InputError(
            f"{client_count} clients need at least {needed} training samples, and the data has "
            f"{len(labels)}. Use fewer clients or more data."
        )
    random = stream(seed, "partition")
    if partition.alpha:
        shards = _dirichlet(labels, client_count, partition.alpha, random)
    elif partition.shards_per_client:
        shards = _label_shards(labels, client_count, partition.shards_per_client, random)
    else:
        shards = np.array_split(random.permutation(len(labels)), client_count)
    return [np.sort(shard) for shard in shards]


def by_owner(owners: Indices, samples: Indices, client_count: int) -> list[Indices]:
    """The shards of samples whose clients are given, numbered from 0."""
    if (found := int(owners.max()) + 1) != client_count:
        raise InputError(
            f"it has {found} clients, and the fleet has {client_count}. Make the fleet's counts add up to {found}."
        )
    order = np.lexsort((samples, owners))
    return np.split(samples[order], np.bincount(owners).cumsum()[:-1])


def _dirichlet(labels: Indices, client_count: int, alpha: float, random: np.random.Generator) -> list[Indices]:
    owners = np.empty(len(labels), np.int64)
    for label in np.unique(labels):
        members = random.permutation(np.flatnonzero(labels == label))
        ends = np.rint(random.dirichlet(np.full(client_count, alpha)).cumsum() * len(members))
        owners[members] = np.searchsorted(ends, np.arange(len(members)), side="right")
    sizes = np.bincount(owners, minlength=client_count)
    order = random.permutation(len(labels))
    shards = np.split(order[np.argsort(owners[order], kind="stable")], sizes.cumsum()[:-1])
    _fill_empty(shards)
    return shards


def _fill_empty(shards: list[Indices]) -> None:
    """Give each empty client one sample of the largest shard. Drawing again might never succeed."""
    largest = [(-len(shard), client) for client, shard in enumerate(shards)]
    heapq.heapify(largest)
    for client, shard in enumerate(shards):
        if len(shard) == 0:
            donor = largest[0][1]
            shards[client], shards[donor] = shards[donor][:1], shards[donor][1:]
            heapq.heapreplace(largest, (-len(shards[donor]), donor))


def _label_shards(labels: Indices, client_count: int, each: int, random: np.random.Generator) -> list[Indices]:
    pieces = np.array_split(np.argsort(labels, kind="stable"), client_count * each)
    hands = random.permutation(len(pieces)).reshape(client_count, each)
    return [np.concatenate([pieces[piece] for piece in hand]) for hand in hands]
