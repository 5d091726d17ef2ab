"""Dividing the training set among clients. Shards are always disjoint, complete and non-empty."""

import heapq

import numpy as np
from numpy.typing import NDArray

from simfl.errors import InputError
from simfl.randomness import stream
from simfl.scenario.partition import Partition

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
        shards = _dirichlet(labels, client_count, partition.alpha, bool(partition.balanced), random)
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


def _dirichlet(
    labels: Indices, client_count: int, alpha: float, is_balanced: bool, random: np.random.Generator
) -> list[Indices]:
    """In a balanced split, as in NIID-Bench's, a client that holds the mean shard size gets no further class."""
    cap = len(labels) / client_count if is_balanced else np.inf
    owners, sizes = np.empty(len(labels), np.int64), np.zeros(client_count, np.int64)
    for label in np.unique(labels):
        members = random.permutation(np.flatnonzero(labels == label))
        # Zeroing the others' shares and renormalising gives the same distribution, but 0 / 0 at a tiny alpha.
        takers = np.flatnonzero(sizes < cap)  # While samples are left, someone is below the mean.
        ends = np.rint(random.dirichlet(np.full(len(takers), alpha)).cumsum() * len(members))
        owners[members] = takers[np.searchsorted(ends, np.arange(len(members)), side="right")]
        sizes += np.bincount(owners[members], minlength=client_count)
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
