"""Each baseline on a model of two numbers, against values worked out by hand."""

import pytest
import torch
from pytest import approx

from simfl.algorithms.asofed import AsoFed
from simfl.algorithms.ca2fl import Ca2Fl
from simfl.algorithms.fadas import Fadas
from simfl.algorithms.feddyn import DynamicRegulariser, FedDyn
from simfl.algorithms.fedsa import FedSa
from simfl.algorithms.port import Port
from simfl.errors import InputError
from simfl.training.steps import Step
from tests.algorithms.bench import Bench
from tests.support import InterruptAfter, clients, tiny

TRIO = clients(0.01, 0.0175, 0.06)  # Jobs of 0.4 s, 0.7 s and 2.4 s.


def test_feddyn_adds_the_mean_drift_of_all_clients():
    bench = Bench(FedDyn(), [0, 0], shard_sizes=[10, 30, 10, 10])
    assert bench.aggregate(bench.update(0, [4, 0]), bench.update(1, [0, 8])) == approx([2 + 1, 4 + 2])
    assert bench.aggregate(bench.update(0, [7, 6])) == approx([7 + 8 / 4, 6 + 8 / 4])


def test_feddyns_loss_has_the_gradient_of_its_formula():
    w = torch.tensor([1.0, 2.0], requires_grad=True)
    references = {"start": {"w": torch.tensor([0.0, 5.0])}, "drift": {"w": torch.tensor([3.0, 1.0])}}
    step = Step(lambda inputs: inputs, {"w": w}, references, torch.zeros(1, 2), torch.tensor([0]))
    with torch.no_grad():
        DynamicRegulariser(alpha=0.5).adjust_gradients(step)
    assert w.grad.tolist() == [0.5 * (3 + 1), 0.5 * (1 - 3)]


def test_port_weighs_by_size_staleness_and_similarity():
    bench = Bench(Port(), [0, 0], shard_sizes=[10, 20])
    assert bench.aggregate(bench.update(0, [2, 0])) == approx([2, 0])
    fresh = bench.update(0, [2, 1])  # 10 x (3 + 1) = 40
    stale = bench.update(1, [-2, 5], start=[1, 1], staleness=5)  # cos -0.6: 20 x (3 x 10 / 15 + 0.2) = 44
    assert bench.aggregate(fresh, stale) == approx([2 - 3 * 44 / 84, 40 / 84 + 4 * 44 / 84])


def test_aso_fed_corrects_a_step_by_the_clients_past():
    bench = Bench(AsoFed(), [0, 0], shard_sizes=[10, 30])
    assert bench.aggregate(bench.update(0, [4, 0])) == approx([1, 0])  # Z = G = (-4, 0)
    assert bench.aggregate(bench.update(0, [1, 8])) == approx([0, 2])  # Z = (0, -8) - (-4, 0), and h was 0
    assert bench.aggregate(bench.update(0, [0, 2])) == approx([0.5, 0])  # Z = 0 - (0, -8) + (-2, 0)


def test_fedsa_weighs_against_all_samples_and_slows_frequent_clients():
    bench = Bench(FedSa(), [10, 10], shard_sizes=[10, 30, 60])
    assert bench.update(0, [0, 0]).lr == approx(0.1)
    assert bench.aggregate(bench.update(0, [0, 20]), bench.update(1, [20, 0])) == approx([6 + 6, 6 + 2])
    assert [bench.update(client, [0, 0]).lr for client in (0, 2)] == approx([0.1 / (3 * 2 / 5), 0.1 / (3 * 1 / 5)])


@pytest.mark.parametrize(
    ("settings", "lrs"),
    [
        ({}, [0.1 * 12 / 30, 0.2]),
        ({"max_lr_factor": 1.0}, [0.1 * 12 / 30, 0.1]),
        ({"max_lr_factor": None}, [0.1 * 12 / 30, 0.1 * 12 / 3]),
        ({"adaptive_lr": False}, [0.1, 0.1]),
    ],
)
def test_fedsa_bounds_the_rate_of_an_absent_client(settings, lrs):
    bench = Bench(FedSa(**settings), [0, 0], shard_sizes=[10] * 3)
    for _ in range(9):  # With the one that each starts with, the shares are then 10, 1 and 1 of 12.
        bench.aggregate(bench.update(0, [0, 0]))
    assert [bench.update(client, [0, 0]).lr for client in (0, 1)] == approx(lrs)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"max_lr_factor": 0.5}, "greater than or equal to 1"), ({"max_lr_factor": 3, "adaptive_lr": False}, "off here")],
)
def test_fedsa_refuses_a_bound_that_makes_no_sense(simulate, settings, message):
    with pytest.raises(InputError, match=message):
        simulate(algorithms=[{"name": "fedsa", **settings}])


def test_ca2fl_refreshes_its_mean_only_after_the_step():
    bench = Bench(Ca2Fl(buffer=2), [0, 0], shard_sizes=[1] * 4)
    assert bench.aggregate(bench.update(0, [4, 0]), bench.update(1, [0, 8])) == approx([2, 4])  # hbar = (1, 2)
    assert bench.aggregate(bench.update(0, [4, 4]), bench.update(2, [2, 10])) == approx([2 + 1 - 2 / 2, 4 + 2 + 6 / 2])


def test_fadas_keeps_the_largest_variance_and_slows_for_stale_buffers():
    bench = Bench(Fadas(buffer=2, server_lr=1.0), [0, 0])
    assert bench.aggregate(bench.update(0, [2, -8]), bench.update(1, [2, 0])) == approx([1, -1])  # 0.1 D / (0.1 |D|)
    still = [bench.update(client, [1, -1], staleness=staleness) for client, staleness in [(0, 1), (1, 4)]]
    assert bench.aggregate(*still) == approx([1 + 0.9 / 4, -1 - 0.9 / 4])


def test_port_waits_for_its_quorum_and_for_stragglers_and_drops_nobody(simulate):
    run = simulate(
        fleet=TRIO, algorithms=[{"name": "port", "quorum": 2}], server={"max_staleness": 1}, stop={"versions": 2}
    )
    assert list(run.arrived.start_s) == approx([0, 0, 0.7, 0.7, 0])
    assert list(run.arrived.applied_s) == approx([0.7, 0.7, 2.4, 2.4, 2.4])


def test_fedsa_restarts_a_straggler_from_the_new_model(simulate):
    run = simulate(fleet=TRIO, algorithms=[{"name": "fedsa", "quorum": 2, "restart_past": 1}], stop={"time": "1.5 s"})
    slow = run.updates.query("client == 2")
    assert list(slow.failure.fillna("")) == ["restarted", ""]
    assert list(slow.start_s) == approx([0, 1.4])
    assert list(slow.start_version) == [0, 2]


@pytest.mark.parametrize("name", ["feddyn", "port", "aso-fed", "fedsa", "ca2fl", "fadas"])
def test_each_learns_with_batch_norm_and_resumes_exactly_on_workers(simulate, workers, tmp_path, name):
    fleet = clients(0.01, count=6, slowdown={"uniform": [1, 5]})
    settings = {"algorithms": [name], "model": tiny("noisy"), "fleet": fleet, "stop": {"uploads": 60}}
    with pytest.raises(KeyboardInterrupt):
        simulate(folder=tmp_path, progress=InterruptAfter(40), checkpoint_every_s=0, **settings)
    run = simulate(**settings)
    assert simulate(folder=tmp_path, pool=workers, **settings).files == run.files
    assert run.curve.loss.iloc[-1] < run.curve.loss[0]
    assert ((run.model["2.running_var"] > 0) & (run.model["2.running_var"] != 1)).all()
