import math
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from pytest import approx
from torch import nn
from torch.nn.functional import cosine_similarity, cross_entropy
from torch.testing import assert_close

import simfl
from simfl.algorithms.moon import Moon, contrast
from simfl.models.zoo import ModelSpec
from simfl.randomness import stream, torch_seed
from simfl.training.batches import Extra
from simfl.training.counting import count_step
from simfl.training.steps import StepSpec
from tests import tiny_models
from tests.support import clients, tiny, toy


def test_the_check_values():
    z = torch.tensor([[1.0, 0.0]], requires_grad=True)
    across = torch.tensor([[0.0, 3.0]])
    assert contrast(z, 2 * z, across, 0.5).item() == approx(0.126928, abs=1e-6)
    assert contrast(z, 2 * z, -z, 0.5).item() == approx(0.018150, abs=1e-6)
    (level := contrast(z, across, across, 0.5)).backward()
    assert (level.item(), z.grad.abs().sum().item()) == approx((math.log(2), 0))


def test_it_equals_the_papers_loop_on_a_users_model(simulate, table):
    # The client's previous model differs from the global one, because the server takes only half of each step.
    algorithm = {"name": "fedasync", "alpha": 0.5, "objective": {"name": "moon", "mu": {0: 2, 2: 3}}}
    train = {"batch_size": 40, "lr": 0.5, "label_smoothing": 0.1}
    run = simulate(algorithms=[algorithm], model=tiny("deep"), fleet=clients(0.01), train=train, stop={"versions": 3})

    data = {name: torch.from_numpy(array) for name, array in np.load(table).items()}
    torch.manual_seed(torch_seed(0, "initial weights"))
    served, previous = tiny_models.deep((4,), 2), None
    for job, mu in enumerate([2, 2, 3]):
        local = deepcopy(served)
        sgd = torch.optim.SGD(local.parameters(), lr=0.5)
        for batch in torch.from_numpy(stream(0, "shuffle", 0, job, 0).permutation(120)).split(40):
            inputs = data["x_train"][batch]
            loss = cross_entropy(local(inputs), data["y_train"][batch], label_smoothing=0.1)
            if previous:
                pairs = [
                    cosine_similarity(local[:-1](inputs), other[:-1](inputs).detach()) for other in (served, previous)
                ]
                loss += mu * cross_entropy(torch.stack(pairs, 1) / 0.5, torch.zeros(40, dtype=torch.int64))
            sgd.zero_grad()
            loss.backward()
            sgd.step()
        previous = local
        served.load_state_dict({name: (w + local.state_dict()[name]) / 2 for name, w in served.state_dict().items()})
    assert_close(run.model, dict(served.state_dict()))


def test_at_mu_zero_it_is_fedavg(simulate):
    moon, fedavg = (simulate(algorithms=[each], model=tiny("noisy")) for each in ({"name": "moon", "mu": 0}, "fedavg"))
    assert moon.files["model.safetensors"] == fedavg.files["model.safetensors"]


def test_the_clock_charges_two_more_forward_passes_from_a_clients_second_job(simulate):
    plan = simulate(plan=True, algorithms=["moon"], model=tiny("deep"), fleet=clients(0.01), stop={"versions": 3})
    assert list(plan.updates.compute_s) == approx([1.2, *[1.2 * (304 + 2 * 112) / 304] * 2])


def test_the_memory_check_counts_the_reference_models(tmp_path):
    fleet = [{"device": {"seconds_per_sample": 0.01, "memory": "1.2 MB"}}]  # Each copy of the weights is 0.36 MB.
    study = {"data": "fashion-mnist-small", "model": "moon-cnn", "train": {"batch_size": 2}, "fleet": fleet}
    simfl.plan(study | {"algorithms": ["fedavg"], "stop": {"versions": 1}}, out=tmp_path)
    with pytest.raises(simfl.InputError, match="a step needs"):
        simfl.plan(
            study | {"algorithms": [{"name": "moon", "mu": {0: 0, 9: 5}}], "stop": {"versions": 1}}, out=tmp_path
        )


def test_the_tuned_kernels_serve_it(simulate):
    fleet, train = [{"count": 2, "device": "raspberry-pi-4"}], {"batch_size": 20, "lr": 0.2}
    settings = {
        "data": "fashion-mnist-small",
        "model": "moon-cnn",
        "algorithms": [{"name": toy("short"), "steps": 2, "objective": "moon"}],
        "fleet": fleet,
        "train": train,
    }
    default, plain = (
        simulate(**settings, **kernels, stop={"versions": 4}, evaluate={"versions": 9})
        for kernels in ({}, {"kernels": "pytorch"})
    )
    assert_close(default.model, plain.model, rtol=0, atol=1e-4)


def test_a_transformers_reference_passes_are_charged():
    block = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    module = nn.Sequential(block, nn.Flatten(), nn.Linear(24, 2))
    plain, names = StepSpec(ModelSpec("", (3, 8), 2)), ("global", "previous")
    moon = replace(plain, objectives=(Moon(),), references=names, extras=(Extra.of("head_layer", "2", 5),))
    forward_flops = 2 * 5 * (3 * (4 * 8 * 8 + 2 * 8 * 16 + 2 * 3 * 8) + 24 * 2)
    assert count_step(module, moon, 5).flops - count_step(module, plain, 5).flops == 2 * forward_flops
