"""A user's model gives plain PyTorch's result, or is refused before any run with the cause and the way out."""

import importlib
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from pytest import approx
from torch.testing import assert_close

import simfl
from simfl.runner.api import open_with_objects
from simfl.runner.expand import expand
from simfl.training.cache import ProcessCache
from tests.plain import fedavg_scenario, plain_fedavg
from tests.support import InterruptAfter, clients, files_of, toy


def odd(name):
    return f"{Path(__file__).with_name('odd_models.py')}:{name}"


def plain(name):
    return getattr(importlib.import_module("tests.models.odd_models"), name)


@pytest.mark.parametrize(
    "name",
    [
        "Folds",
        "OldSpectralNorm",
        "traced",
        "Fourier",
        "Teacher",
        "Packed",
        "SparseLookup",
        "SparseGraph",
        "KeepsNotes",
        "StartsFromData",
        "Unsaved",
    ],
)
def test_it_gives_the_plain_loops_result(simulate, sites, name):
    state, loss = plain_fedavg(plain(name), sites)
    run = simulate(model=odd(name), **fedavg_scenario(sites))
    assert_close(run.model, state)
    assert run.curve["loss"].iloc[-1] == approx(loss, abs=1e-5)


@pytest.mark.parametrize("name", ["DrawsLazily", "LazyNorm"])
def test_what_the_first_pass_makes_lazily_stays(simulate, sites, name):
    def make():
        model = plain(name)().eval()
        model(torch.ones(2, 4))
        return model

    assert_close(simulate(model=odd(name), **fedavg_scenario(sites)).model, plain_fedavg(make, sites)[0])


def test_a_global_that_the_checks_do_not_see_through_is_reset_for_every_job(simulate):
    assert_close(simulate(model=odd("TalliesInGlobal")).model, simulate(model=odd("Base")).model)


def test_a_module_whose_gradient_hook_would_be_lost_is_refused(simulate):
    model = torch.nn.Linear(4, 2)
    model.weight.register_hook(torch.zeros_like)
    with pytest.raises(simfl.InputError, match=r"weight has a gradient hook.*Give a function"):
        simulate(model=model)


def test_sparse_gradients_go_with_any_optimiser(simulate):
    for train in ({"optimizer": "adam"}, {"momentum": 0.9, "weight_decay": 0.01, "clip_norm": 1}):
        losses = simulate(model=odd("SparseLookup"), train=train).curve["loss"]
        assert losses.iloc[-1] < losses[0]


@pytest.mark.parametrize("name", ["Fourier", "Half", "Teacher"])
def test_it_gives_the_same_bytes_on_workers_and_after_a_kill(simulate, workers, tmp_path, name):
    changes = {"model": odd(name), "algorithms": [{"name": "fadas", "buffer": 2, "objective": "proximal"}]}
    with pytest.raises(KeyboardInterrupt):
        simulate(folder=tmp_path, progress=InterruptAfter(9), checkpoint_every_s=0, **changes)
    assert simulate(folder=tmp_path, pool=workers, **changes).files == simulate(**changes).files


def test_an_unsaved_buffer_lasts_through_a_job_that_is_cut(simulate):
    whole, cut = (
        simulate(model=odd("Unsaved"), algorithms=[each]) for each in ("fedasync", {"name": toy("cut"), "at": 2})
    )
    assert_close(cut.model, whole.model, rtol=0, atol=0)
    assert "buffer steps is not persistent" in whole.outcome["warnings"][0]


def test_a_model_that_its_file_makes_once_is_not_shared_by_runs(scenario, sites, tmp_path):
    study = scenario(model=odd("made_once"), **fedavg_scenario(sites) | {"seeds": [0, 1]})
    losses = simfl.run(study, tmp_path, jobs=1).curves.groupby("seed")["loss"].last()
    assert list(losses) == approx([plain_fedavg(plain("Base"), sites)[1]] * 2)


def test_a_frozen_base_that_the_first_call_draws_is_the_same_in_a_notebooks_workers(scenario, tmp_path):
    study = scenario(model=odd("on_cached_base"), seeds=[1])
    with ThreadPoolExecutor(1) as notebook:
        notebook.submit(int)  # Beside another thread, workers start afresh.
        for jobs in (1, 2):
            simfl.run(study, tmp_path / str(jobs), jobs=jobs)
    assert files_of(tmp_path / "2") == files_of(tmp_path / "1")


@pytest.fixture
def off_the_cpu(scenario, tmp_path):
    """A function that gives a model as a device holds it, and then a new one. Others stand in for a GPU."""

    def build(model, device):
        [run] = expand(open_with_objects(scenario(model=model, seeds=[1]), {}, tmp_path))
        setup = replace(run.experiment(cache := ProcessCache()).models.setup, is_tuned=False)
        return cache.model(replace(setup, accelerator=device)).module, cache.new_module(setup)

    return build


@pytest.mark.parametrize("name", ["made_once", "OnSharedBase", "on_cached_base"])
def test_a_move_keeps_the_weights_and_leaves_the_files_own_layers_behind(off_the_cpu, name):
    moved, new = off_the_cpu(odd(name), "meta")
    assert all(each.is_meta for each in moved.parameters())
    assert all(each.is_cpu for each in new.parameters())
    moved, new = off_the_cpu(odd(name), "cpu:0")
    assert_close(moved.state_dict(), new.state_dict(), rtol=0, atol=0)


