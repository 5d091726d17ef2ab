"""Which groups may hold which samples, as `partition.exclusive` says."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from simfl.data.dataset import find_class
from simfl.errors import some_of
from simfl.scenario.partition import Partition, by_group, find_group
from simfl.scenario.settings import SettingError


@dataclass(frozen=True, eq=False, kw_only=True)
class Pools:
    """A pool is all the classes that the same groups may hold. Without exclusive classes there is one."""

    group_names: list[str]
    group_of_client: NDArray[np.int64]
    pool_of_sample: NDArray[np.int64]
    may_hold: NDArray[np.bool_]
    """Pools x groups."""

    @classmethod
    def of(
        cls, labels: NDArray[Any], class_names: Sequence[str], groups: Mapping[str, int], partition: Partition
    ) -> Self:
        names = list(groups)
        may_hold, pool_of_sample = np.ones((1, len(names)), bool), np.zeros(len(labels), np.int64)
        if partition.exclusive:
            present, places = np.unique(labels, return_inverse=True)
            classes = [class_names[label] if class_names else str(label) for label in present.tolist()]
            # Sorted, so that the order in which groups and classes are written changes no shard.
            may_hold, pool_of_class = np.unique(_holders(classes, names, partition), axis=0, return_inverse=True)
            pool_of_sample = pool_of_class.ravel()[places]
        group_of_client = np.repeat(np.arange(len(names)), list(groups.values()))
        return cls(group_names=names, group_of_client=group_of_client, pool_of_sample=pool_of_sample, may_hold=may_hold)

    def with_holders(self) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int64]]]:
        """Each pool's samples, and the clients that may hold them."""
        for pool, is_holder in enumerate(self.may_hold):
            yield np.flatnonzero(self.pool_of_sample == pool), np.flatnonzero(is_holder[self.group_of_client])


def _holders(classes: list[str], groups: list[str], partition: Partition) -> NDArray[np.bool_]:
    """Classes x groups."""
    may_hold, places = np.zeros((len(classes), len(groups)), bool), {name: at for at, name in enumerate(classes)}
    exclusive = partition.exclusive or {}
    for key, (group, listed) in zip(exclusive, by_group(exclusive, groups, "exclusive").items(), strict=True):
        own = [find_class(str(written), places, f"exclusive.{key}") for written in listed]
        may_hold[own, groups.index(group)] = True
    is_restricted = np.isin(groups, [find_group(each, groups, "only") for each in partition.only or []])
    if (lacking := np.flatnonzero(is_restricted & ~may_hold.any(axis=0))).size:
        raise SettingError("only", f"{groups[lacking[0]]} would hold nothing. List its classes under 'exclusive'.")
    unlisted = np.flatnonzero(~may_hold.any(axis=1))
    if unlisted.size and is_restricted.all():
        homeless = some_of([classes[place] for place in unlisted])
        raise SettingError("only", f"no group would hold these classes: {homeless}. List them, or leave a group out.")
    may_hold[unlisted] = ~is_restricted
    return may_hold
