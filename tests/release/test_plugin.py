"""A plug-in written against release 0.1.0 runs, and each member that it uses does its work."""

import os
import runpy
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy

from tests.release.support import DATA
from tests.support import simfl_command

CLIENTS, SHARD_SIZE, STEPS, LR, ROUNDS = 3, 20, 4, 0.1, 4  # A step takes a client's whole shard.
INPUTS = np.random.default_rng(0).normal(size=(CLIENTS * SHARD_SIZE, 4)).astype(np.float32)
LABELS = (INPUTS.sum(axis=1) > 0).astype(np.int64)
FIRST_LAYER = ["0.weight", "1.weight", "1.bias"]
HEAD = ["3.weight", "3.bias"]


def network():
    return runpy.run_path(DATA / "plugin/released_parts.py")["make"]((4,), 2)


class Study:
    """The result folder, by each run's label."""

    def __init__(self, folder):
        self._paths = {run.algorithm: folder / run.path for run in pd.read_csv(folder / "runs.csv").itertuples()}

    def applied(self, label):
        return pd.read_csv(self._paths[label] / "updates.csv").query("outcome == 'applied'")

    def model(self, label, name="model"):
        return load_file(self._paths[label] / f"{name}.safetensors")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The plug-in's scenario, run by the command, with its `Preset` installed as an entry point."""
    folder = shutil.copytree(DATA / "plugin", tmp_path_factory.mktemp("plugin") / "study")
    owners = np.arange(len(INPUTS)) // SHARD_SIZE
    np.savez(folder / "shards.npz", x_train=INPUTS, y_train=LABELS, client_train=owners, x_test=INPUTS, y_test=LABELS)
    package = folder.parent / "site/installed_parts-1.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Name: installed-parts\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[simfl.algorithms]\nall-four = installed_parts:AllFour\n")
    shutil.copy(folder / "released_parts.py", package.with_name("installed_parts.py"))
    search_path = os.pathsep.join(filter(None, [str(package.parent), os.environ.get("PYTHONPATH")]))
    flags = ["-j", 2, "--set", f"stop.uploads={CLIENTS * ROUNDS}", "--checkpoint-every", 5, "--memory-budget", "1 GB"]
    done = simfl_command("run", "study.yaml", *flags, cwd=folder, env=os.environ | {"PYTHONPATH": search_path})
    assert done.returncode == 0, done.stderr
    return Study(folder / "results/study")


def plain_job(start, last, client, steps, strength, frozen):
    shard = slice(client * SHARD_SIZE, (client + 1) * SHARD_SIZE)
    inputs, labels = torch.from_numpy(INPUTS[shard]), torch.from_numpy(LABELS[shard])
    local = network()
    local.load_state_dict(start)
    trained = {name: tensor for name, tensor in local.named_parameters() if name not in frozen}
    for _ in range(steps):
        scores = local(inputs)
        distance = sum((tensor - last[name]).square().sum() for name, tensor in trained.items())
        penalty = distance + scores[range(SHARD_SIZE), labels].square().mean()
        gradients = torch.autograd.grad(cross_entropy(scores, labels) + strength * penalty, list(trained.values()))
        for tensor, gradient in zip(trained.values(), gradients, strict=True):
            tensor.data -= LR * gradient
    return local.state_dict()


def plain_fedavg(*, steps=STEPS, strength=0.0, frozen=(), kept=(), statistics_share=1.0):
    """Each client's model after FedAvg as a plain PyTorch loop. The `kept` entries are not averaged."""
    models = lasts = [network().state_dict()] * CLIENTS
    for _ in range(ROUNDS):
        lasts = [plain_job(models[n], lasts[n], n, steps, strength, frozen) for n in range(CLIENTS)]
        mean = {name: sum(last[name] for last in lasts) / CLIENTS for name in models[0]}
        for name in ("1.running_mean", "1.running_var"):
            mean[name] = models[0][name].lerp(mean[name], statistics_share)
        models = [mean | {name: last[name] for name in kept} for last in lasts]
    return models


def assert_same_floats(model, expected):
    for name, tensor in model.items():
        if tensor.is_floating_point():
            torch.testing.assert_close(
                tensor, expected[name], rtol=0, atol=1e-5, msg=lambda text, n=name: f"{n}: {text}"
            )
    assert model.keys() == expected.keys()


