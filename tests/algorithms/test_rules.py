"""Each rule on a model of two numbers, against values worked out by hand."""

import pytest
from pytest import approx
from torch.testing import assert_close

from simfl.algorithms.fedasync import FedAsync
from simfl.algorithms.fedavg import FedAvg
from simfl.algorithms.fedbuff import FedBuff
from tests.algorithms.bench import Bench
from tests.support import clients, tiny


def test_fedavg_weighs_by_the_samples_of_the_round_alone():
    bench = Bench(FedAvg(), [9, 9], shard_sizes=[10, 30, 60])
    assert bench.aggregate(bench.update(0, [4, 0]), bench.update(1, [0, 8])) == approx([1, 6])


def test_fedasync_mixes_the_model_not_the_delta():
    bench = Bench(FedAsync(), [1, 2])
    update = bench.update(0, [11, 2], start=[5, 5], staleness=3)  # a = 0.6 / sqrt(4)
    assert bench.aggregate(update) == approx([4, 2])


@pytest.mark.parametrize(
    ("decay", "staleness", "trust"),
    [("hinge", 4, 1), ("hinge", 6, 1 / 21), ("constant", 9, 1), ("polynomial", 8, 1 / 3)],
)
def test_fedasync_trust(decay, staleness, trust):
    assert FedAsync(decay=decay).trust(staleness) == approx(trust)


def test_fedbuff_takes_deltas_against_each_start_and_divides_by_k():
    bench = Bench(FedBuff(buffer=2, server_lr=0.5), [1, 1])
    fresh, stale = bench.update(0, [5, 1]), bench.update(1, [0, 8], start=[0, 0], staleness=3)
    assert bench.aggregate(fresh, stale) == approx([1 + 0.25 * 4, 1 + 0.25 * 8 / 2])


@pytest.mark.parametrize(
    ("algorithm", "count"),
    [
        ({"name": "fedprox", "mu": 0}, 3),
        ({"name": "fedbuff", "buffer": 1}, 1),
        ({"name": "fedasync", "alpha": 1}, 1),
    ],
)
def test_special_cases_equal_fedavg(simulate, algorithm, count):
    settings = {"model": tiny("noisy"), "fleet": clients(0.01, count=count), "stop": {"versions": 4}}
    assert_close(simulate(algorithms=[algorithm], **settings).model, simulate(algorithms=["fedavg"], **settings).model)
