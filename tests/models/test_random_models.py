"""FedAvg on models that are put together at random equals a plain PyTorch loop."""

import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pytest import approx
from torch import nn
from torch.nn.utils import parametrizations

from tests.plain import fedavg_scenario, plain_fedavg

WIDTH = 4


def dense():
    return nn.Linear(WIDTH, WIDTH)


class InType(nn.Module):
    def __init__(self, dtype):
        super().__init__()
        self.weight = nn.Parameter(0.5 * torch.randn(WIDTH, WIDTH, dtype=dtype))

    def forward(self, x):
        y = x.to(self.weight.dtype) @ self.weight
        return x + (y.real + y.imag if y.is_complex() else y).float()


class WithUnused(nn.Module):
    def __init__(self):
        super().__init__()
        self.used, self.unused = dense(), dense()

    def forward(self, x):
        return self.used(x)


class Buffered(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("level", torch.zeros(WIDTH, dtype=torch.float64))
        self.register_buffer("calls", torch.tensor(0, dtype=torch.int32))
        self.register_buffer("hash_seed", torch.tensor(2**60 + 1))
        self.register_buffer("is_kept", torch.tensor([True, True, False, True]))
        self.register_buffer("floor", torch.full((WIDTH,), -torch.inf))
        self.register_buffer("scale", torch.tensor(0.9), persistent=False)

    def forward(self, x):
        if self.training:
            self.level = 0.5 * (self.level + x.detach().mean(0))
            self.calls += 1
        return torch.maximum(x - self.level.float(), self.floor) * self.is_kept * self.scale / (1 + 0.1 * self.calls)


class Tracking(nn.Module):
    """A frozen parameter that follows the data."""

    def __init__(self):
        super().__init__()
        self.offset = nn.Parameter(torch.zeros(WIDTH), requires_grad=False)

    def forward(self, x):
        if self.training:
            self.offset.data.lerp_(x.detach().mean(0), 0.5)
        return x - self.offset


class Tallying(nn.Module):
    """Its buffer changes in evaluation too, so any check that left a trace would show."""

    def __init__(self):
        super().__init__()
        self.register_buffer("passes", torch.tensor(0.0))

    def forward(self, x):
        self.passes += 1
        return x + 0.05 * self.passes


def tied():
    first, second = dense(), dense()
    second.weight = first.weight
    return nn.Sequential(first, nn.Tanh(), second)


def used_twice():
    return nn.Sequential(layer := dense(), nn.Tanh(), layer)


LAYERS = {
    "dense": dense,
    "batch-norm": lambda: nn.BatchNorm1d(WIDTH),
    "cumulative batch-norm": lambda: nn.BatchNorm1d(WIDTH, momentum=None, affine=False),
    "batch-norm without statistics": lambda: nn.BatchNorm1d(WIDTH, track_running_stats=False),
    "frozen batch-norm": lambda: nn.BatchNorm1d(WIDTH).requires_grad_(False),
    "layer-norm": lambda: nn.LayerNorm(WIDTH),
    "group-norm": lambda: nn.GroupNorm(1, WIDTH),
    "weight-norm": lambda: parametrizations.weight_norm(dense()),
    "spectral-norm": lambda: parametrizations.spectral_norm(dense()),
    "tied": tied,
    "used twice": used_twice,
    "frozen": lambda: dense().requires_grad_(False),
    "unused": WithUnused,
    "buffers": Buffered,
    "tracking": Tracking,
    "tallying": Tallying,
    "float64": lambda: InType(torch.float64),
    "complex64": lambda: InType(torch.complex64),
    "float16": lambda: InType(torch.float16),
    "bfloat16": lambda: InType(torch.bfloat16),
}
ROUNDING = {"float16": 4e-3, "bfloat16": 3e-2}  # A few units in the last place of each.


@settings(max_examples=40)
@given(
    kinds=st.lists(st.sampled_from(list(LAYERS)), min_size=1, max_size=5),
    seed=st.integers(0, 1000),
    sgd=st.sampled_from([{}, {"momentum": 0.9, "weight_decay": 0.01}]),
)
@example(kinds=[kind for kind in LAYERS if kind not in ROUNDING], seed=0, sgd={})
def test_fedavg_equals_a_plain_loop(simulate, sites, kinds, seed, sgd):
    def make(*_):
        torch.manual_seed(seed)
        return nn.Sequential(*(layer for kind in kinds for layer in (LAYERS[kind](), nn.Tanh())), nn.Linear(WIDTH, 2))

    state, loss = plain_fedavg(make, sites, **sgd)
    run = simulate(model=make, **fedavg_scenario(sites, **sgd))
    tolerance = max(ROUNDING.get(kind, 5e-5) for kind in kinds)
    torch.testing.assert_close(run.model, state, atol=tolerance, rtol=tolerance)
    assert all(torch.equal(run.model[name], each) for name, each in state.items() if each.dtype == torch.int64)
    assert run.curve["loss"].iloc[-1] == approx(loss, abs=tolerance)
