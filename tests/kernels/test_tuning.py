"""Which path a model takes, and that it trains as it would in PyTorch on each."""

import random
from copy import deepcopy
from queue import Queue

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.modules.module import register_module_forward_hook
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from simfl.models.zoo import ModelSpec
from tests.kernels.support import Program, assert_near, in_float64, results_of, stages, tuned
from tests.support import toy


def tuned_model(build, shape=(1, 28, 28)):
    return tuned(build, list(torch.randn(3, 4, *shape, generator=torch.Generator().manual_seed(0))))


@pytest.fixture
def stages_run(monkeypatch):
    """A function that gives the first letter of each stage in a model's pass, once that is recorded."""
    letters = []
    for kind in stages.Stage.__subclasses__():
        monkeypatch.setattr(
            kind, "forward", lambda *a, k=kind, run=kind.forward: letters.append(k.__name__[0]) or run(*a)
        )

    def in_a_pass(model, inputs):
        for _ in range(2):
            letters.clear()
            model(inputs)
        return "".join(letters)

    return in_a_pass


class Own(nn.Module):
    def __init__(self, forward):
        super().__init__()
        torch.manual_seed(0)
        self.a, self.b = nn.Conv2d(1, 8, 3, padding="same"), nn.Conv2d(8, 8, 3, padding=1)
        self.fc, self.own_forward, self.gain = nn.Linear(8 * 7 * 7, 10), forward, 1.0

    def forward(self, x):
        return self.own_forward(self, x) * self.gain


def tutorial(self, x):
    x = F.max_pool2d(F.relu(self.a(x)), (2, 2))
    x = torch.max_pool2d(self.b(x), 2).relu()
    features = 1
    for side in x.size()[1:]:
        features *= side
    return F.log_softmax(self.fc(x.view(len(x), features)), dim=1)


def with_skip_and_dropout(self, x):
    x = F.max_pool2d(self.a(x), 2)
    x = x + torch.relu(F.dropout(self.b(x), training=self.training))
    x += 1
    return self.fc(torch.flatten(F.max_pool2d(x, 2), 1))


def with_other_pools(self, x):
    return self.fc(F.avg_pool2d(self.b(F.max_pool2d(self.a(x), 3, 2, padding=1)), 2).view(-1, 392))


def with_a_layer_used_twice(self, x):
    x = self.b(self.b(F.avg_pool2d(self.a(x), 4)).tanh())
    return self.fc(x.flatten(1)) + self.a.weight.view(-1)[:10]


def with_a_result_used_twice(self, x):
    x = self.a(x)
    x, other = F.max_pool2d(x, 4), x.max(dim=1).values.mean()
    return self.fc(x.flatten(1)).mul_(other)


def with_arguments_by_name(self, x):
    x = F.conv2d(input=x, weight=self.a.weight, bias=self.a.bias, padding=1)
    return F.linear(F.max_pool2d(x, kernel_size=4).flatten(1), weight=self.fc.weight.t().contiguous().t())


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clamp(-100, 100)

    @staticmethod
    def backward(ctx, gradient):
        return gradient.clamp(-50, 50)


def with_its_own_operator(self, x):
    return StraightThrough.apply(tutorial(self, x))


def with_a_fixed_part(self, x):
    with torch.no_grad():
        x = self.a(x)
    return self.fc(F.max_pool2d(x, 4).flatten(1))


def looking_at_values(self, x):
    return tutorial(self, x if x.mean() < 100 else -x)


def picking_by_value(self, x):
    return tutorial(self, x) / len(x[x > 0])


def drawing_in_python(self, x):
    return tutorial(self, x if random.random() < 2 else -x)


def keeping_its_input(self, x):
    self.seen = x
    return tutorial(self, x)


def clipping_its_weights(self, x):
    self.fc.weight.data.clamp_(-1, 1)
    return tutorial(self, x)


def clamping_a_slice(self, x):
    x = F.max_pool2d(self.a(x), 4)
    x[:, :3].clamp_(max=0.5)
    return self.fc(x.view(len(x), -1).clone().relu_()) / x.size(1)


