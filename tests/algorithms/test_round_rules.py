"""FedAvgM, FedAdam, FedYogi, FedNova and SCAFFOLD, against values worked out by hand and against plain loops."""

from functools import partial

import numpy as np
import pytest
import torch
from pytest import approx
from safetensors.torch import load_file
from torch import nn
from torch.nn.functional import cross_entropy

import simfl
from simfl.algorithms.fednova import FedNova, effective_steps
from simfl.algorithms.fedopt import FedAdam, FedYogi
from simfl.algorithms.scaffold import ControlVariates, Scaffold
from simfl.parts import Codec, Freezer, Objective, Payload, Preset, Routine
from tests.algorithms.bench import Bench
from tests.support import InterruptAfter, clients, tiny

ROUNDS, LR, SIZES = 3, 0.1, [16, 41, 63]
STEPS = [1, 2, 4]
PARAMETER_BYTES, FIRST_LAYER_BYTES, STATISTICS_BYTES = 4 * (30 + 12 + 14), 4 * (30 + 12), 4 * 12 + 8


def normed(input_shape=None, num_classes=None):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.BatchNorm1d(6), nn.Linear(6, 2))


class Unequal(Routine):
    def run(self, job):
        yield job.train(STEPS[job.client])


@pytest.fixture
def on_sites(simulate, sites):
    """Each batch is a whole shard, so that the order of the samples cannot matter."""

    def run(name, **settings):
        return simulate(
            data={"path": str(sites)},
            partition="natural",
            model=normed,
            train={"batch_size": 64, "lr": LR},
            algorithms=[{"name": name, "routine": Unequal} | settings],
            stop={"versions": ROUNDS},
        )

    return run


def plain_job(sites, client, start, adjust=lambda name, parameter, step: None, **sgd):
    """The client's model, and the gradients of each of its steps as they were before `adjust`."""
    data = {name: torch.from_numpy(array) for name, array in np.load(sites).items()}
    own, model, gradients = data["client_train"] == client, normed(), []
    model.load_state_dict(start)
    optimiser = torch.optim.SGD(model.parameters(), lr=LR, **sgd)
    for step in range(STEPS[client]):
        optimiser.zero_grad()
        cross_entropy(model(data["x_train"][own]), data["y_train"][own]).backward()
        gradients.append({name: parameter.grad.clone() for name, parameter in model.named_parameters()})
        for name, parameter in model.named_parameters():
            adjust(name, parameter, step)
        optimiser.step()
    return model.state_dict(), gradients


def mean(models, shares):
    return {name: sum(p * model[name] for p, model in zip(shares, models, strict=True)) for name in models[0]}


def assert_close(model, expected):
    for name in expected.keys() - {"2.num_batches_tracked"}:
        torch.testing.assert_close(model[name], expected[name], atol=1e-5, rtol=1e-4, msg=name)


NAMES = [name for name, _ in normed().named_parameters()]
SHARES = [size / sum(SIZES) for size in SIZES]


@pytest.mark.parametrize("rule", [FedAdam, FedYogi])
@pytest.mark.parametrize(
    ("settings", "step"), [({}, 0.0090909), ({"beta2": 0.999, "bias_correction": True}, 0.0075975)]
)
def test_the_first_step_of_an_adaptive_server(rule, settings, step):
    bench = Bench(rule(**settings), [0])
    assert bench.aggregate(bench.update(0, [0.1])) == approx([step], abs=1e-7)


