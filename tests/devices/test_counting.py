import pytest
import torch
from pytest import approx
from torch import nn

from simfl.models.zoo import ModelSpec
from simfl.training.counting import count_step
from simfl.training.steps import Recipe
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
    assert count_step(LENET.build(), Recipe(LENET, frozen=names), 32).flops == 2 * 32 * multiply_adds


def test_a_depthwise_backward_pass_is_not_overcounted():
    module = nn.Sequential(nn.BatchNorm2d(64), nn.Conv2d(64, 64, 3, groups=64), nn.Flatten())
    work = count_step(module, Recipe(ModelSpec("", (64, 5, 5), 576)), 2)
    assert work.flops == 3 * 2 * (2 * 64 * 3 * 3) * 9


def test_a_model_that_looks_at_its_values_is_counted_all_the_same():
    class Branching(nn.Linear):
        def forward(self, inputs):
            return super().forward(inputs if inputs.sum().item() > 0 else -inputs)

    assert count_step(Branching(4, 2), Recipe(ModelSpec("", (4,), 2)), 8).flops == 2 * 2 * 8 * 4 * 2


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
        return count_step(module, Recipe(ModelSpec("", (5, 3), 16)), 8).flops

    assert flops(torch.ones(3)) == flops(1.0) > 2 * 8 * 5 * 4 * 16 * (3 + 16)