def test_a_move_keeps_a_gradients_hook(off_the_cpu):
    moved, _ = off_the_cpu(odd("OnSharedBase"), "cpu:0")
    moved(torch.ones(2, 4)).sum().backward()
    assert not moved.out.bias.grad.any()


def test_a_move_of_layers_that_no_file_renews_is_refused(off_the_cpu):
    with pytest.raises(simfl.InputError, match="same frozen layers"):
        off_the_cpu(plain("on_cached_base"), "meta")


def test_weight_norm_goes_with_an_objective_that_runs_other_copies(simulate, sites):
    run = simulate(
        model=odd("OldWeightNorm"), **fedavg_scenario(sites) | {"algorithms": [{"name": "moon", "mu": 1e-9}]}
    )
    assert_close(run.model, plain_fedavg(plain("OldWeightNorm"), sites)[0])


def test_squeeze_survives_a_last_batch_of_one(simulate):
    squeezed, expected = (simulate(model=odd(name), train={"batch_size": 39}) for name in ("Squeezing", "Base"))
    assert_close(squeezed.model, expected.model)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Anneals", "changes hidden.temperature, .*register_buffer"),
        ("StartsLate", "changes steps, .*register_buffer"),
        ("CountsInClass", "changes CountsInClass.steps, .*register_buffer"),
        ("CountsInGlobal", "changes HISTORY, .*register_buffer"),
        ("TakesFirstMean", "changes mean, .*register_buffer"),
        ("PlainMean", "changes mean, .*register_buffer"),
        ("OwnGenerator", "changes random, .*global generator"),
        ("OwnIterator", "iterator steps, .*register_buffer"),
        ("Unseeded", "does not repeat.*differ in projection.*global generator"),
        ("Grows", "shape or type of its bank"),
        ("Observes", "lowest starts as infinite"),
        ("SqueezingEarly", "single sample.*odd_models.py, line.*batch_size"),
    ],
)
def test_it_is_refused_before_any_run(scenario, tmp_path, name, message):
    with pytest.raises(simfl.InputError, match=message):
        simfl.run(scenario(model=odd(name), train={"batch_size": 39}), tmp_path / "out", jobs=1)
    assert not (tmp_path / "out").exists()


def test_a_constant_that_changes_after_the_checks_fails_the_run(simulate):
    outcome = simulate(model=odd("ChangesLate"), ok=False).outcome
    assert outcome["status"] == "failed"
    assert "changes the model's shift" in outcome["cause"]


def test_a_softmax_at_the_end_gets_a_warning(scenario, simulate, tmp_path):
    with pytest.warns(UserWarning, match="ends in a softmax"):
        simfl.run(scenario(model=odd("Probabilities")), tmp_path, jobs=1)
    assert "ends in a softmax" in (tmp_path / "report.html").read_text()
    assert simulate(model=odd("Base")).outcome["warnings"] == []


def test_a_step_is_priced_on_real_samples(simulate):
    def job_s(name):
        return simulate(plan=True, model=odd(name), fleet=[{"device": "raspberry-pi-4"}]).updates["compute_s"][0]

    assert job_s("ExpertIfNegative") == approx(job_s("AlwaysExpert"), rel=0.05)
    assert job_s("ExpertIfNegative") > 1.3 * job_s("Base")


def test_work_that_follows_the_samples_is_priced_by_its_mean_and_named(simulate):
    changes = {"plan": True, "fleet": [{"device": "raspberry-pi-4"}], "train": {"batch_size": 120}}
    routed, full, none = (simulate(model=odd(name), **changes) for name in ("Routed", "AlwaysExpert", "Base"))
    assert none.updates["compute_s"][0] < routed.updates["compute_s"][0] < full.updates["compute_s"][0]
    assert "differs from batch to batch" in routed.outcome["warnings"][0]


@pytest.mark.parametrize(
    ("model", "kernels", "path"),
    [
        ("lenet5", "tuned", "rewritten"),
        ("resnet8", "tuned", "rewritten"),
        ("mlp", "tuned", "pytorch"),
        ("lenet5",) + ("pytorch",) * 2,
    ],
)
def test_a_run_records_the_kernels_that_it_really_used(simulate, pictures, model, kernels, path):
    pytest.importorskip("simfl.kernels._native")
    changes = {"data": {"path": str(pictures)}, "fleet": clients(0.01), "stop": {"uploads": 1}}
    assert simulate(model=model, kernels=kernels, **changes).outcome["kernel_path"] == path


def test_a_fallback_from_the_tuned_path_is_reported_with_its_reason(pictures, tmp_path):
    pytest.importorskip("simfl.kernels._native")
    model = """
from torch import nn

class Net(nn.Sequential):
    def __init__(self, shape, classes):
        super().__init__(nn.Conv2d(shape[0], classes, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())

    def forward(self, x):
        return super().forward(x / max(1, x.abs().max().item()))
"""
    (tmp_path / "net.py").write_text(model)
    scenario = {"data": {"path": str(pictures)}, "model": "net.py:Net", "fleet": clients(0.01), "stop": {"uploads": 1}}
    (tmp_path / "study.yaml").write_text(json.dumps(scenario | {"algorithms": ["fedavg"]}))
    command = [sys.executable, "-m", "simfl", "run", "study.yaml", "-o", "out", "-j", "1"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    [outcome] = (json.loads(path.read_text()) for path in tmp_path.glob("out/runs/*/run.json"))
    assert outcome["kernel_path"] == "by-layer"
    assert "a tensor's values" in outcome["kernel_fallback"]
    assert f"by-layer, since {outcome['kernel_fallback']}" in " ".join((ended.stdout + ended.stderr).split())
