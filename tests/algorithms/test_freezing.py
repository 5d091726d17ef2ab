from types import SimpleNamespace

import pytest
import torch
from pytest import approx
from torch import nn

from simfl.algorithms.freezing.alf import Alf
from simfl.algorithms.freezing.autofreeze import AutoFreeze
from simfl.algorithms.freezing.fedfreeze import FedFreeze, Trend, freezing_steps, step_budgets
from simfl.models.layers import find_layers
from simfl.models.zoo import ModelSpec
from simfl.training.resident import ResidentModel
from simfl.training.weights import Entry, Layout, Weights
from tests.algorithms.bench import EagerGraph
from tests.support import clients, tiny, toy

MOVEMENTS = (0.008, 0.010, 0.002, 0.001, 0.005)
HEAVY = {"batch_size": 4, "epochs": 2, "momentum": 0.9, "weight_decay": 0.1}


def rounds_frozen(freezer, changes):
    """Feed a freezer each round's change, of one number a layer. Returns the round in which each layer froze."""
    graph, names = EagerGraph(), [str(layer) for layer in range(len(changes[0]))]

    def weights(numbers):
        tensors = graph.compute(lambda: dict(zip(names, torch.tensor(numbers, dtype=torch.float64), strict=True)))
        return Weights(tensors, Layout(dict.fromkeys(names, Entry((), torch.float64))))

    layers = SimpleNamespace(layers={name: (name,) for name in names})
    server, found = (
        SimpleNamespace(workload=layers, model=weights(changes[0]), frozen=frozenset(), is_personal=False, graph=graph),
        {},
    )
    freezer.on_start(server)
    for number, change in enumerate(changes, 1):
        freezer.on_round(server, weights(change))
        found = dict.fromkeys(map(int, server.frozen), number) | found
    return found


def test_the_local_check_values():
    budgets = step_budgets(MOVEMENTS, 100, mu=4)
    assert budgets == [50, 40, 100, 100, 80]
    assert freezing_steps(budgets, first_layer=0, probe_step=6, steps=100) == {0: 51, 1: 52}
    assert freezing_steps(step_budgets(MOVEMENTS, 100, mu=8), 0, 6, 100) == {}


def test_the_global_check_values():
    trend, seen = Trend(1.0, 1.0), []
    for _ in range(3):
        trend.add(0.5, 0.9)
        seen += [trend.smoothed, trend.slope]
    assert seen == approx([0.95, 0.005, 0.905, 0.0092368, 0.8645, 0.0127883], abs=1e-7)
    settling = [[1, 1, 1]] + [[0.5, 1, 0.5]] * 200
    assert rounds_frozen(FedFreeze(), settling) == {0: 62}  # A constant movement, and the last layer, never freeze.
    assert rounds_frozen(FedFreeze(patience=3), settling) == {0: 64}
    assert rounds_frozen(FedFreeze(**{"global": False}), settling) == {}


def test_autofreeze_stops_at_the_first_layer_that_is_not_below_the_median():
    # Over two rounds each, the paces go from 2 to 1.8, 1, 1.9, 0.4 and 0.2: shifts of .1, .5, .05, .8 and .9.
    changes = [[1] * 5] * 2 + [[0.9, 0.5, 0.95, 0.2, 0.1]] * 2
    assert rounds_frozen(AutoFreeze(every_rounds=2), changes) == {0: 4}


def test_alf_freezes_a_layer_whose_steps_cancel_in_any_order():
    # After +1 and -1, |m| / p is (1 - b) / (1 + b), which is 0.026.
    assert rounds_frozen(Alf(), [[1, 1, 1], [1, -1, -1]]) == {1: 2}


def test_layers_are_found_in_forward_order_with_their_norms():
    class Shuffled(nn.Module):
        def __init__(self):
            super().__init__()
            self.head, self.norm = nn.Linear(8, 2), nn.LayerNorm(8)
            self.block, self.embed = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), nn.Linear(4, 8)

        def forward(self, tokens):
            return self.head(self.block(self.norm(self.embed(tokens))).mean(1))

    layers = find_layers(Shuffled(), torch.zeros(2, 3, 4))
    inner = ["self_attn.in_proj_weight", "self_attn.out_proj", "linear1", "linear2"]
    assert list(layers) == ["embed", *(f"block.{name}" for name in inner), "head"]
    assert set(layers["embed"]) == {"embed.weight", "embed.bias", "norm.weight", "norm.bias"}
    residual = find_layers(ModelSpec("resnet12", (3, 32, 32), 10).build(), torch.zeros(2, 3, 32, 32))
    assert [len(names) for names in residual.values()] == [3] * 11 + [1]  # Each conv has its norm.


