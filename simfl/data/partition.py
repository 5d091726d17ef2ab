"""Dividing the training set among clients. Shards are always disjoint, complete and non-empty."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from simfl.data.empty_shards import fill_empty
from simfl.data.pools import Pools
from simfl.errors import InputError
from simfl.randomness import stream
from simfl.scenario.partition import Partition, Sizes, by_group

Indices = NDArray[np.int64]
Shares = NDArray[np.float64]


class Shards(Sequence[Indices]):
    """Each client's samples. They lie in one array, since a small array of its own costs more than its contents."""

    def __init__(self, samples: Indices, sizes: Indices) -> None:
        self.samples = samples
        """Those of the first client, then those of the second, and so on."""
        self.sizes = sizes
        self._ends = sizes.cumsum()

    @classmethod
    def of(cls, shards: Sequence[Indices]) -> "Shards":
        return shards if isinstance(shards, Shards) else cls(np.concatenate(shards), np.array([*map(len, shards)]))

    def __len__(self) -> int:
        return len(self._ends)

    @overload
    def __getitem__(self, client: int) -> Indices: ...

    @overload
    def __getitem__(self, client: slice) -> list[Indices]: ...

    def __getitem__(self, client: int | slice) -> Indices | list[Indices]:
        if isinstance(client, slice):
            return [self[each] for each in range(len(self))[client]]
        end = self._ends.item(client)
        return self.samples[end - self.sizes.item(client) : end]

    def __iter__(self) -> Iterator[Indices]:
        return map(self.__getitem__, range(len(self)))


def split(
    labels: NDArray[Any], groups: Mapping[str, int], partition: Partition, seed: int, class_names: Sequence[str] = ()
) -> Shards:
    """The indices of each client's samples, in ascending order. `groups` has each group's count of clients."""
    client_count = sum(groups.values())
    needed = client_count * (partition.shards_per_client or 1)
    if needed > len(labels):
        raise InputError(
            f"{client_count} clients need at least {needed} training samples, and the data has "
            f"{len(labels)}. Use fewer clients or more data."
        )
    pools = Pools.of(labels, class_names, groups, partition)
    sizes = _relative_sizes(partition.sizes, groups, seed)
    random = stream(seed, "partition")
    owners = np.empty(len(labels), np.int64)
    for samples, clients in pools.with_holders():
        if partition.alpha:
            places = _dirichlet(labels[samples], sizes[clients], partition.alpha, bool(partition.balanced), random)
        elif partition.shards_per_client:
            places = _label_shards(labels[samples], len(clients), partition.shards_per_client, random)
        elif partition.is_even:
            places = _iid(_equal_counts(len(samples), len(clients)), random)
        else:
            places = _iid(_proportional_counts(len(samples), sizes[clients]), random)
        owners[samples] = clients[places]
    fill_empty(owners, pools, random)
    return by_owner(owners, np.arange(len(labels)), client_count)


def by_owner(owners: Indices, samples: Indices, client_count: int) -> Shards:
    """The shards of samples whose clients are given, numbered from 0."""
    if (found := int(owners.max()) + 1) != client_count:
        raise InputError(
            f"it has {found} clients, and the fleet has {client_count}. Make the fleet's counts add up to {found}."
        )
    return Shards(samples[np.lexsort((samples, owners))], np.bincount(owners))


def deal_users(user_count: int, client_count: int, seed: int) -> Indices:
    """The client of each of the data's own users. The clients' numbers of users differ by at most one."""
    if user_count < client_count:
        raise InputError(
            f"it has {user_count} clients, and the fleet has {client_count}. "
            f"Make the fleet's counts add up to {user_count} or fewer."
        )
    if user_count == client_count:
        return np.arange(user_count)
    return stream(seed, "users").permutation(_spread_evenly(user_count, client_count))


def _spread_evenly(item_count: int, client_count: int) -> Indices:
    """The clients with one item more lie all over the fleet, so that no group is favoured."""
    return np.arange(item_count) * client_count // item_count


def _relative_sizes(sizes: Sizes | None, groups: Mapping[str, int], seed: int) -> Shares:
    factors = by_group(sizes.groups or {}, list(groups), "sizes.groups") if sizes else {}
    relative: Shares = np.repeat([factors.get(name, 1.0) for name in groups], list(groups.values()))
    if sizes and sizes.lognormal:
        relative *= stream(seed, "shard sizes").lognormal(0, sizes.lognormal, len(relative))
    return relative


def _equal_counts(total: int, parts: int) -> Indices:
    return total // parts + (np.arange(parts) < total % parts)


def _proportional_counts(total: int, sizes: Shares) -> Indices:
    """Rounding the running sum keeps each client within one sample of its share, and each group too."""
    ends = sizes.cumsum()
    return np.asarray(np.diff(np.rint(ends / ends[-1] * total), prepend=0), np.int64)


# Each rule returns the client of each sample.


def _iid(counts: Indices, random: np.random.Generator) -> Indices:
    owners = np.empty(counts.sum(), np.int64)
    owners[random.permutation(len(owners))] = np.repeat(np.arange(len(counts)), counts)
    return owners


def _dirichlet(labels: Indices, sizes: Shares, alpha: float, is_balanced: bool, random: np.random.Generator) -> Indices:
    """In a balanced split, as in NIID-Bench's, a client that holds its share of the samples gets no further class."""
    caps = len(labels) * sizes / sizes.sum() if is_balanced else np.inf
    alphas = np.maximum(alpha * (sizes / sizes.mean()), np.finfo(float).smallest_subnormal)
    owners, held = np.empty(len(labels), np.int64), np.zeros(len(sizes), np.int64)
    for label in np.unique(labels):
        members = random.permutation(np.flatnonzero(labels == label))
        # Zeroing the others' shares and renormalising gives the same distribution, but 0 / 0 at a tiny alpha.
        takers = np.flatnonzero(held < caps)  # While samples are left, someone is below its share.
        ends = np.rint(random.dirichlet(alphas[takers]).cumsum() * len(members))
        owners[members] = takers[np.searchsorted(ends, np.arange(len(members)), side="right")]
        held += np.bincount(owners[members], minlength=len(sizes))
    return owners


def _label_shards(labels: Indices, client_count: int, each: int, random: np.random.Generator) -> Indices:
    piece_owners = np.argsort(random.permutation(client_count * each)) // each
    owners = np.empty(len(labels), np.int64)
    owners[np.argsort(labels, kind="stable")] = np.repeat(piece_owners, _equal_counts(len(labels), len(piece_owners)))
    return owners
