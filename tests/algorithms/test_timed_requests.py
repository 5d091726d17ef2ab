"""FedASMU's `request: timed`."""

import pytest
import torch
from pytest import approx

from simfl.algorithms.fedasmu.controls import judge_merge_and_training
from simfl.algorithms.fedasmu.worth import MergeWorths, pays
from simfl.training.resident import ResidentModel
from simfl.training.steps import Probe, ProbeSpec
from tests import tiny_models
from tests.support import clients, tiny, toy


@pytest.fixture
def jobs(simulate):
    """A plan's, in which an epoch takes 0.6 s, and a merge after epoch `best` is worth half of the training."""

    def jobs(best, **settings):
        links = [{"down": "2 MB/s"}, {"down": "0.5 MB/s"}]
        fleet = [group for link in links for group in clients(0.02, count=2, link=link, overhead="0.1 s")]
        algorithm = {"name": toy("rigged"), "request": "timed", "best": best, **settings}
        keys = {"model": tiny("megabyte"), "fleet": fleet, "train": {"epochs": 5, "batch_size": 10}}
        return simulate(plan=True, algorithms=[algorithm], stop={"uploads": 1500}, **keys).arrived

    return jobs


def test_a_worth_is_a_ratio_of_running_means():
    worths = MergeWorths(rate=0.5)
    for slot, reward, trained in [(2, 4, 8), (2, 0, 4), (3, 1, -1)]:
        worths.add(slot, reward, trained)
    assert worths.up_to(3) == [0, 1 / 4, 0]


def test_only_the_slot_that_saves_most_can_pay():
    worths = [0.3, 0.2, 0.1]  # They save 0.3, 0.4 and 0.3 epochs.
    assert [pays(worths, slot, elapsed_s=10 * slot, cost_s=1) for slot in (1, 2, 3)] == [False, True, False]
    assert [pays(worths, 2, elapsed_s=20, cost_s=cost_s) for cost_s in (3.9, 4.1)] == [True, False]


def test_the_merge_and_the_training_are_judged_on_one_batch():
    torch.manual_seed(0)
    module = tiny_models.noisy((4,), 2).double()
    model, inputs, labels = ResidentModel(module), torch.randn(9, 4).double(), torch.randint(2, (9,))
    before = model.export()
    fresh, start = (before | {name: torch.randn_like(p) for name, p in model.parameters.items()} for _ in range(2))
    probe = Probe(model, ProbeSpec(None, judge_merge_and_training, 3, 1, frozenset()), inputs, labels)
    reward, _, trained = judge_merge_and_training(probe, before, fresh, start, 1.0)

    def loss(weights):
        return torch.nn.functional.cross_entropy(torch.func.functional_call(module.eval(), weights, inputs), labels)

    assert [reward.item(), trained.item()] == approx(
        [(loss(before) - loss(fresh)).item(), (loss(start) - loss(before)).item()]
    )


def test_in_one_fleet_the_fast_links_learn_to_ask_and_the_slow_ones_not_to(jobs):
    # A merge takes 0.4 s. It saves (0.5 + 0.1 + 1.8) / 2 = 1.2 s on the fast link, where asking costs 0.9 s,
    # and (2 + 0.1 + 1.8) / 2 = 1.95 s on the slow one, where it costs 2.4 s.
    late = jobs(best=3)[500:]
    fast, slow = late.query("client < 2"), late.query("client >= 2")
    assert (fast.request_slot == 3).mean() > 0.95
    assert slow.request_slot.notna().mean() < 0.03


def test_a_download_that_hides_behind_the_training_costs_nothing(jobs):
    assert (jobs(best=3, while_waiting="train")[1000:].request_slot == 3).mean() > 0.9


@pytest.mark.parametrize(
    ("settings", "fast", "slow"),
    [({"exploration_share": 0.05, "epsilon": 1}, 0.126, 0.049), ({"exploration_share": 1}, 0.096, 0.096)],
)
def test_where_merges_gain_nothing_it_asks_only_to_explore(jobs, settings, fast, slow):
    # In each of four slots it asks with a chance of 0.05 x 0.6 s over 0.9 s or 2.4 s, or else of 0.1 / 4.
    arrived = jobs(best=0, **settings)
    assert list(arrived.request_slot.notna().groupby(arrived.client // 2).mean()) == approx([fast, slow], abs=0.025)


def test_in_a_real_run_a_straggler_learns_that_asking_pays_and_the_others_that_it_does_not(simulate):
    # All hold the same kind of data, and the others make many versions during each of the straggler's jobs.
    algorithm = {"name": "fedasmu", "request": "timed", "beta": 1, "alpha": 0.5, "epsilon": 0.3, "exploration_share": 1}
    fleet = [*clients(0.001, count=2, jitter=0.3, link={"latency": "1 s"}), *clients(0.2)]
    settings = {"algorithms": [algorithm], "fleet": fleet, "train": {"epochs": 2, "batch_size": 10, "lr": 0.002}}
    arrived = simulate(stop={"uploads": 150}, **settings).arrived
    asked = arrived.request_slot.notna().groupby(arrived.client == 2).mean()
    assert asked[True] > 0.7 and asked[False] < 0.35
    assert simulate(plan=True, stop={"uploads": 150}, **settings).outcome["approximate"]
