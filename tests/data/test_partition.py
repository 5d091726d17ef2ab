import numpy as np
import pytest
from pytest import approx

from simfl.data.partition import split
from simfl.errors import InputError
from simfl.scenario.data import Partition


def labels_of(classes, each):
    return np.tile(np.arange(classes), each)


@pytest.mark.parametrize(
    ("partition", "classes", "count"),
    [
        ({"kind": "iid"}, 10, 7),
        ({"kind": "dirichlet", "alpha": 0.1}, 62, 128),
        ({"kind": "dirichlet", "alpha": 0.01}, 10, 1000),
        ({"kind": "dirichlet", "alpha": 1e-6}, 10, 2000),
        ({"kind": "shards", "shards_per_client": 5}, 10, 100),
    ],
)
def test_shards_are_disjoint_complete_and_not_empty(partition, classes, count):
    shards = split(labels_of(classes, 200), count, Partition(**partition), seed=0)
    assert len(shards) == count
    assert min(map(len, shards)) >= 1
    assert sorted(np.concatenate(shards)) == list(range(classes * 200))


def test_iid_shards_are_equal():
    assert {len(shard) for shard in split(labels_of(10, 100), 7, Partition(), seed=0)} == {142, 143}


def test_dirichlet_shares_have_the_variance_of_the_distribution():
    labels = labels_of(200, 500)
    shards = split(labels, 10, Partition(kind="dirichlet", alpha=0.5), seed=0)
    shares = np.array([np.bincount(labels[shard], minlength=200) for shard in shards]) / 500
    assert shares.var() == approx(0.1 * 0.9 / (10 * 0.5 + 1), rel=0.1)


def test_a_client_with_two_shards_has_at_most_two_labels():
    labels = labels_of(10, 100)
    assert max(len(set(labels[shard])) for shard in split(labels, 10, Partition(kind="shards"), seed=0)) == 2


def test_more_clients_than_samples_are_refused():
    with pytest.raises(InputError, match="21 clients need at least 21"):
        split(labels_of(2, 10), 21, Partition(), seed=0)
