"""`train.steps`, and the training loss that comes back with an update."""

import math

import numpy as np
import pytest
import torch
from pytest import approx
from torch.nn.functional import cross_entropy

import simfl
from simfl.algorithms import FedAsync, Objective, Routine
from tests.support import RunFolder, clients, jobs_of, tiny


def test_steps_go_on_through_reshuffled_epochs(simulate):
    """A shard of 40 makes batches of 16, 16 and 8."""
    assert set(simulate(train={"batch_size": 16, "steps": 7}, plan=True).arrived["samples"]) == {40 + 40 + 16}
    steps, epochs = (simulate(train={"batch_size": 16} | each).files for each in ({"steps": 6}, {"epochs": 2}))
    assert all(steps[name] == epochs[name] for name in ("updates.csv", "model.safetensors"))


@pytest.mark.parametrize(
    ("train", "own", "overrides", "samples"),
    [
        ({"epochs": 2}, {"steps": 3}, {}, [30, 30]),
        ({"steps": 3}, {"train": {"epochs": 2}}, {}, [240, 240]),
        ({"epochs": 2}, {}, {"train.steps": 5}, [50, 50]),
        ({"steps": 5}, {}, {"train.epochs": 1}, [120, 120]),
        ({"steps": {0: 1, 1: 4}}, {}, {}, [10, 40]),
    ],
)
def test_the_nearer_length_wins_also_when_written_out(scenario, tmp_path, train, own, overrides, samples):
    settings = {"algorithms": [{"name": "fedavg"} | own], "fleet": clients(0.01), "stop": {"versions": 2}}
    first = simfl.plan(scenario(train={"batch_size": 10} | train, **settings), tmp_path / "a", overrides=overrides)
    again = simfl.plan(tmp_path / "a" / first.runs["path"][0] / "scenario.yaml", tmp_path / "b")
    assert list(first.updates["samples"]) == list(again.updates["samples"]) == samples


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"train": {"steps": 3, "epochs": 1}}, "either epochs or steps"),
        ({"algorithms": [{"name": "fedavg", "steps": 3, "epochs": 1}]}, "either epochs or steps"),
        ({"train": {"steps": 0}}, "greater than or equal to 1"),
        ({"train": {"steps": 10**9}}, "less than or equal to 10000000"),
        ({"algorithms": [{"name": "fedavg", "steps": 3}], "sweep": {"train.epochs": [1, 2]}}, "sets its own"),
        ({"sweep": {"train.epochs": [1, 2], "train.steps": [2, 4]}}, "Sweep only one"),
    ],
)
def test_a_length_that_makes_no_sense_is_refused(scenario, tmp_path, changes, reason):
    with pytest.raises(simfl.InputError, match=reason):
        simfl.plan(scenario(**changes), tmp_path)


@pytest.mark.parametrize(("beside", "inside"), [("lr", "lr"), ("steps", "epochs")])
def test_a_key_that_is_set_beside_train_and_inside_it_is_warned_of(scenario, tmp_path, beside, inside):
    results = simfl.plan(scenario(algorithms=[{"name": "fedavg", beside: 2, "train": {inside: 1}}]), tmp_path)
    [warning] = RunFolder(tmp_path / results.runs["path"][0]).outcome["warnings"]
    assert f"fedavg's train.{inside} has no effect" in warning


def test_a_jobs_epochs_follow_the_steps_that_a_rule_sets(simulate):
    """Six steps are two epochs here, so the request comes after three, whatever `train.epochs` says."""
    rule = {"name": "fedcompass", "min_steps": 6, "max_steps": 6, "routine": {"name": "refresh", "request": "first"}}
    first = simulate(algorithms=[rule], train={"batch_size": 16, "epochs": 10}, plan=True).arrived.iloc[0]
    assert (first["last_slot"], first["request_s"]) == approx((1, 40 * 0.01))


def test_a_loss_that_is_taken_for_a_number_says_how_to_read_it(simulate):
    class Hasty(FedAsync):
        def on_arrival(self, server, update):
            float(update.train_loss)

    assert "server.graph.read" in (simulate(algorithms=[Hasty], ok=False).path / "error.txt").read_text()


class Listening(FedAsync):
    columns = ("rms",)

    def on_arrival(self, server, update):
        update.log(rms=server.graph.read(update.rms_loss, default=0.0, decides_timing=False))


class Penalised(Objective):
    def loss(self, step):
        return step.cross_entropy() + 100


@pytest.mark.parametrize(("objective", "accumulate"), [(None, 1), (Penalised, 1), (None, 3)])
def test_the_loss_is_that_of_each_sample_as_it_was_trained_on(simulate, table, objective, accumulate):
    one_job = {"fleet": clients(0.01), "stop": {"uploads": 1}}
    start = simulate(train={"lr": 0}, algorithms=["fedavg"], **one_job).model
    train = {"batch_size": 120, "epochs": 2, "lr": 0.5, "accumulate": accumulate}
    [job] = simulate(
        algorithms=[{"name": Listening, "objective": objective}], train=train, **one_job
    ).updates.itertuples()

    inputs, labels = (torch.from_numpy(np.load(table)[name]) for name in ("x_train", "y_train"))
    weight, bias = (start[name].requires_grad_() for name in ("1.weight", "1.bias"))
    first = cross_entropy(inputs @ weight.T + bias, labels, reduction="none")
    first.mean().backward()
    second = cross_entropy(inputs @ (weight - 0.5 * weight.grad).T + bias - 0.5 * bias.grad, labels, reduction="none")
    losses = torch.cat([first, second]).detach()
    assert (job.train_loss, job.rms) == approx((float(losses.mean()), math.sqrt(losses.square().mean())), rel=1e-5)


def test_an_objective_without_the_usual_loss_reports_its_own(simulate):
    class Constant(Objective):
        def loss(self, step):
            return 0 * step.model(step.inputs).sum() + len(step.labels)

    rule = {"name": "fedavg", "objective": Constant, "batch_size": 16}
    assert list(simulate(algorithms=[rule]).arrived["train_loss"]) == approx([(16 * 16 + 16 * 16 + 8 * 8) / 40] * 12)


def test_the_loss_is_the_same_wherever_a_job_is_cut(simulate):
    class InPieces(Routine):
        def run(self, job):
            yield job.train(3)
            yield job.train()

    whole, cut = (
        simulate(
            algorithms=[{"name": "fedavg", "routine": each, "steps": 300}], model=tiny("noisy"), stop={"uploads": 1}
        )
        for each in (None, InPieces)
    )
    assert whole.arrived["train_loss"].notna().all() and whole.files["updates.csv"] == cut.files["updates.csv"]


def test_only_applied_updates_of_a_run_have_a_loss(simulate):
    settings = {"fleet": jobs_of(1, 3.5), "server": {"max_staleness": 1}}
    jobs = simulate(**settings).updates
    assert "dropped" in set(jobs["outcome"]) and list(jobs["train_loss"].notna()) == list(jobs["outcome"] == "applied")
    assert simulate(plan=True, **settings).updates["train_loss"].isna().all()
