import json

import pytest
import torch
from pytest import approx
from torch import nn
from typer.testing import CliRunner

from simfl.cli import app
from simfl.models.zoo import MODELS, ModelSpec
from simfl.training.counting import count_step
from simfl.training.steps import Optimiser, StepSpec
from tests.support import tiny

LENET = ModelSpec("lenet5", (1, 28, 28), 10)
CONV1, CONV2, DENSE = 6 * 28 * 28 * 25, 16 * 10 * 10 * 150, 400 * 120 + 120 * 84 + 84 * 10  # Multiply-adds.


@pytest.mark.parametrize(
    ("frozen", "multiply_adds"),
    [
        ([], 2 * CONV1 + 3 * CONV2 + 3 * DENSE),  # The input needs no gradient.
        (["conv1"], CONV1 + 2 * CONV2 + 3 * DENSE),
        (["conv2"], 2 * CONV1 + 2 * CONV2 + 3 * DENSE),  # Gradients still pass through it.
    ],
)
def test_lenet_flops(frozen, multiply_adds):
    names = frozenset(f"{layer}.{part}" for layer in frozen for part in ("weight", "bias"))
    assert count_step(LENET.build(), StepSpec(LENET, frozen=names), 32).flops == 2 * 32 * multiply_adds


def test_a_depthwise_backward_pass_is_not_overcounted():
    module = nn.Sequential(nn.BatchNorm2d(64), nn.Conv2d(64, 64, 3, groups=64), nn.Flatten())
    counts = count_step(module, StepSpec(ModelSpec("", (64, 5, 5), 576)), 2)
    assert counts.flops == 3 * 2 * (2 * 64 * 3 * 3) * 9


def test_a_model_that_looks_at_its_values_is_counted_all_the_same():
    class Branching(nn.Linear):
        def forward(self, inputs):
            return super().forward(inputs if inputs.sum().item() > 0 else -inputs)

    assert count_step(Branching(4, 2), StepSpec(ModelSpec("", (4,), 2)), 8).flops == 2 * 2 * 8 * 4 * 2


def test_compute_time_follows_the_device_and_the_model(simulate):
    def compute_s(model="linear", **group):
        fleet = [{"device": "raspberry-pi-4"} | group]
        return simulate(plan=True, model=tiny(model), fleet=fleet).updates.compute_s[0]

    assert compute_s(slowdown=2) == approx(2 * compute_s())
    assert compute_s("noisy") > compute_s() > compute_s(device="raspberry-pi-5")


def test_fused_kernels_do_not_hide_their_arithmetic():
    class Recurrent(nn.LSTM):
        def forward(self, inputs):
            return super().forward(inputs * self.scale)[0][:, -1]

    def flops(scale):
        module = Recurrent(3, 16, batch_first=True)
        module.scale = scale  # A tensor here cannot go to the meta device.
        return count_step(module, StepSpec(ModelSpec("", (5, 3), 16)), 8).flops

    assert flops(torch.ones(3)) == flops(1.0) > 2 * 8 * 5 * 4 * 16 * (3 + 16)


def test_work_is_attributed_to_layers_in_both_passes():
    layers = count_step(LENET.build(), StepSpec(LENET), 32).by_layer()
    assert layers["conv2"].amounts["conv_flops", False] == 2 * 32 * CONV2
    assert layers["conv2"].amounts["conv_flops", True] == 2 * 2 * 32 * CONV2
    assert layers["(optimiser)"].amounts["other_bytes", False] == 3 * 4 * 61_706  # Read w and g, write w.


def test_peak_memory_holds_weights_gradients_and_saved_activations():
    def peak_bytes(batch_size, **optimiser):
        module = nn.Sequential(*(layer for _ in range(10) for layer in (nn.Linear(500, 500, False), nn.ReLU())))
        return count_step(
            module, StepSpec(ModelSpec("", (500,), 500), optimiser=Optimiser(**optimiser)), batch_size
        ).peak_bytes

    weights_bytes, activation_bytes = 10 * 500 * 500 * 4, 100_000 * 500 * 4
    assert peak_bytes(1) == approx(2 * weights_bytes, rel=0.01)
    assert peak_bytes(1, momentum=0.9) == approx(3 * weights_bytes, rel=0.01)
    assert peak_bytes(1, is_adam=True) == approx(4.2 * weights_bytes, rel=0.03)  # With one layer's temporaries.
    # The input and ten outputs of ReLU, and then the log-softmax with the gradients on both sides of it.
    assert peak_bytes(100_000) == approx(14 * activation_bytes + weights_bytes, rel=0.01)


def test_cost_prints_one_json_object():
    def cost(*flags):
        arguments = [
            "cost",
            "lenet5",
            "--device",
            "raspberry-pi-4",
            "--input",
            "1x28x28",
            "--classes",
            "10",
            "--json",
        ]
        return json.loads(CliRunner().invoke(app, [*arguments, *flags]).stdout)

    full, head = cost(), cost("--head-only")
    assert full["step_s"] == approx(sum(layer["forward_s"] + layer["backward_s"] for layer in full["layers"].values()))
    assert head["flops"] == 2 * 32 * (CONV1 + CONV2 + DENSE + 84 * 10)
    assert head["step_s"] < full["step_s"]
    assert head["memory_bytes"] < full["memory_bytes"]


@pytest.mark.parametrize("name", ["lenet5", "resnet20", tiny("noisy")])
def test_running_a_small_step_counts_what_the_meta_device_does(name):
    spec = ModelSpec(name, (1, 28, 28), 10)
    step = StepSpec(spec, optimiser=Optimiser(momentum=0.9))
    real, meta = (count_step(spec.build().to(device), step, 8) for device in ("cpu", "meta"))
    assert real.amounts == meta.amounts


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"vgg11", "resnet12", "alexnet", "moon-resnet50", "gru"}))
def test_a_plain_step_of_a_shipped_model_runs_the_very_operators_of_the_meta_device(name, channels):
    shape = {"cnn1d": (channels, 50), "textcnn": (12,)}.get(name, (channels, 32, 32))
    spec = ModelSpec(name, shape, 10, vocabulary_size=50 if name == "textcnn" else None)
    real, meta = (count_step(spec.build().to(device), StepSpec(spec), 2) for device in ("cpu", "meta"))
    assert repr(real.operators) == repr(meta.operators)


def test_a_frozen_weight_that_is_broadcast_over_a_batch_counts_once():
    class ByHand(nn.Module):
        def __init__(self):
            super().__init__()
            self.qkv, self.out, self.up, self.down = (nn.Linear(*sides) for sides in SIDES)

        def forward(self, x):
            q, k, v = self.qkv(x).unflatten(2, (3, 4, -1)).permute(2, 0, 3, 1, 4)
            x = x + self.out(((q @ k.mT).softmax(-1) @ v).transpose(1, 2).flatten(2))
            return x + self.down(self.up(x).relu())

    def forward_bytes(layer):
        module = nn.Sequential(layer.requires_grad_(False), nn.Flatten(), nn.Linear(5 * 256, 2))
        return count_step(module, StepSpec(ModelSpec("", (5, 256), 2)), 32).amounts["matmul_bytes", False]

    SIDES = [(256, 768), (256, 256), (256, 512), (512, 256)]
    shipped = nn.TransformerEncoderLayer(256, 4, 512, batch_first=True)
    assert forward_bytes(shipped) == approx(forward_bytes(ByHand()), rel=0.01)
