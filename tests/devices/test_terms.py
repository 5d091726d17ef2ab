"""The amounts of small layers, by hand."""

import pytest
import torch
from torch import nn

from simfl.devices.counts import OperatorCounts
from simfl.devices.operators import OperatorCounter
from simfl.models.zoo import ModelSpec
from simfl.training.counting import count_step
from simfl.training.steps import StepSpec

MIB = 2**20


def amounts(layer, *shape, needs_input_gradient=True):
    """Each term that the layer has, as (forward, backward)."""
    module = nn.Sequential(layer)
    with OperatorCounter(module) as counter:
        module(torch.ones(shape, requires_grad=needs_input_gradient)).sum().backward()
    found = OperatorCounts(tuple(counter.operators)).by_layer()["0"].amounts
    return {term: (found[term, False], found[term, True]) for (term, _), amount in found.items() if amount}


def test_a_3x3_convolution():
    inputs, weights, outputs = 5 * 2 * 8 * 8, 4 * 2 * 9, 5 * 4 * 6 * 6
    flops, patches_bytes = 2 * outputs * 18, 4 * (5 * 6 * 6) * 18
    assert amounts(nn.Conv2d(2, 4, 3, bias=False), 5, 2, 8, 8) == {
        "winograd_flops": (flops, 2 * flops),
        "ramp_flops": (flops, 2 * flops),
        "winograd_bytes": (patches_bytes, 2 * patches_bytes),
        "conv_bytes": (4 * (inputs + weights + outputs), 4 * (2 * inputs + 2 * weights + outputs)),
        "conv_calls": (1, 2),
        "conv_loops": (5, 10),
        "operators": (1, 1),
    }


@pytest.mark.parametrize(("kernel", "stride", "side"), [(3, 2, 3), (5, 1, 4)])
def test_other_convolutions_unfold_their_patches(kernel, stride, side):
    found = amounts(nn.Conv2d(2, 4, kernel, stride), 5, 2, 8, 8, needs_input_gradient=False)
    patch_values = 5 * side**2 * 2 * kernel**2
    assert found["unfolded_bytes"] == (4 * patch_values,) * 2
    assert found["conv_flops"] == found["ramp_flops"] == (2 * 4 * patch_values,) * 2
    assert found["conv_calls"] == (1, 1)
    assert not found.keys() & {"winograd_flops", "winograd_bytes"}


def test_only_the_first_8_mflop_of_each_sample_are_on_the_ramp():
    found = amounts(nn.Conv2d(32, 32, 3, padding=1), 3, 32, 32, 32)
    assert found["winograd_flops"][0] == 3 * 18_874_368  # 2 x 32^3 outputs x 288 values of a patch.
    assert found["ramp_flops"] == (3 * 8_000_000, 6 * 8_000_000)


def test_a_pointwise_convolution_has_no_ramp_and_no_patches():
    found = amounts(nn.Conv2d(2, 4, 1), 5, 2, 8, 8)
    assert found["pointwise_flops"] == (2 * 5 * 4 * 64 * 2, 2 * 2 * 5 * 4 * 64 * 2)
    assert found.keys() == {"pointwise_flops", "conv_bytes", "conv_calls", "conv_loops", "operators"}


@pytest.mark.parametrize(
    ("channels", "kernel", "beyond_bytes"), [(512, 1, 0), (1024, 1, 3 * MIB), (256, 3, 9 * MIB // 4 - MIB)]
)
def test_filters_beyond_a_mebibyte_are_read_for_each_sample(channels, kernel, beyond_bytes):
    found = amounts(nn.Conv2d(channels, channels, kernel), 3, channels, kernel, kernel)
    assert found.get("filter_bytes", (0, 0)) == (3 * beyond_bytes, 6 * beyond_bytes)


def test_a_depthwise_convolution_makes_a_call_for_each_group():
    inputs, weights, outputs = 5 * 6 * 8 * 8, 6 * 9, 5 * 6 * 6 * 6
    assert amounts(nn.Conv2d(6, 6, 3, groups=6, bias=False), 5, 6, 8, 8) == {
        "grouped_flops": (2 * outputs * 9, 2 * 2 * outputs * 9),
        "grouped_bytes": (4 * (inputs + weights + outputs), 4 * (2 * inputs + 2 * weights + outputs)),
        "group_calls": (6, 12),
        "conv_loops": (30, 60),
        "operators": (1, 1),
    }


def test_only_a_recurrent_layer_has_recurrent_operators():
    class Last(nn.Module):
        def __init__(self):
            super().__init__()
            self.cells, self.head = nn.RNN(3, 4, batch_first=True), nn.Linear(4, 2)

        def forward(self, inputs):
            return self.head(self.cells(inputs)[0][:, -1])

    def layers(length):
        return count_step(Last(), StepSpec(ModelSpec("", (length, 3), 2)), 8).by_layer()

    short, long = layers(5), layers(6)
    # One more time step is two products, their sum and a tanh.
    assert (
        long["cells"].amounts["recurrent_operators", False] - short["cells"].amounts["recurrent_operators", False] == 4
    )
    for is_backward in (False, True):
        assert short["cells"].amounts["operators", is_backward] == 0
        assert short["head"].amounts["recurrent_operators", is_backward] == 0
        assert long["cells"].amounts["recurrent_operators", is_backward] > 6


def test_a_model_that_is_itself_a_recurrent_layer_has_recurrent_operators():
    class Last(nn.RNN):
        def forward(self, inputs):
            return super().forward(inputs)[0][:, -1]

    short, long = (count_step(Last(3, 2, batch_first=True), StepSpec(ModelSpec("", (n, 3), 2)), 8) for n in (5, 6))
    assert long.amounts["recurrent_operators", False] - short.amounts["recurrent_operators", False] == 4


def test_a_step_knows_its_samples_its_largest_tensor_and_its_copies_for_relu6():
    def step(activation):
        module = nn.Sequential(nn.Linear(2, 100), activation, nn.Linear(100, 100), nn.Linear(100, 2))
        return count_step(module, StepSpec(ModelSpec("", (2,), 2)), 1000)

    plain, clipped = step(nn.ReLU(inplace=True)), step(nn.ReLU6(inplace=True))
    assert (plain.amounts["samples", False], plain.amounts["input_bytes", False]) == (1000, 1000 * 2 * 4)
    assert plain.largest_bytes == clipped.relu6_bytes == 1000 * 100 * 4
    assert (plain.relu6_bytes, plain.peak_bytes) == (0, clipped.peak_bytes - clipped.relu6_bytes)