@pytest.mark.parametrize(
    ("label", "settings"),
    [
        ("blend", {}),
        ("add_deltas", {}),
        ("mix", {}),
        ("operators", {}),
        ("each", {}),
        ("with_statistics_of", {"statistics_share": 0.25}),
        ("objective", {"strength": 0.3}),
        ("frozen for good", {"frozen": FIRST_LAYER}),
        ("frozen in each job", {"frozen": FIRST_LAYER}),
        ("preset", {"steps": STEPS // 2, "strength": 0.3, "frozen": FIRST_LAYER}),
    ],
)
def test_the_global_model_is_that_of_a_plain_loop(study, label, settings):
    assert_same_floats(study.model(label), plain_fedavg(**settings)[0])
    assert list(study.applied(label)["weight"]) == pytest.approx([1 / CLIENTS] * CLIENTS * ROUNDS)


@pytest.mark.parametrize("label", ["travels", "personal"])
def test_each_clients_model_is_that_of_a_plain_loop(study, label):
    for client, expected in enumerate(plain_fedavg(kept=HEAD if label == "travels" else list(network().state_dict()))):
        assert_same_floats(study.model(label, f"models/{client}"), expected)


@pytest.mark.parametrize(
    ("label", "at_home"), [("travels", HEAD), ("frozen for good", FIRST_LAYER), ("frozen in each job", [])]
)
def test_what_stays_at_home_is_not_uploaded(study, label, at_home):
    sent = [tensor for name, tensor in network().state_dict().items() if name not in at_home]
    assert set(study.applied(label)["bytes_up"]) == {sum(tensor.nbytes for tensor in sent)}


def test_a_routine_merges_the_reply_between_its_steps(study):
    jobs = study.applied("merge")
    assert jobs["reply_version"].isna().any() and jobs["reply_version"].notna().any()
    assert set(jobs["steps_before"]) == {1} and set(jobs["steps_after"]) == {STEPS}
    fallen = [0.0]  # By how much every parameter of each version lies below its first value.
    for job in jobs.itertuples():
        local = fallen[job.start_version] + LR
        if pd.notna(job.reply_version):
            assert job.reply_version > job.start_version
            local = 0.75 * local + 0.25 * fallen[int(job.reply_version)]
        fallen.append((fallen[-1] + local + (STEPS - 1) * LR) / 2)
    for name, first in network().named_parameters():
        torch.testing.assert_close(study.model("merge")[name], first.detach() - fallen[-1], rtol=0, atol=1e-5)


def test_random_streams_follow_their_purpose_and_keys(study):
    jobs = study.applied("merge")
    assert list(jobs["draw"]) == list(jobs["same_draw"])
    assert len({*jobs["draw"], *jobs["other_draw"]}) == 2 * len(jobs)
    dispatches = study.applied("witness")
    pairs = set(zip(dispatches["version"], dispatches["draw"], strict=True))
    assert len(pairs) == dispatches["version"].nunique() == dispatches["draw"].nunique() > 1


def test_a_rule_sees_the_server_and_the_updates(study):
    jobs = study.applied("witness")
    parameter_count = sum(tensor.numel() for tensor in network().parameters())
    assert list(jobs["version"]) == list(jobs["versions_heard"]) == list(jobs["start_version"])
    assert set(jobs["concurrency"]) == set(jobs["client_count"]) == {CLIENTS}
    refills = jobs.query("start_s > 0")
    assert refills["last_staleness"].max() > 0
    for job in refills.itertuples():
        arrived = jobs[jobs["arrival_s"] <= job.start_s]
        last = arrived.iloc[-1]
        assert (job.uploads, job.buffered, job.in_flight) == (len(arrived), len(arrived) % 2, CLIENTS)
        assert (job.last_client, job.last_staleness) == (last["client"], last["staleness"])
        assert (job.last_shard_size, job.last_steps, job.last_lr) == (SHARD_SIZE, STEPS, LR)
        assert job.last_square == pytest.approx(parameter_count * (STEPS * LR) ** 2, rel=1e-4)
