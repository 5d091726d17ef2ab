"""The kernels against PyTorch in float64, for any shapes and any frozen set."""

from copy import deepcopy
from statistics import median
from unittest.mock import patch

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from simfl.models.architectures import BasicBlock
from simfl.models.zoo import ModelSpec
from tests.kernels.support import assert_near, in_float64, largest_error, native, on_kernels, results_of, stages


def pairs(least, most):
    return st.tuples(*[st.integers(least, most)] * 2)


@st.composite
def whole_number_networks(draw):
    """With small whole numbers every sum is exact, so the results must agree to the bit, ties and all."""
    torch.manual_seed(draw(st.integers(0, 1000)))
    widths = st.integers(1, 13) | st.sampled_from([8, 16, 24, 37, 80])
    inputs = torch.randint(-1, 2, [draw(st.integers(1, 41)), draw(widths), *draw(pairs(1, 14))]).float()
    model = nn.Sequential()
    for _ in range(draw(st.integers(1, 2))):
        _, channels, *sides = model(inputs).shape
        padding, stride = draw(pairs(0, 3)), draw(st.just((1, 1)) | pairs(1, 3))
        kernel = tuple(draw(st.integers(1, min(7, side + 2 * pad))) for side, pad in zip(sides, padding, strict=True))
        filters, window = draw(widths), stages.Window((len(inputs), channels, *sides), kernel, stride, padding)
        filters += stages.Convolution(window, filters).is_winograd  # Its fractions are not exact.
        model.append(nn.Conv2d(channels, filters, kernel, stride, padding, bias=draw(st.booleans())))
        pools = [nn.MaxPool2d(2), nn.MaxPool2d(3, 2, 1), nn.MaxPool2d((2, 1), 1)]
        pool = [draw(st.sampled_from(pools))] * (min(model(inputs).shape[2:]) >= 2 and draw(st.integers(0, 3)) > 0)
        model.extend(draw(st.permutations([*pool, *[nn.ReLU(draw(st.booleans()))] * draw(st.booleans())])))
    for _ in range(draw(st.integers(0, 2))):
        features = model.append(nn.Flatten())(inputs).shape[1]
        model.append(nn.Linear(features, draw(st.integers(1, 70)), bias=draw(st.booleans())))
        model.extend([nn.ReLU()] * draw(st.booleans()))
    for parameter in model.parameters():
        parameter.data = torch.randint_like(parameter, -1, 2)
        parameter.requires_grad_(draw(st.booleans()))
    return model, inputs.requires_grad_(draw(st.booleans()))


@given(whole_number_networks(), st.booleans())
@settings(max_examples=300)
def test_outputs_and_gradients_are_exact_for_whole_numbers(network, is_private):
    model, inputs = network
    found = results_of(on_kernels(model, inputs, is_private)[0], inputs)
    assert_close(found, in_float64(model, inputs), rtol=0, atol=0, check_dtype=False)


@given(
    st.tuples(st.integers(16, 30), *[st.sampled_from([8, 16, 40, 144])] * 2),
    st.tuples(st.sampled_from([3, 5]), pairs(0, 6), pairs(4, 11)),
    *[st.booleans()] * 3,
)
@example((7, 48, 272), (3, (1, 1), (16, 16)), True, True, True)  # Several slabs of channels, and chunks of tiles.
@example((7, 48, 272), (5, (2, 2), (16, 16)), True, True, True)
@settings(max_examples=80)
def test_winograds_convolution(counts, sizes, is_private, trains, passes_gradient):
    (batch, channels, filters), (kernel, padding, out_sides) = counts, sizes
    sides = [max(1, side + kernel - 1 - 2 * pad) for side, pad in zip(out_sides, padding, strict=True)]
    torch.manual_seed(0)
    layer = nn.Conv2d(channels, filters, kernel, padding=padding).requires_grad_(trains)
    inputs = torch.randn(batch, channels, *sides, requires_grad=passes_gradient)
    assert stages.Convolution(stages.Window(inputs.shape, (kernel, kernel), (1, 1), padding), filters).is_winograd
    assert_near(results_of(on_kernels(layer, inputs, is_private)[0], inputs), in_float64(layer, inputs))


@pytest.mark.parametrize(
    ("layers", "shape"),
    [
        (lambda: [nn.Conv2d(80, 256, 3, padding=1)], (35, 80, 2, 2)),
        (lambda: [nn.Conv2d(300, 256, 3, padding=1)], (5, 300, 1, 1)),
        (lambda: [nn.Conv2d(20, 24, 1)], (9, 20, 11, 11)),
        (lambda: [nn.Conv2d(1, 2, 1), nn.Flatten(), nn.Linear(3200, 100)], (70, 1, 40, 40)),
    ],
)
def test_layers_that_are_worked_through_in_parts(layers, shape):
    torch.manual_seed(0)
    model, inputs = nn.Sequential(*layers()), torch.randn(shape, requires_grad=True)
    assert_near(results_of(on_kernels(model, inputs, is_private=True)[0], inputs), in_float64(model, inputs))


