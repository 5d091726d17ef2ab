"""The tuned path against plain PyTorch."""

from copy import deepcopy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

from simfl.kernels import why_unavailable
from simfl.models.zoo import ModelSpec
from tests.support import toy

if reason := why_unavailable():
    pytest.skip(reason, allow_module_level=True)

from simfl.kernels import _native
from simfl.kernels.autograd import winograd
from simfl.kernels.tuning import _fused, tuned


def tuned_model(build, shape):
    return tuned(build, torch.randn(4, *shape, generator=torch.Generator().manual_seed(0)))[0]


def outputs_and_gradients(model, inputs):
    inputs = inputs.detach().clone().requires_grad_(inputs.requires_grad)
    torch.manual_seed(0)
    outputs = model(inputs)
    if outputs.requires_grad:
        (outputs * torch.randint(-2, 3, outputs.shape)).sum().backward()
    return outputs, inputs.grad, [parameter.grad for parameter in model.parameters()]


@st.composite
def networks(draw):
    """With small whole numbers every sum is exact, so the two paths must agree to the bit, ties and all."""
    torch.manual_seed(draw(st.integers(0, 1000)))
    shape = [draw(st.integers(1, 41)), draw(st.integers(1, 11)), draw(st.integers(7, 19)), draw(st.integers(7, 19))]
    inputs = torch.randint(-1, 2, shape).float().requires_grad_(draw(st.booleans()))
    model = nn.Sequential()
    for _ in range(draw(st.integers(1, 2))):
        _, channels, *sides = model(inputs).shape
        if min(sides) < 2:
            break
        kernel = [draw(st.integers(1, min(7, side - 1))) for side in sides]
        padding = (draw(st.integers(0, 3)), draw(st.integers(0, 3)))
        model.append(nn.Conv2d(channels, draw(st.integers(1, 13)), kernel, padding=padding, bias=draw(st.booleans())))
        model.extend(draw(st.permutations([nn.MaxPool2d(2), *[nn.ReLU(draw(st.booleans()))] * draw(st.booleans())])))
    for _ in range(draw(st.integers(0, 2))):
        features = model.append(nn.Flatten())(inputs).shape[1]
        model.append(nn.Linear(features, draw(st.integers(1, 40)), bias=draw(st.booleans())))
        model.extend([nn.ReLU()] * draw(st.booleans()))
    for parameter in model.parameters():
        parameter.data = torch.randint_like(parameter, -1, 2)
        parameter.requires_grad_(draw(st.booleans()))
    return model, inputs


@given(networks())
@settings(max_examples=300)
def test_outputs_and_gradients_equal_pytorchs_for_any_shapes_and_frozen_set(network):
    model, inputs = network
    fused = deepcopy(model)
    assert _fused(fused, inputs) == "fused"
    assert_close(outputs_and_gradients(fused, inputs), outputs_and_gradients(model, inputs), rtol=0, atol=0)


@given(st.integers(1, 9), *[st.sampled_from([16, 32, 48])] * 2, *[st.integers(8, 19)] * 2, *[st.booleans()] * 3)
def test_winograd_agrees_with_pytorch(batch, channels, filters, height, width, has_bias, trains, passes_gradient):
    torch.manual_seed(0)
    layer = nn.Conv2d(channels, filters, 3, padding=1, bias=has_bias).requires_grad_(trains)
    inputs = torch.randn(batch, channels, height, width, requires_grad=passes_gradient)
    fast = deepcopy(layer)
    fast.forward = lambda x: winograd(fast, x)
    found, expected = (tree_leaves(outputs_and_gradients(each, inputs)) for each in (fast, layer))
    assert not torch.equal(found[0], expected[0])
    for one, other in zip(found, expected, strict=True):
        assert one is other is None or (one - other).abs().max() < 1e-4 * other.abs().max()


@pytest.fixture
def native_calls(monkeypatch):
    calls = []
    for name in ("block_forward", "dense_forward"):
        kernel = getattr(_native, name)
        monkeypatch.setattr(_native, name, lambda *a, name=name, kernel=kernel: calls.append(name[0]) or kernel(*a))
    return calls


