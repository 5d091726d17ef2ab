"""A user's part means what it looks like, and nothing that it asks for is ignored in silence."""

import random

import numpy as np
import pytest
import torch
from pytest import approx
from torch.testing import assert_close

import simfl
from simfl.algorithms import Objective, Preset, Routine, ServerRule
from tests.plain import fedavg_scenario, plain_fedavg
from tests.support import InterruptAfter, clients


def normed():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(4, 6), torch.nn.BatchNorm1d(6), torch.nn.Tanh(), torch.nn.Linear(6, 2))


class InRounds(ServerRule):
    def vacancies(self, server):
        return 0 if server.in_flight else server.concurrency

    def is_ready(self, server):
        return not server.in_flight


def written_as(formula):
    class Rule(InRounds):
        def aggregate(self, server, updates):
            for update in updates:
                update.weight = update.shard_size / sum(each.shard_size for each in updates)
            return formula(server.model, updates)

    return Rule


def through_a_loop_variable(model, updates):
    for update in updates:
        model = model + update.delta.each(lambda tensor: tensor * update.weight)  # noqa: B023
    return model


def through_a_changing_tensor(model, updates):
    share = torch.zeros(())
    for update in updates:
        share.fill_(update.weight)
        model = update.delta.each(lambda tensor: tensor * share) + model
    return model


class Shares:
    latest = 0.0

    def __init__(self):
        self.all = []

    def scaled(self, tensor):
        return tensor * self.all[-1]


def through_a_helper(model, updates):
    shares = Shares()
    for update in updates:
        shares.all.append(update.weight)
        model = model + update.delta.each(lambda tensor: shares.scaled(tensor))
    return model


def through_a_class_attribute(model, updates):
    for update in updates:
        Shares.latest = update.weight
        model = model + update.delta.each(lambda tensor: tensor * Shares.latest)
    return model


def step(updates):
    return sum(update.delta * update.weight for update in updates)


FEDAVG_AS_WRITTEN = {
    "a loop variable": through_a_loop_variable,
    "a changing tensor": through_a_changing_tensor,
    "a helper": through_a_helper,
    "a class attribute": through_a_class_attribute,
    "a mean of rescaled models": lambda _, updates: sum(u.model.each(torch.mul, 3 * u.weight) for u in updates) / 3,
    "model + step": lambda model, updates: model + step(updates),
    "step + model": lambda model, updates: step(updates) + model,
    "model - gradient": lambda model, updates: model - sum((model - u.model) * u.weight for u in updates),
    "a sum of models": lambda _, updates: sum(np.float64(u.weight) * u.model for u in updates),
    "a sum by sizes": lambda _, updates: sum(u.model * u.shard_size for u in updates) / 120,
    "a sum of each": lambda _, updates: sum(u.model.each(torch.mul, u.weight) for u in updates),
    "each of two": lambda model, updates: step(updates).each(torch.add, model),
    "each of all": lambda _, updates: updates[0].model.each(
        lambda *tensors: sum(u.weight * tensor for u, tensor in zip(updates, tensors, strict=True)),
        *(u.model for u in updates[1:]),
    ),
    "a mix with a sum": lambda model, updates: model.mix(model + 2 * step(updates), 0.5),
}


@pytest.mark.parametrize("way", FEDAVG_AS_WRITTEN)
def test_fedavg_is_fedavg_however_it_is_written(simulate, sites, way):
    run = simulate(model=normed(), **fedavg_scenario(sites) | {"algorithms": [written_as(FEDAVG_AS_WRITTEN[way])]})
    assert_close(run.model, plain_fedavg(normed, sites)[0])


def test_addition_commutes_to_the_bit(simulate):
    def model_of(formula):
        return simulate(model=normed(), algorithms=[written_as(formula)]).files["model.safetensors"]

    assert model_of(lambda m, u: m * 0.3 + u[0].model * 0.7) == model_of(lambda m, u: u[0].model * 0.7 + m * 0.3)
    assert model_of(lambda m, u: m + u[0].delta) == model_of(lambda m, u: u[0].delta + m)


def test_statistics_reach_the_server_through_a_routines_arithmetic(simulate, sites):
    class Rebuilds(Routine):
        def run(self, job):
            yield job.train()
            job.model = job.start_model + (job.model - job.start_model).each(torch.clone)

    run = simulate(model=normed(), **fedavg_scenario(sites) | {"algorithms": [{"name": "fedavg", "routine": Rebuilds}]})
    assert_close(run.model, plain_fedavg(normed, sites)[0])


def test_statistics_reach_a_personal_model_that_is_made_of_deltas(simulate):
    class Own(ServerRule):
        personal = True

        def on_start(self, server):
            self._models = {}

        def model_for(self, server, client):
            return self._models.get(client, server.model)

        def aggregate(self, server, updates):
            self._models |= {each.client: self.model_for(server, each.client) + each.delta for each in updates}
            return server.model

    own, alone = (simulate(model=normed(), algorithms=[each]) for each in (Own, "local"))
    assert_close(own.model_of(0), alone.model_of(0))