def clamping_through_a_view(self, x):
    """The clamp is idle on the samples that the kernels are tried on."""
    x = F.max_pool2d(self.a(x), 4)
    x.view(len(x), -1).clamp_(max=100)
    return self.fc(x.flatten(1))


def clamping_under_a_view(self, x):
    features = (x := F.max_pool2d(self.a(x), 4)).contiguous()
    x.clamp_(max=100)
    return self.fc(features.flatten(1))


@pytest.mark.parametrize(
    ("forward", "path", "fallback", "letters"),
    [
        (tutorial, "rewritten", "", "BBFD"),
        (with_skip_and_dropout, "rewritten", "", "BCPFD"),
        (with_other_pools, "rewritten", "", "CPCD"),
        (with_a_layer_used_twice, "rewritten", "", "CCCFD"),
        (with_a_result_used_twice, "rewritten", "", "CPD"),
        (with_arguments_by_name, "rewritten", "", "PF"),
        (with_its_own_operator, "by-layer", "an autograd function of its own", "CPCPD"),
        (with_a_fixed_part, "by-layer", "no_grad", "CPD"),
        (looking_at_values, "by-layer", "a tensor's values", "CPCPD"),
        (picking_by_value, "by-layer", "a tensor's values", "CPCPD"),
        (drawing_in_python, "by-layer", "random numbers", "CPCPD"),
        (keeping_its_input, "by-layer", "it sets seen", "CPCPD"),
        (clipping_its_weights, "by-layer", "it changes a parameter", "CPCPD"),
        (clamping_a_slice, "rewritten", "", "CPD"),
        (clamping_through_a_view, "pytorch", "through a reshaped view", ""),
        (clamping_under_a_view, "pytorch", "through a reshaped view", ""),
    ],
)
def test_a_users_own_forward_is_tuned_as_far_as_that_is_safe(stages_run, forward, path, fallback, letters):
    fast, _, taken = tuned_model(lambda: Own(forward))
    assert taken.name == path
    assert fallback in taken.fallback if fallback else not taken.fallback
    inputs = torch.randn(13, 1, 28, 28)
    assert_near(results_of(fast, inputs), results_of(Own(forward), inputs))
    assert stages_run(fast, inputs) == letters


@pytest.mark.parametrize(
    ("name", "letters"),
    [
        ("lenet5", "BBFDDD"),
        ("resnet8", "CN" * 9 + "D"),
        ("mobilenet-small", "CN" + "NCN" * 4 + "D"),
        ("vgg11", "CNP" * 2 + "CNCNP" * 3 + "FDDD"),
        ("torchvision:resnet18", "CNP" + "CN" * 19 + "D"),
    ],
)
def test_shipped_models_are_rewritten_whole(stages_run, name, letters):
    model, inputs = ModelSpec(name, (1, 28, 28), 10).build(), torch.randn(8, 1, 28, 28)
    fast, _, path = tuned_model(lambda: deepcopy(model))
    found = results_of(fast, inputs)
    # Among millions of ReLUs, rounding tips a few, so the gradients agree as a whole and not value by value.
    for one, other in zip(found, in_float64(model, inputs), strict=True):
        assert one is other is None or (one - other).double().norm() <= 0.03 * other.double().norm()
    assert (path.name, stages_run(fast, inputs)) == ("rewritten", letters)


def test_one_batch_on_which_rounding_tells_does_not_cost_the_tuned_path():
    def touchy(self, x):
        """On blank images alone, the scores follow the last digits of a convolution."""
        last_digits = (1e6 * self.b(self.a(x) + 1)).detach().sin()[0, 0, 9, 9]
        return tutorial(self, x) * (1 + last_digits * (x.abs().amax() == 0))

    blank, real = torch.zeros(4, 1, 28, 28), torch.randn(4, 1, 28, 28, generator=torch.Generator().manual_seed(0))
    assert tuned(lambda: Own(touchy), [blank])[2].name == "pytorch"
    assert tuned(lambda: Own(touchy), [blank, real])[2].name == "rewritten"