class Functional(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.a, self.b = nn.Conv2d(1, 4, 3, padding="same"), nn.Conv2d(4, 4, 3, padding=1)
        self.fc, self.own_forward = nn.Linear(4 * 7 * 7, 10), forward

    def forward(self, x):
        return self.own_forward(self, x)


def tutorial(self, x):
    x = F.max_pool2d(F.relu(self.a(x)), (2, 2))
    x = torch.max_pool2d(self.b(x), 2).relu()
    return F.log_softmax(self.fc(x.view(x.size(0), -1)), dim=1)


def with_skip_and_dropout(self, x):
    x = F.max_pool2d(self.a(x), 2)
    x = x + torch.relu(self.b(x))
    x += 1
    return self.fc(F.dropout(torch.flatten(F.max_pool2d(x, 2), 1), training=self.training))


def with_other_pools(self, x):
    return self.fc(F.avg_pool2d(self.b(F.max_pool2d(self.a(x), 3, 2, padding=1)), 2).flatten(1))


def changing_its_input_afterwards(self, x):
    x = x.detach().clone()
    with torch.no_grad():
        hidden = F.max_pool2d(self.a(x), 2)
    x.zero_()
    return self.fc(F.avg_pool2d(hidden, 2).flatten(1))


@pytest.mark.parametrize(
    ("forward", "calls"),
    [(tutorial, "bbd"), (with_skip_and_dropout, "b"), (with_other_pools, ""), (changing_its_input_afterwards, "")],
)
def test_a_users_own_forward_is_fused_where_that_is_safe(native_calls, forward, calls):
    torch.manual_seed(0)
    model, inputs = Functional(forward), torch.randn(13, 1, 28, 28)
    fast = tuned_model(lambda: deepcopy(model), (1, 28, 28)).train()
    native_calls.clear()
    assert_close(outputs_and_gradients(fast, inputs), outputs_and_gradients(model, inputs), rtol=1e-4, atol=1e-4)
    assert "".join(native_calls) == calls


@pytest.mark.parametrize(("name", "calls"), [("lenet5", "bbddd"), ("fedfreeze-lenet", "bbddd"), ("resnet20", "")])
def test_shipped_models(native_calls, name, calls):
    torch.manual_seed(0)
    # Among ResNet's millions of ReLUs, rounding tips a few, and that would blur the comparison.
    spec = ModelSpec(name, (1, 28, 28), 10, activation="swish" if name == "resnet20" else None)
    model, inputs = spec.build(), torch.randn(20, 1, 28, 28)
    fast = tuned_model(lambda: deepcopy(model), (1, 28, 28))
    fast(inputs)
    native_calls.clear()
    found, expected = (tree_leaves(outputs_and_gradients(each, inputs)) for each in (fast, model))
    for one, other in zip(found, expected, strict=True):
        assert one is other is None or (one - other).abs().max() < 1e-4 * other.abs().max()
    assert "".join(native_calls) == calls


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.round()

    @staticmethod
    def backward(ctx, gradient):
        return gradient


def with_its_own_operator():
    return Functional(
        lambda self, x: self.fc(F.avg_pool2d(StraightThrough.apply(F.max_pool2d(self.a(x), 2)), 2).flatten(1))
    )


def with_a_closure_and_a_hook():
    model = Functional(lambda _, x: tutorial(model, x))
    model.a.weight.register_hook(lambda gradient: 0 * gradient)
    return model


@pytest.mark.parametrize("make", [with_its_own_operator, with_a_closure_and_a_hook])
def test_unusual_models_train_as_they_would_in_pytorch(make):
    def build():
        torch.manual_seed(0)
        return make()

    plain, inputs = build(), torch.randn(5, 1, 28, 28)
    assert_close(
        outputs_and_gradients(tuned_model(build, (1, 28, 28)), inputs),
        outputs_and_gradients(plain, inputs),
        rtol=1e-4,
        atol=1e-4,
    )


def test_a_kept_chain_gives_way_to_swapped_parameters():
    spec, inputs = ModelSpec("lenet5", (1, 28, 28), 10), torch.randn(5, 1, 28, 28)
    fast, other = tuned_model(spec.build, spec.input_shape), spec.build(seed=1)
    for _ in range(2):
        assert_close(torch.func.functional_call(fast, dict(other.named_parameters()), inputs), other(inputs))
        assert_close(fast(inputs), spec.build()(inputs))


def test_resnet20_runs_with_channels_last_and_keeps_its_parameters_plain():
    fast = tuned_model(ModelSpec("resnet20", (3, 32, 32), 10).build, (3, 32, 32))
    assert fast[:4](torch.zeros(2, 3, 32, 32)).is_contiguous(memory_format=torch.channels_last)
    assert sum("forward" in vars(layer) for layer in fast.modules()) == 16  # All its 3x3 of stride 1 but the first.
    assert all(parameter.is_contiguous() for parameter in fast.parameters())


def test_nan_is_not_lost_in_a_pool_or_a_relu():
    model, inputs = ModelSpec("lenet5", (1, 28, 28), 10).build(), torch.zeros(9, 1, 28, 28)
    inputs[4, 0, 13, 13] = torch.nan
    assert tuned_model(lambda: deepcopy(model), (1, 28, 28))(inputs).isnan().any(dim=1).tolist() == [
        sample == 4 for sample in range(9)
    ]


LENET = {"data": "fashion-mnist-small", "model": "lenet5", "fleet": [{"count": 80, "device": "raspberry-pi-4"}]}


def test_both_paths_give_the_same_timeline_and_nearly_the_same_model(simulate):
    fast, plain = (
        simulate(**LENET, algorithms=["fedprox"], kernels=kind, stop={"versions": 1}) for kind in ("tuned", "pytorch")
    )
    assert fast.timeline.equals(plain.timeline)
    assert (fast.updates["train_loss"] - plain.updates["train_loss"]).abs().max() < 1e-4
    assert fast.files["model.safetensors"] != plain.files["model.safetensors"]
    assert_close(fast.model, plain.model, rtol=0, atol=1e-4)


@pytest.mark.parametrize("model", ["lenet5", "resnet20"])
def test_the_tuned_path_repeats_across_workers_and_cuts(simulate, workers, model):
    train = {"batch_size": 5, "momentum": 0.9, "augment": {"crop": 2, "flip": True}}
    fleet = [{"count": 800, "device": "raspberry-pi-4"}]
    changes = LENET | {"model": model, "train": train, "fleet": fleet, "stop": {"uploads": 2}}
    cut = simulate(**changes, algorithms=[{"name": toy("cut"), "at": 1}], pool=workers)
    assert simulate(**changes).files["model.safetensors"] == cut.files["model.safetensors"]
