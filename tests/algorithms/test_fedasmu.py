from collections import Counter
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx
from typer.testing import CliRunner

import simfl
from simfl.algorithms.fedasmu.controls import MergeControls, ServerControls, judge_merge
from simfl.algorithms.fedasmu.routine import Refresh
from simfl.algorithms.fedasmu.rule import FedAsmu
from simfl.algorithms.fedasmu.timing import MetaModel, pretrain
from simfl.cli import app
from simfl.training.resident import ResidentModel
from simfl.training.steps import Probe, ProbeSpec
from tests import tiny_models
from tests.algorithms.bench import Bench
from tests.support import InterruptAfter, clients, tiny, toy


def fedasmu(**settings):
    return [{"name": "fedasmu", **settings}]


def test_the_check_values():
    server, merge = ServerControls(1, 0.5, 0.01), MergeControls(1, 0.5)
    assert (server.xi(27, 6), server.alpha(27, 6, 3)) == approx((0.08856742, 0.20992477), abs=1e-8)
    assert server.alpha_gradient(27, 6, 3) == approx((0.14712980, -0.26362121, 1.87265659), abs=1e-8)
    assert (merge.phi(2, 0), merge.beta(2, 0, 1)) == approx((0.50298264, 0.33465632), abs=1e-8)
    assert merge.beta_gradient(2, 0, 1) == approx((0.22266147, -0.18072426), abs=1e-8)


def test_the_servers_controls_descend_the_gradient_that_autograd_finds():
    # The global loss is |w|^2 / 2, and the second job takes its 5 steps of rate 0.1 down that loss's gradient.
    bench = Bench(FedAsmu(alpha_control_lr=0.01, mu_alpha=3.0), [1, 2])
    bench.version = 27
    mixed = bench.aggregate(bench.update(0, [3, -1], staleness=5))
    second = bench.update(0, [0.5 * w for w in mixed], staleness=1)
    bench.aggregate(second)

    controls = torch.tensor([1, 0.5, 0.01], dtype=torch.float64, requires_grad=True)

    def alpha(controls, version, age):
        xi = controls[0] / (version**0.5 * age ** controls[1]) + controls[2]
        return 3 * xi / (1 + 3 * xi)

    share = alpha(controls, 27, 6)
    ((1 - share) * torch.tensor([1, 2]) + share * torch.tensor([3, -1])).square().sum().div(2).backward()
    assert second.weight == approx(alpha(controls - 0.01 * controls.grad, 28, 2).item(), rel=1e-9)


@pytest.mark.parametrize(
    ("settings", "lrs"),
    [
        ({"lambda_lr": 0.1, "sigma_lr": 0.02, "iota_lr": 0.003}, (0.1, 0.02, 0.003)),
        ({"alpha_control_lr": 0.01, "lambda_lr": 0.1}, (0.1, 0.01, 0.01)),
        ({"alpha_control_lr": 0.01, "sigma_lr": 0.1}, (0.01, 0.1, 0.01)),
        ({"alpha_control_lr": 0.01, "iota_lr": 0.0}, (0.01, 0.01, 0)),
    ],
)
def test_each_of_the_servers_controls_has_its_own_rate(settings, lrs):
    # The first upload lies (1, 0) from the model, at the check values. The second moves by (-1, 0) in 5 steps of
    # rate 0.1, so the loss's slope along alpha is 2.
    bench = Bench(FedAsmu(mu_alpha=3.0, **settings), [0, 0])
    bench.version = 27
    bench.aggregate(bench.update(0, [1, 0], staleness=5))
    bench.aggregate(second := bench.update(0, [0, 0], start=[1, 0], staleness=3))
    lambda_, sigma, iota = [1, 0.5, 0.01] - 2 * np.array(lrs) * [0.14712980, -0.26362121, 1.87265659]
    xi = lambda_ / (28**0.5 * 4**sigma) + iota
    assert second.weight == approx(3 * xi / (1 + 3 * xi))