@pytest.mark.parametrize("rule", ["fedavg", "fedasmu", "fadas", "feddyn"])
def test_a_frozen_tensor_is_unchanged_to_the_bit_and_does_not_travel(simulate, rule):
    settings = {"model": tiny("deep"), "train": HEAVY}
    start = simulate(**settings, stop={"time": "1 ms"}).model
    run = simulate(**settings, algorithms=[{"name": rule, "freezing": {"name": "prefix", "layers": 2}}])
    assert [name for name in start if not torch.equal(start[name], run.model[name])] == ["4.bias", "4.weight"]
    assert set(run.arrived.bytes_up) == {4 * 18}
    replies = run.arrived.merged_version.notna() if rule == "fedasmu" else 0
    is_first = ~run.arrived.client.duplicated()
    assert list(run.arrived.bytes_down) == list(4 * 18 * (1 + replies) + 4 * (40 + 72) * is_first)


def test_a_job_that_began_before_a_freeze_cannot_move_the_layer(simulate):
    settings = {"model": tiny("deep"), "algorithms": [{"name": "fedasync", "freezing": toy("FreezingAtVersionOne")}]}
    at_freeze, later = (simulate(**settings, stop={"versions": versions}) for versions in (1, 12))
    assert torch.equal(at_freeze.model["0.weight"], later.model["0.weight"])
    assert list(later.arrived.bytes_up) == [
        4 * (130 if version == 0 else 90) for version in later.arrived.start_version
    ]
    assert list(later.arrived.query("client == 0").bytes_down[:3]) == [4 * 130, 4 * 130, 4 * 90]


def test_a_jobs_time_is_the_sum_of_its_steps_costs(simulate):
    # Multiply-adds a sample, forward and backward, with 0, 1 and 2 layers frozen.
    costs = [112 + 112 + 80, 112 + 80 + 16, 112 + 16]
    run = simulate(
        model=tiny("deep"), fleet=clients(0.01, count=3), train=HEAVY, algorithms=[{"name": "fedfreeze", "mu": 0.4}]
    )
    for job in run.arrived.itertuples():
        after = [int(step) for step in job.frozen_after.split() if step != "x"]
        steps_s = [4 * 0.01 * costs[sum(step >= each for each in after)] / costs[0] for step in range(20)]
        assert (job.trained_s - job.downloaded_s, job.samples) == approx((sum(steps_s), 80), abs=1e-9)
        assert len(after) == 2
        assert 3 <= after[0] < after[1]  # The probe ends with step 2, the first past 0.05 x 20.


def test_a_locally_frozen_layer_stops_where_it_froze_despite_momentum_and_decay(simulate):
    settings = {"model": tiny("deep"), "fleet": clients(0.01), "train": HEAVY, "stop": {"versions": 1}}
    run = simulate(**settings, algorithms=[{"name": "fedfreeze", "mu": 0.3}])
    steps = int(run.arrived.frozen_after[0].split()[0])
    short = simulate(**settings, algorithms=[{"name": toy("short"), "steps": steps, "alpha": 1}])
    assert torch.equal(run.model["0.weight"], short.model["0.weight"])
    assert not torch.equal(run.model["4.weight"], short.model["4.weight"])


def test_a_parametrised_weight_is_one_layer():
    module = nn.Sequential(nn.Linear(4, 4), nn.utils.parametrizations.weight_norm(nn.Linear(4, 2)))
    assert {name: len(parameters) for name, parameters in find_layers(module, torch.zeros(2, 4)).items()} == {
        "0": 2,
        "1": 3,
    }


def test_a_first_round_without_movement_freezes_nothing():
    assert rounds_frozen(FedFreeze(), [[0, 0], [1, 1], [1, 1]]) == {}


def test_resnet12_trains_on_a_batch_of_one():
    spec = ModelSpec("resnet12", (3, 32, 32), 10)
    assert ResidentModel(spec.build().train()).forward(torch.ones(1, 3, 32, 32)).shape == (1, 10)