def test_recording_leaves_statistics_alone_that_are_kept_in_frozen_parameters():
    def normalising(self, x):
        return tutorial(self, F.batch_norm(self.a(x), self.mean, self.variance, *self.affine, training=True)[:, :1])

    def build():
        model = Own(normalising)
        model.mean, model.variance = (nn.Parameter(torch.ones(8), requires_grad=False) for _ in range(2))
        model.affine = nn.ParameterList([torch.ones(8), torch.ones(8)])
        return model

    fast, plain, inputs = tuned_model(build)[0], build(), torch.randn(5, 1, 28, 28)
    assert_near([fast(inputs), fast.mean], [plain(inputs), plain.mean])


def step_of(model, inputs, forward=None):
    results_of(model, inputs, forward)
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    return [parameter.detach() for parameter in model.parameters()]


def with_a_closure_and_a_hook():
    model = Own(lambda _, x: tutorial(model, x))
    model.a.weight.register_hook(lambda gradient: 0 * gradient)
    return model


def with_a_view_of_a_weight():
    model = Own(lambda self, x: with_other_pools(self, x) + self.taps[:10])
    model.taps = model.b.weight.detach().view(-1)
    return model


@pytest.mark.parametrize(
    "build", [with_a_closure_and_a_hook, with_a_view_of_a_weight, lambda: Own(with_a_layer_used_twice)]
)
def test_a_weight_that_others_see_gets_no_shortcut(build):
    (fast, kernels, path), inputs = tuned_model(build), torch.randn(5, 1, 28, 28)
    with torch.no_grad():
        kernels.load(dict(fast.named_parameters()), dict(build().named_parameters()), is_private=True)
    rates = dict.fromkeys(map(id, fast.parameters()), 0.1)
    assert path.name == "rewritten"
    assert_near(step_of(fast, inputs, lambda x: kernels.run(fast, None, x, rates)), step_of(build(), inputs))


def test_a_change_to_the_model_between_passes_is_followed():
    fast, plain, inputs = tuned_model(lambda: Own(tutorial))[0], Own(tutorial), torch.randn(5, 1, 28, 28)
    changes = [
        lambda model: setattr(model, "gain", 3.0),
        lambda model: setattr(model.fc, "bias", nn.Parameter(torch.arange(10.0))),
        lambda model: setattr(model.fc.weight, "data", model.fc.weight.data.t().contiguous().t()),
    ]
    for change in changes:
        fast(inputs)
        change(fast), change(plain)
        assert_near(fast(inputs), plain(inputs))


@pytest.mark.parametrize("is_global", [False, True])
def test_a_hook_that_is_added_later_runs_in_every_pass_with_one_warning(is_global):
    fast, inputs = tuned_model(lambda: Own(tutorial))[0], torch.randn(5, 1, 28, 28)
    expected, library_object = fast(inputs), Queue()
    register = register_module_forward_hook if is_global else fast.b.register_forward_hook
    with pytest.warns(UserWarning, match="layer by layer") as warned:
        for _ in range(3):
            with register(lambda layer, *_: library_object.put(1) if layer is fast.b else None):
                assert_near(fast(inputs), expected)
    assert (library_object.qsize(), len(warned)) == (3, 1)


def test_a_tensor_that_a_librarys_object_keeps_is_that_of_each_pass():
    library_object = Queue()
    fast, _, path = tuned_model(lambda: Own(lambda self, x: library_object.put(y := tutorial(self, x)) or y))
    scores = fast(torch.randn(5, 1, 28, 28))
    assert path == ("by-layer", "it keeps a tensor for later")
    assert library_object.queue[-1].equal(scores)


def test_a_checkpointed_norm_counts_each_batch_twice_as_in_pytorch():
    def build():
        model = Own(lambda self, x: tutorial(self, checkpoint(self.stem, x, use_reentrant=False)[:, :1]))
        model.stem = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8), nn.Tanh())
        return model

    fast, inputs = tuned_model(build)[0], torch.randn(5, 1, 28, 28)
    results_of(fast, inputs)
    assert fast.stem[1].num_batches_tracked == 2