@pytest.mark.parametrize(
    ("settings", "lrs"),
    [
        ({"gamma_lr": 0.1, "upsilon_lr": 0.5}, (0.1, 0.5)),
        ({"beta_control_lr": 0.3, "gamma_lr": 0.0}, (0, 0.3)),
        ({"beta_control_lr": 0.3, "upsilon_lr": 0.1}, (0.3, 0.1)),
    ],
)
def test_each_of_the_merges_controls_has_its_own_rate(settings, lrs):
    # A job that began at version 0 merges version 2, as in the check values, and the loss's slope along beta is 2.
    job = MagicMock(notes={"slot": 1, "last_slot": 1}, state={}, start_version=0, is_interrupted=False)
    job.request_model().value.version = 2
    job.graph.read.return_value = [0.0, 2.0]
    list(Refresh(request="first", **settings).run(job))
    assert job.state["merge_controls"] == approx((1 - 2 * lrs[0] * 0.22266147, 0.5 + 2 * lrs[1] * 0.18072426))


@pytest.mark.parametrize(
    "settings",
    [
        {"lambda_lr": 0.1, "learn_alpha": False},
        {"iota_lr": 0.1, "alpha": 0.5},
        {"gamma_lr": 0.1, "learn_beta": False},
        {"upsilon_lr": 0.1, "beta": 0},
        {"upsilon_lr": 0.1, "request": "never"},
    ],
)
def test_a_rate_for_a_control_that_does_not_learn_is_refused(simulate, settings):
    with pytest.raises(simfl.InputError, match=f"is not learned here, so leave out .*{next(iter(settings))}"):
        simulate(algorithms=fedasmu(**settings))


def test_the_merges_reward_and_gradients_agree_with_autograd():
    torch.manual_seed(0)
    module = tiny_models.noisy((4,), 2).double()
    model, inputs, labels = ResidentModel(module), torch.randn(9, 4).double(), torch.randint(2, (9,))
    before = model.export()
    fresh = before | {name: torch.randn_like(p) for name, p in model.parameters.items()}
    controls = MergeControls(1.2, 0.4)
    reward, slope = judge_merge(
        Probe(model, ProbeSpec(None, judge_merge, 2, 1, frozenset()), inputs, labels),
        before,
        fresh,
        controls.beta(7, 3, 2),
    )

    def loss(share):
        mixed = before | {name: (1 - share) * before[name] + share * fresh[name] for name in model.parameters}
        return torch.nn.functional.cross_entropy(torch.func.functional_call(module.eval(), mixed, inputs), labels)

    pair = torch.tensor(controls, dtype=torch.float64, requires_grad=True)
    phi = pair[0] / 7**0.5 * (1 - pair[1] / 5**0.5)
    (after := loss(2 * phi / (1 + 2 * phi))).backward()
    assert reward.item() == approx((loss(0) - after).item())
    assert [slope.item() * each for each in controls.beta_gradient(7, 3, 2)] == approx(pair.grad.tolist())


def test_a_request_costs_its_round_trip_its_download_and_the_merges_passes(simulate):
    # Client 1: 0.6 s down, 1.2 s for an epoch, 0.1 s to ask, 0.6 s for the reply, the probe, and an epoch.
    # The probe is two forward passes and a backward one on 10 samples: 3/2 of a linear layer's step.
    link = {"down": "2 MB/s", "latency": "0.1 s"}
    device = {"seconds_per_sample": 0.02, "idle_power": "1 W", "load_power": "3 W"}
    fleet = [*clients(0.004), {"device": device, "link": link}]
    run = simulate(algorithms=fedasmu(), model=tiny("megabyte"), fleet=fleet, train={"epochs": 2, "batch_size": 10})
    slow = run.arrived.query("client == 1").iloc[0]
    assert (slow.request_slot, slow.request_s, slow.bytes_down, slow.samples) == approx((1, 1.8, 2e6, 120))
    assert slow.merged_version == 3  # Client 0 publishes every 0.48 s, so at 1.92 s; the request arrives at 1.9 s.
    assert slow.beta == approx(1 / (1 + 3**0.5 / (1 - 0.5 / 2)))
    assert (slow.trained_s, slow.energy_j) == approx((2.5 + 0.3 + 1.2, 3 * 2.7 + 1.4))
    assert run.arrived.query("client == 0").merged_version.iloc[:3].isna().all()  # Nothing was newer.


def test_training_on_while_the_reply_downloads_hides_the_wait(simulate):
    fleet = clients(0.004) + clients(0.02, link={"down": "2 MB/s", "latency": "0.1 s"})
    settings = {"model": tiny("megabyte"), "fleet": fleet, "train": {"epochs": 2, "batch_size": 10}}
    slow = simulate(algorithms=fedasmu(while_waiting="train"), **settings).arrived.query("client == 1").iloc[0]
    assert (slow.merged_version, slow.trained_s) == approx((3, 0.6 + 2.4 + 0.3))