class Normed(nn.Module):
    def __init__(self, channels, has_shortcut, has_relu, keeps_statistics):
        super().__init__()
        self.norm = nn.BatchNorm2d(channels, eps=1e-3, momentum=0.3, track_running_stats=keeps_statistics)
        self.has_shortcut, self.has_relu = has_shortcut, has_relu

    def forward(self, x):
        shortcut = x.flip(1).cos()
        y = self.norm(x) + shortcut if self.has_shortcut else self.norm(x)
        return y.relu() if self.has_relu else y


@given(st.integers(3, 9), st.sampled_from([8, 16, 40]), pairs(1, 7), st.lists(st.booleans(), min_size=7, max_size=7))
def test_batch_norm_with_its_shortcut_and_its_running_statistics(batch, channels, sides, choices):
    torch.manual_seed(0)
    model = Normed(channels, *choices[:3]).train(choices[3])
    for parameter, trains in zip(model.parameters(), choices[4:6], strict=True):
        parameter.requires_grad_(trains).data.normal_()
    inputs = (torch.randn(batch, channels, *sides) * 3 + 1).requires_grad_(choices[6])
    assert_near(results_of(on_kernels(model, inputs)[0], inputs), in_float64(model, inputs))


def test_a_large_mean_does_not_spoil_the_variance():
    model, inputs = nn.BatchNorm2d(8), torch.randn(64, 8, 32, 32, generator=torch.Generator().manual_seed(0)) + 1000
    assert_near(results_of(on_kernels(model, inputs)[0], inputs)[-2], in_float64(model, inputs)[-2], share=1e-6)


def every_stage():
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(16, 16, 5, padding=2)),
        *(nn.Conv2d(16, 32, (3, 5), padding=(1, 2)), nn.MaxPool2d(2)),
        *(BasicBlock(32, 32, 1, nn.BatchNorm2d), nn.MaxPool2d(3, 2, 1), BasicBlock(32, 48, 2, nn.BatchNorm2d)),
        *(nn.Conv2d(48, 20, 3, padding=1), nn.ReLU(), nn.Flatten(), nn.Linear(80, 21), nn.ReLU(), nn.Linear(21, 10)),
    )
    return model, torch.randn(19, 3, 26, 26)


def usual_error(of_model):
    """The median over some batches. In a few, rounding tips a ReLU, which moves all the gradients below it."""
    model, inputs = every_stage()
    return median(
        largest_error(of_model(on_kernels(model, batch)[0], batch), of_model(deepcopy(model).double(), batch.double()))
        for batch in torch.randn(9, *inputs.shape)
    )


def test_every_stage_together():
    assert usual_error(results_of) < 1e-4


@pytest.mark.skipif(native.widest is native.narrow, reason="This processor has no AVX-512.")
@pytest.mark.parametrize("name", [None, "lenet5", "resnet8", "alexnet"])
def test_both_builds_give_the_same_bits(name):
    model, inputs = every_stage()
    if name:
        model = ModelSpec(name, inputs.shape[1:], 10).build()
    wide = results_of(on_kernels(model, inputs)[0], inputs)
    with patch.object(native, "widest", native.narrow):
        assert_close(results_of(on_kernels(model, inputs)[0], inputs), wide, rtol=0, atol=0)


@pytest.mark.parametrize("is_private", [False, True])
def test_a_step_inside_the_backward_pass_is_that_of_sgd(is_private):
    model, inputs = every_stage()
    (stepping, kernels), (plain, _) = on_kernels(model, inputs, is_private), on_kernels(model, inputs)
    rates = dict.fromkeys(map(id, stepping.parameters()), 0.03)
    results_of(stepping, inputs, lambda x: kernels.run(stepping, None, x, rates))
    results_of(plain, inputs)
    left = {name for name, parameter in stepping.named_parameters() if parameter.grad is not None}
    assert left == {"3.bias", "9.bias"} if is_private else "9.weight" in left
    for each in (stepping, plain):
        torch.optim.SGD(each.parameters(), lr=0.03).step()
    assert_close(stepping.state_dict(), plain.state_dict(), rtol=0, atol=1e-7)


@pytest.mark.parametrize("rate", [0.0, 1e-50, 1e-45, 1e-37])
def test_a_rate_that_has_decayed_to_nothing_moves_no_weight(rate):
    model, inputs = every_stage()
    stepping, kernels = on_kernels(model, inputs, is_private=True)
    rates = dict.fromkeys(map(id, stepping.parameters()), rate)
    results_of(stepping, inputs, lambda x: kernels.run(stepping, None, x, rates))
    assert_close([*stepping.parameters()], [*model.parameters()], rtol=0, atol=1e-30)


def test_a_loss_may_have_second_derivatives():
    def with_penalty(model, inputs):
        scores = model(inputs.requires_grad_())
        [slope] = torch.autograd.grad(scores.square().sum(), inputs, create_graph=True)
        return scores.sum() + slope.square().sum()

    assert usual_error(lambda model, inputs: results_of(model, inputs, lambda x: with_penalty(model, x)[None])) < 1e-4


@pytest.mark.parametrize("name", ["lenet5", "resnet8", "alexnet"])
def test_nan_is_not_lost_in_a_pool_or_a_relu(name):
    model, inputs = ModelSpec(name, (1, 28, 28), 10).build().eval(), torch.zeros(9, 1, 28, 28)
    inputs[4, 0, 13, 13] = torch.nan
    assert on_kernels(model, inputs)[0](inputs).isnan().any(dim=1).tolist() == [sample == 4 for sample in range(9)]
