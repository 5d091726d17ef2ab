"""Shards in one array behave as a list of arrays."""

import numpy as np
import pytest

from simfl.data.partition import Shards

LISTS = [[4, 7], [1], [0, 2, 9]]


@pytest.mark.parametrize("place", [0, 1, 2, -1, -3, np.int64(1)])
def test_a_shard_is_found_by_its_client(place):
    assert Shards.of(list(map(np.array, LISTS)))[place].tolist() == LISTS[place]


def test_they_can_be_listed_and_sliced():
    shards = Shards.of(list(map(np.array, LISTS)))
    assert (list(map(list, shards)), list(map(list, shards[1:])), len(shards)) == (LISTS, LISTS[1:], 3)
    with pytest.raises(IndexError):
        shards[3]