@pytest.mark.parametrize(
    ("request_at", "train", "slots"),
    [
        ("first", {"epochs": 5}, {1}),
        ("middle", {"epochs": 5}, {2}),
        ("last", {"epochs": 5}, {4}),
        ("random", {"epochs": 4}, {1, 2, 3}),
        ("never", {"epochs": 5}, set()),
        ("last", {"batch_size": 2}, {4}),
        ("last", {"batch_size": 14}, {2}),
        ("learned", {"batch_size": 40}, set()),
    ],
)
def test_slots(simulate, request_at, train, slots):
    plan = simulate(plan=True, algorithms=fedasmu(request=request_at), train=train, stop={"uploads": 40})
    assert set(plan.arrived.request_slot.dropna()) == slots


def test_a_plan_is_exact_unless_slots_are_learned(simulate):
    settings = {"algorithms": fedasmu(request="random"), "stop": {"uploads": 30}}
    plan, columns = simulate(plan=True, **settings), ["client", "request_s", "merged_version", "end_s", "outcome"]
    assert plan.updates[columns].equals(simulate(**settings).updates[columns])
    assert not plan.outcome["approximate"]
    assert simulate(plan=True, algorithms=fedasmu()).outcome["approximate"]


def test_jobs_start_only_at_triggers(simulate):
    # Jobs take 0.4 s, 1 s and 2.8 s. An arrival comes before the trigger of its instant.
    run = simulate(plan=True, algorithms=fedasmu(request="never", trigger_every="1 s"), stop={"time": "3.5 s"})
    starts = run.updates.groupby("client").start_s.apply(list)
    assert list(starts) == [[0, 1, 2, 3], [0, 1, 2, 3], [0, 3]]


def test_the_learning_rate_decays_by_version_or_by_upload(simulate):
    def rates(per):
        train = {"lr": 0.8, "lr_decay": {"factor": 0.5, "per": per}}
        return list(
            simulate(plan=True, algorithms=[toy("logging_lr")], train=train, stop={"versions": 3}).updates.lr[::3]
        )

    assert (rates("version"), rates("upload")) == ([0.8, 0.4, 0.2], [0.8, 0.1, 0.0125])


def test_each_dynamic_weight_can_be_fixed_or_kept_from_learning(simulate):
    def arrived(**settings):
        rates = {"alpha_control_lr": 0.5, "beta_control_lr": 0.5, "request": "middle"}
        return simulate(algorithms=fedasmu(**rates, **settings), stop={"uploads": 40}).arrived

    def follows_the_first_controls(jobs):
        alphas = [ServerControls(1, 0.5, 0.01).alpha(v, u + 1, 10) for v, u in enumerate(jobs.staleness)]
        merges = jobs.dropna(subset="beta")
        betas = [MergeControls(1, 0.5).beta(job.merged_version, job.start_version, 1) for job in merges.itertuples()]
        return list(jobs.weight) == approx(alphas), list(merges.beta) == approx(betas)

    fixed = arrived(alpha=0.3, beta=0.2)
    assert (set(fixed.weight), set(fixed.beta.dropna())) == ({0.3}, {0.2})
    assert follows_the_first_controls(arrived(learn_alpha=False)) == (True, False)
    assert follows_the_first_controls(arrived(learn_beta=False)) == (False, True)


@pytest.mark.parametrize("best", [1, 3])
@pytest.mark.parametrize(
    "learner",
    [{"meta_model": False, "epsilon": 0.3, "q_lr": 0.5, "q_discount": 0.5}, {"q_learning": False, "meta_lr": 0.1}, {}],
)
def test_each_learner_finds_the_slot_that_is_best_by_construction(simulate, learner, best):
    algorithm = {"name": toy("rigged"), "best": best, **learner}
    plan = simulate(
        plan=True,
        algorithms=[algorithm],
        fleet=clients(0.01, count=8, jitter=0.3),
        train={"epochs": 5},
        stop={"uploads": 1200},
    )
    assert Counter(plan.arrived.request_slot[-150:])[best] > 0.6 * 150


