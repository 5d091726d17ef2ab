"""Training on a GPU, against the same runs on the CPU. All of it is skipped on a machine without one."""

import json
from itertools import product

import numpy as np
import pytest
import torch

import simfl
from simfl.models.zoo import MODELS
from tests.algorithms.test_composition import MIXTURES, mixed, name_of
from tests.models.test_own_models import odd
from tests.support import InterruptAfter, clients, files_of, simfl_command, tiny

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

GPU = {"accelerator": "cuda"}
RULES = ["fedavg", "fedasync", "fedbuff", "ca2fl", "fedprox", "feddyn", "moon", "centralized"]
FOR_IMAGES = [name for name in MODELS if name not in ("textcnn", "cnn1d", "gru")]


@pytest.fixture
def on_both(simulate):
    """A function that checks a run on the GPU: it repeats to the byte, and is the CPU's but for rounding."""

    def check(atol=1e-4, **settings):
        gpu, cpu = simulate(**GPU, **settings), simulate(**settings)
        assert simulate(**GPU, **settings).files == gpu.files
        assert gpu.timeline.equals(cpu.timeline)
        np.testing.assert_allclose(gpu.curve.loss, cpu.curve.loss, rtol=1e-3, atol=atol)
        if "model.safetensors" in cpu.files:
            torch.testing.assert_close(gpu.model, cpu.model, rtol=1e-3, atol=atol)

    return check


def test_cuda_gives_the_timeline_and_nearly_the_model_of_the_cpu(simulate):
    gpu, cpu = simulate(**GPU), simulate()
    assert gpu.timeline.equals(cpu.timeline)
    np.testing.assert_allclose(gpu.updates.train_loss, cpu.updates.train_loss, rtol=1e-5)
    torch.testing.assert_close(gpu.model, cpu.model)


@pytest.mark.parametrize(("algorithm", "optimizer"), [*product(RULES, ["sgd", "adam"]), ("scaffold", "sgd")])
def test_a_rule_gives_the_timeline_and_nearly_the_model_of_the_cpu(on_both, algorithm, optimizer):
    on_both(algorithms=[algorithm], model=tiny("deep"), train={"optimizer": optimizer, "clip_norm": 1})


@pytest.mark.parametrize("mixture", MIXTURES[::3], ids=lambda each: "-".join(str(name_of(part)) for part in each))
def test_mixtures_resume_exactly_with_their_weights_spilled(simulate, tmp_path, mixture):
    settings = mixed(*mixture) | GPU
    with pytest.raises(KeyboardInterrupt):
        simulate(folder=tmp_path, progress=InterruptAfter(10), checkpoint_every_s=0, **settings)
    assert simulate(folder=tmp_path, budget="1 kB", **settings).files == simulate(**settings).files


@pytest.mark.parametrize("model", [*FOR_IMAGES, "torchvision:resnet18"])
def test_a_shipped_model_trains_as_on_the_cpu(on_both, simulate, model):
    random = np.random.default_rng(0)
    data = {"x_train": random.integers(256, size=(40, 32, 32, 3)).astype("u1"), "y_train": np.arange(40) % 4}
    train = {"batch_size": 16, "lr": 1e-4, "augment": {"crop": 2, "flip": True, "padding": "reflect"}}
    settings = {"data": data, "model": model, "train": train, "fleet": clients(0.01), "stop": {"uploads": 1}}
    if model in ("alexnet", "mobilenet-small"):  # Dropout draws other masks on a GPU.
        assert simulate(**GPU, **settings).files == simulate(**GPU, **settings).files
    else:
        on_both(atol=1e-3, **settings)


@pytest.mark.parametrize("model", ["cnn1d", "gru"])
def test_a_model_for_series_trains_as_on_the_cpu(on_both, model):
    series = np.random.default_rng(0).normal(size=(120, 2, 24))
    on_both(data={"x_train": series, "y_train": (series[:, 0, 0] > 0).astype(int), "kind": "series"}, model=model)


@pytest.mark.parametrize("algorithm", [{"name": "fedavg", "freezing": "lora"}, "heads-alone", "fed-lscl"], ids=name_of)
def test_a_pretrained_model_learns_tasks_as_on_the_cpu(on_both, pictures, vit, algorithm):
    tasks = {"count": 2, "private_classes": 2, "shared_classes": 2, "rounds": 2}
    algorithm = {"name": algorithm, "encoders": ["lenet5"]} if algorithm == "fed-lscl" else algorithm
    on_both(data=str(pictures), model=f"hf:{vit}", tasks=tasks, algorithms=[algorithm], stop={"uploads": 99})


def test_dropout_repeats_and_leaves_the_callers_generator_alone(simulate):
    def files(callers_seed):
        torch.cuda.manual_seed(callers_seed)
        before = torch.cuda.get_rng_state()
        run = simulate(model=tiny("noisy"), **GPU)
        assert torch.equal(torch.cuda.get_rng_state(), before)
        return run.files

    assert files(1) == files(2)


def test_two_commands_give_the_same_bytes(tmp_path):
    for folder in "ab":
        done = simfl_command("run", "quickstart", "--accelerator", "cuda", "-o", tmp_path / folder)
        assert done.returncode == 0, done.stderr
    assert files_of(tmp_path / "a") == files_of(tmp_path / "b")


def test_a_model_that_would_not_repeat_is_refused_with_the_operator(scenario, pictures, tmp_path):
    def pooled(input_shape, num_classes):
        layers = [torch.nn.Conv2d(3, 2, 3), torch.nn.AdaptiveAvgPool2d(3), torch.nn.Flatten()]
        return torch.nn.Sequential(*layers, torch.nn.Linear(18, num_classes))

    with pytest.raises(simfl.RunError, match="adaptive_avg_pool2d_backward_cuda would not repeat"):
        simfl.run(scenario(data=str(pictures), model=pooled, **GPU), out=tmp_path)


@pytest.mark.parametrize("name", ["made_once", "OnSharedBase"])
def test_layers_that_a_file_makes_once_serve_runs_on_both(scenario, tmp_path, name):
    study = scenario(model=odd(name), algorithms=["fedavg", "moon"], seeds=[0, 1])
    gpu, cpu = (simfl.run(study | {"accelerator": each}, tmp_path / each, jobs=1) for each in ("cuda", "cpu"))
    np.testing.assert_allclose(gpu.curves.loss, cpu.curves.loss, rtol=1e-4)


def test_a_model_that_is_made_on_the_gpu_is_refused_with_the_way_out(scenario, tmp_path):
    with pytest.raises(simfl.InputError, match=r"weight is on a GPU.*--accelerator cuda"):
        simfl.run(scenario(model=lambda *_: torch.nn.Linear(4, 2).cuda(), **GPU), out=tmp_path)


def test_a_run_on_the_cpu_leaves_the_callers_generator_alone(scenario, tmp_path):
    torch.cuda.manual_seed(7)
    before = torch.cuda.get_rng_state()
    simfl.run(scenario(model=odd("Base")), out=tmp_path, jobs=1)  # It calls torch.manual_seed.
    assert torch.equal(torch.cuda.get_rng_state(), before)


def test_a_run_records_its_gpu(simulate):
    gpu, cpu = (json.loads((run.path / "host.json").read_text()) for run in (simulate(**GPU), simulate()))
    assert (gpu["gpu"], cpu["gpu"]) == (torch.cuda.get_device_name(), None)