class Decaying(ServerRule):
    """FedAsync with a weight of 1 / t, in which the function reads the rule's state."""

    def on_start(self, server):
        self._t = 0

    def aggregate(self, server, updates):
        self._t += 1
        return server.model.each(self._mixed, updates[0].model)

    def _mixed(self, old, new):
        return old + (new - old) / self._t


def test_a_function_sees_the_rules_state_at_the_call(simulate, workers):
    class Spelt(ServerRule):
        def aggregate(self, server, updates):
            return server.model.mix(updates[0].model, 1 / (server.version + 1))

    class ThroughServer(ServerRule):
        def aggregate(self, server, updates):
            return server.model + (updates[0].model - server.model).each(lambda t: t / (server.version + 1))

    run, expected = simulate(algorithms=[Decaying]), simulate(algorithms=[Spelt]).model
    assert_close(run.model, expected)
    assert_close(simulate(algorithms=[ThroughServer]).model, expected)
    assert simulate(algorithms=[Decaying], checkpoint_every_s=0, pool=workers).files == run.files


def test_noise_from_any_generator_repeats_and_differs_from_call_to_call(simulate, workers, tmp_path):
    class Noisy(ServerRule):
        def on_start(self, server):
            self._random = server.random("noise")

        def on_dispatch(self, server, job):
            job.lr *= 1 + random.random()

        def aggregate(self, server, updates):
            model = updates[0].model.each(lambda t: t + 0.01 * torch.randn_like(t))
            first, second = (model.each(lambda t: t * 0 + self._random.normal()) for _ in range(2))
            assert server.graph.read((first - second).dot(first - second), default=1.0) > 0
            return model + first * 0.01

    with pytest.raises(KeyboardInterrupt):
        simulate(algorithms=[Noisy], folder=tmp_path, progress=InterruptAfter(9), checkpoint_every_s=0)
    assert simulate(algorithms=[Noisy], folder=tmp_path, pool=workers).files == simulate(algorithms=[Noisy]).files


def test_a_function_that_keeps_state_is_named(simulate):
    class Hoards(ServerRule):
        def on_start(self, server):
            self._sizes = []

        def aggregate(self, server, updates):
            return updates[0].model.each(lambda tensor: self._sizes.append(tensor.norm()) or tensor)

    assert "changes self._sizes, which would be lost" in simulate(algorithms=[Hoards], ok=False).outcome["cause"]


def test_a_replaced_delta_is_what_is_aggregated(simulate):
    class Halves(ServerRule):
        def aggregate(self, server, updates):
            updates[0].delta, updates[0].weight = updates[0].delta / 2, 1.0
            return server.model.add_deltas(updates)

    alone = {"fleet": clients(0.01), "stop": {"uploads": 3}}
    expected = simulate(algorithms=[{"name": "fedbuff", "buffer": 1, "server_lr": 0.5}], **alone)
    assert_close(simulate(algorithms=[Halves], **alone).model, expected.model)


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_delta_leaves_out_what_was_merged_in(simulate, by_hand):
    class Merges(Routine):
        """The slow client learns nothing, so its update must change nothing."""

        def run(self, job):
            if job.client == 1:
                job.lr = 0.0
                yield job.train()
                reply = yield job.request_model()
                if by_hand:
                    job.model = job.model.mix(reply.model, 0.5)
                else:
                    job.merge(reply.model, 0.5)
            yield job.train()

    def model(routine, uploads):
        rule = {"name": "fedbuff", "buffer": 1, "routine": routine}
        return simulate(algorithms=[rule], fleet=clients(0.01, 0.035), stop={"uploads": uploads}).model

    assert_close(model(Merges, uploads=4), model(Routine, uploads=3))


def test_a_merge_with_the_jobs_own_start_is_part_of_its_delta(simulate):
    class Shrinks(Routine):
        def run(self, job):
            yield job.train()
            job.merge(job.start_model, 0.5)

    rule = {"name": "fedbuff", "buffer": 1}
    assert_close(*(simulate(algorithms=[rule | each]).model for each in ({"routine": Shrinks}, {"server_lr": 0.5})))


def test_a_version_is_not_downloaded_twice(simulate):
    class AsksTwice(Routine):
        columns = ("replies",)

        def run(self, job):
            yield job.train()
            replies = [(yield job.request_model()), (yield job.request_model())]
            job.log(replies=" ".join("no" if reply is None else "yes" for reply in replies))

    run = simulate(algorithms=[{"name": "fedasync", "routine": AsksTwice}], fleet=clients(0.01, 0.035))
    slow = run.arrived.query("client == 1")
    assert (set(slow["replies"]), set(slow["bytes_down"])) == ({"yes no"}, {2 * 40})