@pytest.mark.parametrize(
    ("name", "corrects"), [("fedavgm", False), ("fedadam", False), ("fedadam", True), ("fedyogi", False)]
)
def test_a_server_optimiser_equals_a_plain_loop(on_sites, sites, name, corrects):
    w, m, v = normed().state_dict(), dict.fromkeys(NAMES, 0), dict.fromkeys(NAMES, 0)
    for t in range(1, ROUNDS + 1):
        new = mean([plain_job(sites, client, w)[0] for client in range(3)], SHARES)
        for key in NAMES:
            d = new[key] - w[key]
            if name == "fedavgm":
                m[key] = 0.9 * m[key] + d
                new[key] = w[key] + m[key]
            else:
                m[key] = 0.9 * m[key] + 0.1 * d
                v[key] += 0.5 * (d**2 - v[key] if name == "fedadam" else d**2 * torch.sign(d**2 - v[key]))
                rate = 0.01 * ((1 - 0.5**t) ** 0.5 / (1 - 0.9**t) if corrects else 1)
                new[key] = w[key] + rate * m[key] / (v[key].sqrt() + 0.001)
        w = new
    settings = {} if name == "fedavgm" else {"beta2": 0.5, "bias_correction": corrects}
    assert_close(on_sites(name, **settings).model, w)


def test_fednova_by_hand():
    bench = Bench(FedNova(), [0], shard_sizes=[10, 10, 10])
    updates = [bench.update(0, [-1]), bench.update(1, [-6]), bench.update(2, [0])]
    for update, steps in zip(updates, [1, 3, 0], strict=True):
        update.steps = steps
    assert bench.aggregate(*updates) == approx([-3])
    assert [update.weight for update in updates] == approx([1, 1 / 3, 0])
    assert effective_steps(3, 0.9) == approx(5.61)


@pytest.mark.parametrize(("rho", "mu"), [(0, 0), (0.9, 0), (0, 2)])
def test_fednova_equals_a_plain_loop(on_sites, sites, rho, mu):
    w = normed().state_dict()
    lengths = [sum((1 - rho**j) / (1 - rho) for j in range(1, k + 1)) for k in STEPS]
    lengths = [(1 - (1 - LR * mu) ** k) / (LR * mu) for k in STEPS] if mu else lengths
    tau = np.dot(SHARES, lengths)

    def pull(name, parameter, step):
        parameter.grad += mu * (parameter.detach() - w[name])

    for _ in range(ROUNDS):
        ends = [plain_job(sites, client, w, pull, momentum=rho)[0] for client in range(3)]
        directions = [{key: (end[key] - w[key]) / a for key in NAMES} for end, a in zip(ends, lengths, strict=True)]
        w = mean(ends, SHARES) | {key: w[key] + tau * each for key, each in mean(directions, SHARES).items()}
    objective = {"name": "proximal", "mu": mu} if mu else None
    assert_close(on_sites("fednova", momentum=rho, objective=objective).model, w)


def test_fednova_with_equal_steps_is_fedavg_to_the_byte(on_sites):
    nova, average = (on_sites(name, routine=None, epochs=3, momentum=0.9).files for name in ("fednova", "fedavg"))
    for name in ("model.safetensors", "updates.csv", "curve.csv"):
        assert nova[name] == average[name]


@pytest.mark.parametrize("name", ["fednova", "scaffold"])
def test_adam_is_refused_with_the_reason(scenario, tmp_path, name):
    with pytest.raises(simfl.InputError, match=rf"{name}: .*Adam's steps are no fixed sum.*optimizer: sgd"):
        simfl.run(scenario(algorithms=[{"name": name, "optimizer": "adam"}]), out=tmp_path)


def ones(input_shape, num_classes):
    model = nn.Linear(4, 2, bias=False)
    nn.init.ones_(model.weight)
    return model


class Slope(Objective):
    def loss(self, step):
        return 2 * step.parameters["weight"].sum()


def tensors_of(graph, weights):
    lists = graph.compute(lambda tensors: {name: each.tolist() for name, each in tensors.items()}, weights)
    return {name: torch.tensor(each) for name, each in graph.read(lists, {}).items()}


class Watched(Scaffold):
    """Saves c."""

    def on_start(self, server):
        super().on_start(server)
        self._graph = server.graph

    def artefacts(self):
        return {"c": tensors_of(self._graph, self._variate)}


