import numpy as np
import pytest
from pytest import approx

import simfl
from simfl.data.empty_shards import fill_empty
from simfl.data.partition import split
from simfl.data.pools import Pools
from simfl.errors import InputError
from simfl.scenario.partition import Partition


def labels_of(classes, each):
    return np.tile(np.arange(classes), each)


@pytest.mark.parametrize(
    ("partition", "classes", "count"),
    [
        ({"kind": "iid"}, 10, 7),
        ({"kind": "dirichlet", "alpha": 0.1}, 62, 128),
        ({"kind": "dirichlet", "alpha": 0.01}, 10, 1000),
        ({"kind": "dirichlet", "alpha": 1e-6}, 10, 2000),
        ({"kind": "dirichlet", "balanced": True}, 10, 1),
        ({"kind": "dirichlet", "balanced": True}, 1, 7),
        ({"kind": "dirichlet", "alpha": 1e-300, "balanced": True}, 10, 2000),
        ({"kind": "dirichlet", "balanced": True}, 10, 2000),
        ({"kind": "shards", "shards_per_client": 5}, 10, 100),
    ],
)
def test_shards_are_disjoint_complete_and_not_empty(partition, classes, count):
    shards = split(labels_of(classes, 200), {"all": count}, Partition(**partition), seed=0)
    assert len(shards) == count
    assert min(map(len, shards)) >= 1
    assert sorted(np.concatenate(shards)) == list(range(classes * 200))


def test_iid_shards_are_equal():
    assert {len(shard) for shard in split(labels_of(10, 100), {"all": 7}, Partition(), seed=0)} == {142, 143}


def test_dirichlet_shares_have_the_variance_of_the_distribution():
    labels = labels_of(200, 500)
    shards = split(labels, {"all": 10}, Partition(kind="dirichlet", alpha=0.5), seed=0)
    shares = np.array([np.bincount(labels[shard], minlength=200) for shard in shards]) / 500
    assert shares.var() == approx(0.1 * 0.9 / (10 * 0.5 + 1), rel=0.1)


def niid_bench_counts(class_sizes, client_count, alpha, random):
    """Each client's samples of each class, by NIID-Bench's rule: draw for all, zero the full, and renormalise."""
    counts = np.zeros((client_count, len(class_sizes)), int)
    for label, size in enumerate(class_sizes):
        shares = random.dirichlet([alpha] * client_count)
        for client in range(client_count):
            if counts[client].sum() >= sum(class_sizes) / client_count:
                shares[client] = 0
        cuts = (np.cumsum(shares / shares.sum()) * size).astype(int)[:-1]
        counts[:, label] = np.diff([0, *cuts, size])
    return counts


def dirichlet_counts(labels, client_count, seed, **settings):
    shards = split(labels, {"all": client_count}, Partition(kind="dirichlet", **settings), seed)
    return np.array([np.bincount(labels[shard], minlength=labels.max() + 1) for shard in shards])


def test_the_balanced_split_has_the_distribution_of_niid_benchs():
    def traits(counts):
        sizes = counts.sum(axis=1)
        return sizes.max(), sizes.min(), sizes.std(), counts.std(), counts[:, -1].max(), (counts == 0).sum()

    class_sizes, random = [900, 300, 1500, 600, 700], np.random.default_rng(0)
    labels = np.repeat(np.arange(5), class_sizes)
    found = np.array([traits(dirichlet_counts(labels, 8, seed, balanced=True)) for seed in range(500)])
    expected = np.array([traits(niid_bench_counts(class_sizes, 8, 0.5, random)) for _ in range(500)])
    standard_error = np.sqrt((found.var(axis=0) + expected.var(axis=0)) / 500)
    assert (abs(found.mean(axis=0) - expected.mean(axis=0)) < 3 * standard_error).all()


@pytest.mark.parametrize(
    ("count", "balanced", "ratio"), [(10, True, 1.38), (10, False, 1.67), (100, True, 1.52), (100, False, 1.79)]
)
def test_the_largest_shard_in_a_round_of_ten_over_the_mean(count, balanced, ratio):
    labels = labels_of(10, 1000)
    sizes = np.array([dirichlet_counts(labels, count, seed, balanced=balanced).sum(axis=1) for seed in range(200)])
    assert sizes.reshape(-1, 10).max(axis=1).mean() / sizes.mean() == approx(ratio, abs=0.05)


def test_a_client_takes_no_class_once_it_has_the_mean_size():
    counts = dirichlet_counts(labels_of(10, 500), 20, seed=0, balanced=True)
    is_full = counts.cumsum(axis=1)[:, :-1] >= 5000 / 20
    assert is_full.any()
    assert not counts[:, 1:][is_full].any()


@pytest.mark.parametrize("seed", range(3))
def test_at_a_tiny_alpha_a_balanced_split_gives_each_client_one_whole_class(seed):
    counts = dirichlet_counts(labels_of(10, 200), 10, seed, alpha=1e-9, balanced=True)
    assert sorted(counts.tolist()) == sorted((200 * np.eye(10)).tolist())


@pytest.mark.parametrize("partition", [{}, {"kind": "shards"}, {"kind": "natural"}])
def test_only_a_dirichlet_split_can_be_balanced(scenario, tmp_path, partition):
    with pytest.raises(InputError, match=r"partition\.balanced: this goes with 'kind: dirichlet'"):
        simfl.plan(scenario(partition=partition | {"balanced": True}), out=tmp_path)


def test_a_client_with_two_shards_has_at_most_two_labels():
    labels = labels_of(10, 100)
    assert max(len(set(labels[shard])) for shard in split(labels, {"all": 10}, Partition(kind="shards"), seed=0)) == 2


@pytest.mark.parametrize("seed", range(3))
def test_empty_clients_take_from_whichever_shard_is_then_the_largest(seed):
    owners, sizes = np.repeat([1, 3, 4], [7, 2, 5]), {"all": 8}
    fill_empty(owners, Pools.of(owners, (), sizes, Partition()), np.random.default_rng(seed))
    assert np.bincount(owners).tolist() == [1, 3, 1, 2, 4, 1, 1, 1]


def test_more_clients_than_samples_are_refused():
    with pytest.raises(InputError, match="21 clients need at least 21"):
        split(labels_of(2, 10), {"all": 21}, Partition(), seed=0)