def test_pretraining_finds_a_best_slot_that_depends_on_the_client_even_if_it_was_rarely_tried():
    random = np.random.default_rng(0)
    slowness, slot = random.choice([0.2, 1.0], 600), random.choice([1, 2, 3, 4], 600, p=[0.7, 0.1, 0.1, 0.1])
    reward = 1.0 + (slot == np.where(slowness < 0.5, 2, 4)) + random.normal(0, 0.3, 600)
    log = pd.DataFrame({"slowness": slowness, "data_size": 0.5, "last_slot": 4, "request_slot": slot, "reward": reward})
    policy = pretrain(log)[0].log_probabilities(torch.tensor([[0.2, 0.5], [1.0, 0.5]]), 4).exp()
    assert policy.sum(1).tolist() == approx([1, 1])
    assert min(policy[0, 1], policy[1, 3]) > 0.9


def test_a_pretrained_meta_model_is_saved_loaded_and_goes_on_learning(scenario, simulate, tmp_path):
    simfl.run(scenario(algorithms=fedasmu(request="random"), stop={"uploads": 40}), out=tmp_path / "earlier", jobs=1)
    assert set(pd.read_csv(tmp_path / "earlier/requests.csv").value) == {"request_slot", "reward", "weight", "beta"}
    file = tmp_path / "meta.safetensors"
    assert CliRunner().invoke(app, ["pretrain", str(tmp_path / "earlier"), "-o", str(file)]).exit_code == 0
    kept, moved = (simulate(algorithms=fedasmu(meta_model_file=str(file), meta_lr=lr)) for lr in (0, 10))
    assert kept.files["meta_model.safetensors"] == file.read_bytes() != moved.files["meta_model.safetensors"]
    # Side by side, each run goes to a worker whole, with the meta model that it has loaded.
    study = scenario(algorithms=fedasmu(meta_model_file=str(file), meta_lr=10), seeds=[0, 1])
    first = simfl.run(study, tmp_path / "wide", jobs=4).runs["path"][0]
    assert (tmp_path / "wide" / first / "meta_model.safetensors").read_bytes() == moved.files["meta_model.safetensors"]
    with pytest.raises(simfl.InputError, match="not a meta model"):
        MetaModel.load(kept.path / "model.safetensors")


@pytest.mark.parametrize(
    "own", [{}, {"while_waiting": "train"}, {"request": "timed", "epsilon": 1, "exploration_share": 1}]
)
def test_it_resumes_exactly_with_requests_in_flight_and_on_any_workers(simulate, workers, tmp_path, own):
    fleet = clients(0.002, count=6, slowdown={"uniform": [1, 4]}, link={"latency": "100 ms", "down": "40 kbit/s"})
    algorithms = fedasmu(**own, trigger_every="50 ms", meta_lr=1.0, beta_control_lr=0.1)
    settings = {
        "model": tiny("noisy"),
        "fleet": fleet,
        "algorithms": algorithms,
        "train": {"epochs": 4, "batch_size": 8, "momentum": 0.5},
        "stop": {"uploads": 40},
    }
    for events in (5, 14, 25, 40):
        with pytest.raises(KeyboardInterrupt):
            simulate(folder=tmp_path, progress=InterruptAfter(events), checkpoint_every_s=0, **settings)
    run = simulate(**settings)
    assert simulate(folder=tmp_path, pool=workers, **settings).files == run.files
    asking = [
        ((run.updates.request_s < at_s) & (at_s < run.updates.request_s + 0.2)).any() for at_s in run.arrived.end_s
    ]
    assert np.mean(asking) > 0.3  # So checkpoints, which were taken at every arrival, met requests in flight.


def test_a_request_waits_for_an_uplink_that_is_down(simulate, tmp_path):
    (tmp_path / "up.csv").write_text("time_s,mbit_per_s\n0,0\n3,1\n")
    fleet = clients(0.004) + clients(0.01, link={"up": {"trace": str(tmp_path / "up.csv")}})
    plan = simulate(
        plan=True, algorithms=fedasmu(request="first"), fleet=fleet, train={"epochs": 2}, stop={"time": "5 s"}
    )
    slow = plan.arrived.query("client == 1").iloc[0]
    assert (slow.request_s, slow.merged_version) == approx((0.6, 6))  # Client 0 publishes every 0.48 s.


def test_huge_but_finite_uploads_do_not_crash_the_controls():
    bench = Bench(FedAsmu(), [1, 2])
    for size in (1, 1e3, -1e3, 1e30, -1e30, 1e3):
        bench.aggregate(update := bench.update(0, [size, size], staleness=9))
        assert 0 <= update.weight <= 1