def test_more_steps_or_epochs_than_the_scenarios_are_trained(simulate):
    class Thrice(Routine):
        def run(self, job):
            yield job.train(3 * job.total_steps)

    class SetsEpochs(Routine):
        def on_dispatch(self, server, job):
            job.epochs = 3

    expected = simulate(algorithms=[{"name": "fedasync", "epochs": 3}]).files
    for routine in (Thrice, SetsEpochs):
        found = simulate(algorithms=[{"name": "fedasync", "routine": routine}]).files
        assert [found[name] == expected[name] for name in ("updates.csv", "model.safetensors")] == [True, True]


class Takes(ServerRule):
    def aggregate(self, server, updates):
        return updates[-1].model


class Misspells(Takes):
    def is_redy(self, server):
        return False


class Invents(Takes):
    def on_round_end(self, server):
        pass


class Borrows(Takes):
    def on_trained(self, job):
        pass


class Yields(Takes):
    def on_dispatch(self, server, job):
        yield job.train()


class ForgetsToYield(Routine):
    def run(self, job):
        yield job.train(1)
        job.train()


class KeepsLoss(Objective):
    def loss(self, step):
        self._latest = step.cross_entropy()
        return self._latest

    def on_trained(self, job):
        job.state["loss"] = self._latest


class OwnStart(Objective):
    def references(self, job):
        return {"start": job.start_model * 0}


@pytest.mark.parametrize(
    ("algorithm", "message"),
    [
        (Misspells, "Misspells.is_redy would never be called. Did you mean 'is_ready'"),
        (Invents, "Invents.on_round_end would never be called. The hooks here are"),
        (Borrows, "Borrows.on_trained .* a hook of Objective"),
        (Yields, "Yields.on_dispatch would never run"),
        (Preset(Takes, ForgetsToYield), "ForgetsToYield.run ends while its job computes"),
        (Preset(Takes, objective=KeepsLoss), "KeepsLoss.loss sets self._latest"),
        ({"name": "fedprox", "objective": OwnStart}, "each give 'start' in .references."),
    ],
)
def test_what_would_be_ignored_is_refused_before_any_run(scenario, tmp_path, algorithm, message):
    with pytest.raises(simfl.InputError, match=message):
        simfl.run(scenario(algorithms=[algorithm]), tmp_path / "out", jobs=1)
    assert not (tmp_path / "out").exists()


def test_a_loss_may_cache_but_not_count(simulate):
    class Caches(Objective):
        def loss(self, step):
            if not hasattr(self, "_criterion"):
                self._criterion = torch.nn.CrossEntropyLoss()
            self._scores = step.model(step.inputs)
            return self._criterion(self._scores, step.labels)

    class Counts(Objective):
        def loss(self, step):
            self._steps = getattr(self, "_steps", 0) + 1
            return step.cross_entropy() / self._steps

    cached, counted = (simulate(algorithms=[{"name": "fedasync", "objective": x}], ok=False) for x in (Caches, Counts))
    assert_close(cached.model, simulate().model)
    assert "Counts.loss sets self._steps, but it runs on a worker" in counted.outcome["cause"]


def test_a_helper_may_have_any_name(simulate):
    class Helped(ServerRule):
        def on_merge(self, updates):
            return updates[-1].model

        def aggregate(self, server, updates):
            return self.on_merge(updates)

    assert_close(simulate(algorithms=[Helped]).model, simulate(algorithms=[Takes]).model)


def test_more_vacancies_than_the_concurrency_get_a_warning(simulate):
    class Greedy(Takes):
        def vacancies(self, server):
            return server.client_count - len(server.in_flight)

    [warning] = simulate(algorithms=[Greedy], server={"concurrency": 2}, plan=True).outcome["warnings"]
    assert "Greedy.vacancies asks for more jobs than server.concurrency" in warning


def test_a_rule_that_is_never_ready_stalls_but_a_large_buffer_does_not(simulate):
    class Never(Takes):
        def is_ready(self, server):
            return False

    changes = {"plan": True, "stop": {"versions": 1, "time": "1 h"}}
    outcome = simulate(algorithms=[Never], **changes).outcome
    assert (outcome["status"], outcome["uploads"]) == ("stalled", 1000)
    assert "Never.is_ready" in outcome["cause"]
    assert simulate(algorithms=[{"name": "fedbuff", "buffer": 1200}], **changes).outcome["cause"] == "versions"


def test_a_files_globals_do_not_leak_from_run_to_run(scenario, tmp_path):
    (tmp_path / "rule.py").write_text("""
from simfl.algorithms import ServerRule
SEEN = []
class Rule(ServerRule):
    def aggregate(self, server, updates):
        SEEN.append(server.version)
        updates[0].weight = 1 / len(SEEN)
        return server.model.blend(updates)
""")
    study = scenario(algorithms=[f"{tmp_path}/rule.py:Rule"], seeds=[0, 1], stop={"uploads": 3})
    with pytest.warns(UserWarning, match="Rule changes SEEN"):
        updates = simfl.plan(study, tmp_path / "out").updates
    assert list(updates["weight"].dropna()) == approx([1, 1 / 2, 1 / 3] * 2)