@pytest.mark.parametrize("forward", [tutorial, looking_at_values])
@pytest.mark.parametrize("shape", [(2, 3, 28, 28), (2, 1, 2, 2), (2, 1, 32, 32)])
def test_inputs_that_do_not_fit_get_pytorchs_error(forward, shape):
    with pytest.raises(RuntimeError, match=r"to have 1 channels|too small|cannot be multiplied"):
        tuned_model(lambda: Own(forward))[0](torch.randn(shape))


def test_other_weights_a_copy_and_a_part_all_work(stages_run):
    spec, inputs = ModelSpec("resnet8", (1, 28, 28), 10), torch.randn(5, 1, 28, 28)
    fast, other = tuned_model(spec.build)[0], spec.build(seed=1)
    for _ in range(2):
        assert_near(torch.func.functional_call(fast, dict(other.named_parameters()), inputs), other(inputs))
        assert_near(fast(inputs), spec.build()(inputs))
    (copy := deepcopy(fast)).load_state_dict(other.state_dict())
    assert_near(copy(inputs), other(inputs))
    maps = torch.randn(5, 16, 9, 9)
    assert_near(fast[3](maps), spec.build()[3](maps))
    assert stages_run(fast[3], maps) == "CNCN"


LENET = {"data": "fashion-mnist-small", "model": "lenet5", "fleet": [{"count": 80, "device": "raspberry-pi-4"}]}


@pytest.mark.parametrize("model", ["lenet5", "fedasmu-cnn-unpooled"])
@pytest.mark.parametrize("algorithm", ["fedprox", {"name": "fedavg", "freezing": {"name": "prefix", "layers": 1}}])
def test_both_paths_give_the_same_timeline_and_nearly_the_same_model(simulate, model, algorithm):
    changes = LENET | {"model": model, "algorithms": [algorithm], "stop": {"versions": 1}}
    fast, plain = (simulate(**changes, kernels=kind) for kind in ("tuned", "pytorch"))
    assert fast.timeline.equals(plain.timeline)
    assert (fast.updates["train_loss"] - plain.updates["train_loss"]).abs().max() < 1e-4
    assert fast.files["model.safetensors"] != plain.files["model.safetensors"]
    assert_close(fast.model, plain.model, rtol=0, atol=1e-4)


@pytest.mark.parametrize(("model", "momentum"), [("lenet5", 0.9), ("resnet8", 0.9), ("resnet8", 0)])
def test_the_tuned_path_repeats_across_workers_and_cuts(simulate, workers, model, momentum):
    train = {"batch_size": 5, "momentum": momentum, "augment": {"crop": 2, "flip": True}}
    fleet = [{"count": 800, "device": "raspberry-pi-4"}]
    changes = LENET | {"model": model, "train": train, "fleet": fleet, "stop": {"uploads": 2}}
    cut = simulate(**changes, algorithms=[{"name": toy("cut"), "at": 1}], pool=workers)
    assert simulate(**changes).files["model.safetensors"] == cut.files["model.safetensors"]


@pytest.mark.parametrize("train", [{}, {"label_smoothing": 0.1}, {"class_weights": {8: 3}}])
@pytest.mark.parametrize("freezing", [{}, {"freezing": {"name": "prefix", "layers": 1}}])
def test_a_step_without_autograd_gives_autograds_bits(simulate, monkeypatch, train, freezing):
    changes = LENET | {"train": train | {"batch_size": 7}, "algorithms": [{"name": "fedavg"} | freezing]}
    taken, descend = [], Program.descend
    monkeypatch.setattr(Program, "descend", lambda *arguments: taken.append(descend(*arguments)) or taken[-1])
    without = simulate(**changes, stop={"versions": 1})
    assert taken
    assert all(taken)
    monkeypatch.setattr(Program, "descend", lambda *_: False)
    with_autograd = simulate(**changes, stop={"versions": 1})
    assert without.files["model.safetensors"] == with_autograd.files["model.safetensors"]
    assert without.updates.equals(with_autograd.updates)