class WatchedClients(ControlVariates):
    def on_start(self, server):
        super().on_start(server)
        self._graph = server.graph

    def artefacts(self):
        return {f"c{client}": tensors_of(self._graph, variate) for client, variate in self._variates.items()}


class Primed(Watched):
    def on_start(self, server):
        super().on_start(server)
        self._variate += 1


class PrimedClients(WatchedClients):
    def on_start(self, server):
        super().on_start(server)
        self._variates = dict.fromkeys(range(server.client_count), self._zero + 0.5)


def variate(run, owner=""):
    return load_file(run.path / f"c{owner}.safetensors")


class NoSteps(Routine):
    def run(self, job):
        yield job.train(0)


@pytest.mark.parametrize(
    ("settings", "model", "own", "shared"),
    [
        ({}, 0.5, 2, 1.15),
        ({"lr": 0}, 1, 0.5, 1),
        ({"routine": NoSteps}, 1, 0.5, 1),
        ({"momentum": 0.5}, 0.375, 2, 1.15),
    ],
)
def test_scaffold_by_hand(simulate, settings, model, own, shared):
    """w 1, a constant gradient of 2, c_i 0.5, c 1, lr 0.1, two steps and ten clients."""
    run = simulate(
        model=ones,
        algorithms=[{"name": Preset(Primed, objective=PrimedClients), "objective": Slope} | settings],
        train={"lr": 0.1, "epochs": 2, "batch_size": 12},
        fleet=clients(0.01, count=10, link={"latency": "1 s"}),
        server={"concurrency": 1},
        stop={"versions": 1},
    )
    found = [run.model, variate(run, run.arrived.client[0]), variate(run)]
    assert [each["weight"].unique().item() for each in found] == approx([model, own, shared])


class RestsAfterOneStep(Freezer):
    def review(self, job):
        if job.steps_done == 0:
            return 1
        job.frozen |= {"0.weight"}
        return None


@pytest.mark.parametrize(
    ("freezing", "last_steps", "frozen_bytes"),
    [
        (None, {}, 0),
        (RestsAfterOneStep, {"0.weight": 1}, 0),
        ({"name": "prefix", "layers": 1}, dict.fromkeys(NAMES[:4], 0), FIRST_LAYER_BYTES),
    ],
)
def test_scaffold_equals_a_plain_loop_that_averages_its_gradients(on_sites, sites, freezing, last_steps, frozen_bytes):
    """Option II's c_i' is the mean of the job's gradients, so the loop needs no delta for it."""
    w, own = normed().state_dict(), [dict.fromkeys(NAMES, 0)] * 3

    def correct(client, shared, name, parameter, step):
        is_frozen = step >= last_steps.get(name, 9)
        parameter.grad = None if is_frozen else parameter.grad - own[client][name] + shared[name]

    for _ in range(ROUNDS):
        jobs = [plain_job(sites, n, w, partial(correct, n, mean(own, [1 / 3] * 3))) for n in range(3)]
        w = mean([end for end, _ in jobs], [1 / 3] * 3)
        own = [
            {key: torch.stack([each[key] for each in steps[: last_steps.get(key) or None]]).mean(0) for key in NAMES}
            for _, steps in jobs
        ]
    run = on_sites("scaffold", freezing=freezing)
    assert_close(run.model, w)
    trained_bytes = PARAMETER_BYTES - frozen_bytes
    assert set(run.arrived.bytes_up) == set(run.arrived.bytes_down[3:]) == {2 * trained_bytes + STATISTICS_BYTES}


