"""Giving a sample to each client that a split has left without one. Drawing again might never succeed."""

import numpy as np
from numpy.typing import NDArray

from simfl.data.pools import Pools
from simfl.errors import some_of
from simfl.scenario.settings import SettingError

Numbers = NDArray[np.int64]


def fill_empty(owners: Numbers, pools: Pools, random: np.random.Generator) -> None:
    """Change `owners`, the client of each sample. An empty client takes what it may hold from the largest shard."""
    sizes = np.bincount(owners, minlength=len(pools.group_of_client))
    if sizes.all():
        return
    shuffled = random.permutation(len(owners))
    by_client = shuffled[np.argsort(owners[shuffled], kind="stable")]
    sizes_when_taken = sizes.cumsum()[owners[by_client]] - np.arange(len(owners))
    offered = by_client[np.argsort(-sizes_when_taken, kind="stable")]  # Each from the shard that is then the largest.
    spare, empty = offered[: -np.count_nonzero(sizes)], np.flatnonzero(sizes == 0)
    if pools.may_hold.all():
        owners[spare[: len(empty)]] = empty
        return
    try:
        _give_one_each(owners, empty, spare, pools)
    except SettingError:  # What they may hold is some client's last sample, and that client could take another.
        _give_one_each(owners, np.arange(len(sizes)), offered, pools)


def _give_one_each(owners: Numbers, clients: Numbers, samples: Numbers, pools: Pools) -> None:
    """Within each pool, the first of `samples` go first."""
    pool_of_sample, group_of_client = pools.pool_of_sample[samples], pools.group_of_client[clients]
    pool_count, group_count = pools.may_hold.shape
    takings = _match(
        np.bincount(group_of_client, minlength=group_count), np.bincount(pool_of_sample, minlength=pool_count), pools
    )
    # The clients are in the order of their groups.
    pool_of_client = np.repeat(np.tile(np.arange(pool_count), group_count), takings.ravel())
    for pool in range(pool_count):
        takers = clients[pool_of_client == pool]
        owners[samples[pool_of_sample == pool][: len(takers)]] = takers


def _match(wanted: Numbers, available: Numbers, pools: Pools) -> Numbers:
    """How many samples each group takes of each pool. A greedy choice could use up all that another group may hold."""
    from scipy.sparse import csgraph, csr_array  # Slow to import, and seldom needed.

    # A flow runs from the source through the groups and the pools to the sink.
    groups, pool_nodes = np.arange(len(wanted)), len(wanted) + np.arange(len(available))
    source, sink = pool_nodes[-1] + 1, pool_nodes[-1] + 2
    held, holders = np.nonzero(pools.may_hold)
    starts = np.concatenate([np.full(len(groups), source), holders, pool_nodes]).astype(np.int32)
    ends = np.concatenate([groups, pool_nodes[held], np.full(len(pool_nodes), sink)]).astype(np.int32)
    capacities = np.concatenate([wanted, wanted[holders] + 1, available]).astype(np.int32)
    network = csr_array((capacities, (starts, ends)), shape=(sink + 1, sink + 1))
    result = csgraph.maximum_flow(network, source, sink)
    if result.flow_value < wanted.sum():
        short = np.intersect1d(groups, csgraph.breadth_first_order(network - result.flow > 0, source)[0])
        raise SettingError(
            "exclusive",
            f"the {wanted[short].sum():,} clients of {some_of([pools.group_names[group] for group in short])} need a "
            f"sample each, and the classes that they may hold have {available[pools.may_hold[:, short].any(1)].sum():,}"
            ". Give them more classes, or use fewer clients.",
        )
    return np.asarray(result.flow[: len(groups), len(groups) : source].toarray(), np.int64)