@pytest.mark.parametrize(
    ("settings", "changes", "outcome"),
    [
        ({"deadline": "1.4 s"}, {}, "cancelled"),
        ({}, {"model": tiny("diverging")}, "failed"),
        ({}, {"server": {"injected_staleness": {"uniform": [0, 1]}, "max_staleness": 0}}, "dropped"),
    ],
    ids=["cancelled in mid-upload", "not finite", "dropped"],
)
def test_scaffolds_c_stays_the_mean_of_all_clients_when_jobs_are_lost(simulate, settings, changes, outcome):
    run = simulate(
        algorithms=[{"name": Preset(Watched, objective=WatchedClients)} | settings],
        fleet=clients(0.01, count=3, link={"up": "80 B/s"}, jitter=0.5),  # About 0.4 s to train, and 1 s to upload.
        stop={"versions": 4},
        **changes,
    )
    assert run.updates.query("outcome == @outcome").trained_s.notna().any()
    assert_close(variate(run), mean([variate(run, client) for client in range(3)], [1 / 3] * 3))


def test_scaffold_with_one_client_is_fedavg_also_with_tied_and_fixed_weights(simulate):
    settings = {"model": tiny("tied"), "fleet": clients(0.01), "stop": {"versions": 3}}
    assert_close(*(simulate(algorithms=[name], **settings).model for name in ("scaffold", "fedavg")))


def test_scaffolds_arithmetic_is_on_the_clock(simulate):
    class StepsAlone(ControlVariates):
        def references(self, job):
            return {"correction": job.notes["server variate"]}

        def on_trained(self, job):
            job.attachments["variate change"] = job.notes["server variate"]

    plain, steps_alone, whole = (
        simulate(plan=True, algorithms=[each], fleet=[{"device": "raspberry-pi-4"}]).updates.compute_s[0]
        for each in ("fedavg", Preset(Scaffold, objective=StepsAlone), "scaffold")
    )
    assert plain < steps_alone < whole


class Half(Codec):
    def encode(self, job, weights):
        return Payload(weights.each(torch.Tensor.half), size_bytes=2 * weights.size)

    def decode(self, job, payload):
        return payload.weights.each(torch.Tensor.float)


def test_a_codec_halves_scaffolds_model_and_leaves_its_variates(on_sites):
    run, exact = on_sites("scaffold", upload=Half, download=Half), on_sites("scaffold")
    assert {*run.arrived.bytes_up, *run.arrived.bytes_down} == {1.5 * PARAMETER_BYTES + STATISTICS_BYTES}
    torch.testing.assert_close(run.model, exact.model, atol=5e-3, rtol=0)


FREEZE = {"name": "fedfreeze", "mu": 0.5, "level_threshold": 5, "slope_threshold": 1, "patience": 2}


@pytest.mark.parametrize(
    "algorithm",
    [
        {"name": "fedavgm", "objective": "proximal", "over_select": 1.5},
        {"name": "fedyogi", "freezing": FREEZE},
        {"name": "fednova", "objective": "moon", "upload": "int8"},
        {"name": "scaffold", "objective": "moon", "freezing": FREEZE},
        {"name": "scaffold", "objective": "proximal", "momentum": 0.5, "selection": "oort"},
        {"name": "centralized", "objective": "proximal"},
    ],
    ids=lambda each: each["name"],
)
def test_each_learns_and_resumes_exactly_on_workers(simulate, workers, tmp_path, algorithm):
    fleet = clients(0.01, count=6, slowdown={"uniform": [1, 5]})
    settings = {"algorithms": [algorithm], "model": tiny("noisy"), "fleet": fleet, "server": {"concurrency": 3}}
    settings |= {"train": {"batch_size": 5}, "stop": {"versions": 8}}
    with pytest.raises(KeyboardInterrupt):
        simulate(folder=tmp_path, progress=InterruptAfter(6), checkpoint_every_s=0, **settings)
    run = simulate(**settings)
    assert simulate(folder=tmp_path, pool=workers, **settings).files == run.files
    assert run.curve.loss.iloc[-1] < run.curve.loss[0]
    warns_of_one_board = ["one board with no transfers" in each for each in run.outcome["warnings"]]
    assert warns_of_one_board == ([True] if algorithm["name"] == "centralized" else [])
