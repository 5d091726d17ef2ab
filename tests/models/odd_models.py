"""Models as people write them, for the tests' table of 4 features and 2 classes."""

import functools
import itertools
import warnings

import numpy as np
import torch
from torch import nn


class Base(nn.Module):
    def __init__(self, *_):
        super().__init__()
        torch.manual_seed(1)
        self.hidden, self.out = nn.Linear(4, 6), nn.Linear(6, 2)
        self.setup()

    def setup(self):
        pass

    def forward(self, x):
        return self.out(self.hidden(x).tanh())


class Fourier(Base):
    def setup(self):
        self.gain = nn.Parameter(torch.randn(3, dtype=torch.complex64))

    def forward(self, x):
        return super().forward(torch.fft.irfft(torch.fft.rfft(x) * self.gain))


class Teacher(Base):
    """The frozen copy moves only once the student has."""

    def setup(self):
        self.slow = nn.Parameter(self.out.bias.detach().clone(), requires_grad=False)

    def forward(self, x):
        if self.training:
            self.slow.data = self.slow.lerp(self.out.bias.detach(), 0.5)
        return super().forward(x) + self.slow


class Packed(Base):
    def setup(self):
        self.gru = nn.GRU(1, 4, batch_first=True)

    def forward(self, x):
        lengths = x.ne(0).sum(1)
        packed = nn.utils.rnn.pack_padded_sequence(x[..., None], lengths, batch_first=True, enforce_sorted=False)
        return super().forward(self.gru(packed)[1][0])


class SparseLookup(Base):
    def setup(self):
        self.table = nn.Embedding(5, 4, sparse=True)

    def forward(self, x):
        return super().forward(x + self.table((x > 0).sum(1)))


class SparseGraph(Base):
    def setup(self):
        self.register_buffer("edges", torch.eye(4).roll(1, 0).to_sparse(), persistent=False)

    def forward(self, x):
        return super().forward(torch.sparse.mm(self.edges, x.T).T)


class OldWeightNorm(Base):
    def setup(self):
        with warnings.catch_warnings(action="ignore"):
            nn.utils.weight_norm(self.hidden)


class KeepsNotes(Base):
    """It writes to attributes, through a hook too, but no result depends on what earlier calls wrote."""

    def setup(self):
        self.calls, self.seen, self.mask = 0, [], None
        self.hidden.register_forward_hook(lambda _, __, output: self.seen.append(output))

    def forward(self, x):
        self.calls += 1
        self.mask = torch.tensor([1.0, 1, 1, 0, 1, 1]) if self.mask is None else self.mask
        self.hidden(x)
        return self.out(self.seen[-1].tanh() * self.mask)


class StartsFromData(Base):
    def setup(self):
        self.register_buffer("is_set", torch.tensor(False))
        self.register_buffer("spread", torch.ones(4))

    def forward(self, x):
        if self.training and not self.is_set:
            self.spread, self.is_set = x.std(0), ~self.is_set
        return super().forward(x / self.spread)


class Unsaved(Base):
    def setup(self):
        self.register_buffer("steps", torch.tensor(0), persistent=False)

    def forward(self, x):
        self.steps += self.training
        return super().forward(x / (1 + self.steps))


class Folds(Base):
    """Like many, its `train` returns nothing."""

    folded = None

    def train(self, mode=True):
        if mode or self.folded is None:
            self.folded = None if mode else self.out.weight.detach() / 2
        self.hidden.requires_grad_(False)
        super().train(mode)

    def forward(self, x):
        return self.hidden(x) @ (self.out.weight / 2 if self.training else self.folded).T


class OldSpectralNorm(Base):
    def setup(self):
        nn.utils.spectral_norm(self.hidden)


def traced(*_):
    with warnings.catch_warnings(action="ignore"):
        return torch.jit.trace(Base(), torch.ones(2, 4))


class DrawsLazily(Base):
    projection = None

    def forward(self, x):
        self.projection = torch.randn(4, 4) if self.projection is None else self.projection
        return super().forward(x @ self.projection)


class LazyNorm(Base):
    def setup(self):
        self.norm = nn.LazyBatchNorm1d(affine=False)

    def forward(self, x):
        return super().forward(self.norm(x))


TALLY = [0]


class TalliesInGlobal(Base):
    def forward(self, x):
        TALLY[0] += self.training
        return super().forward(x * 2 if TALLY[0] == 30 else x)


_MADE_ONCE = Base()


def made_once(*_):
    return _MADE_ONCE


_FROZEN = nn.Linear(4, 4).requires_grad_(False)


class OnSharedBase(Base):
    def setup(self):
        self.base = _FROZEN
        self.out.bias.register_hook(torch.zeros_like)

    def forward(self, x):
        return super().forward(self.base(x))


@functools.cache
def _drawn_once():
    return nn.Linear(4, 4).requires_grad_(False)


def on_cached_base(*_):
    return nn.Sequential(_drawn_once(), nn.Linear(4, 2))


class Half(Base):
    def setup(self):
        self.bfloat16()

    def forward(self, x):
        return super().forward(x.bfloat16())


class Squeezing(Base):
    def forward(self, x):
        return super().forward(x).squeeze()


class SqueezingEarly(Base):
    def forward(self, x):
        return super().forward(x.squeeze()).log_softmax(1)


class Anneals(Base):
    def setup(self):
        self.hidden.temperature = 2.0

    def forward(self, x):
        self.hidden.temperature *= 0.99 if self.training else 1
        return super().forward(x) / self.hidden.temperature


class StartsLate(Base):
    steps = 0

    def forward(self, x):
        self.steps += self.training
        return super().forward(x * 2 if self.steps > 500 else x)


class CountsInClass(Base):
    steps = 0

    def forward(self, x):
        type(self).steps += self.training
        return super().forward(x + self.steps)


HISTORY = []


class CountsInGlobal(Base):
    def forward(self, x):
        HISTORY.append(len(x))
        return super().forward(x + len(HISTORY))


class TakesFirstMean(Base):
    mean = None

    def forward(self, x):
        self.mean = x.mean(0) if self.mean is None else self.mean
        return super().forward(x - self.mean)


class PlainMean(Base):
    def setup(self):
        self.mean = torch.zeros(4)

    def forward(self, x):
        if self.training:
            self.mean.copy_(x.mean(0))
        return super().forward(x - self.mean)


class OwnGenerator(Base):
    def setup(self):
        self.random = torch.Generator().manual_seed(0)

    def forward(self, x):
        return super().forward(x + torch.randn(x.shape, generator=self.random))


class OwnIterator(Base):
    def setup(self):
        self.steps = itertools.count()

    def forward(self, x):
        return super().forward(x + next(self.steps))


class Unseeded(Base):
    def setup(self):
        self.projection = torch.from_numpy(np.random.default_rng().normal(size=(4, 4))).float()

    def forward(self, x):
        return super().forward(x @ self.projection)


class Grows(Base):
    def setup(self):
        self.register_buffer("bank", torch.zeros(1, 4))

    def forward(self, x):
        self.bank = torch.cat([self.bank, x]) if self.training else self.bank
        return super().forward(x)


class Observes(Base):
    def setup(self):
        self.register_buffer("lowest", torch.tensor(torch.inf))

    def forward(self, x):
        self.lowest = self.lowest.minimum(x.min())
        return super().forward(x - self.lowest)


class ChangesLate(Base):
    """No check before the run trains it for long enough."""

    def setup(self):
        self.register_buffer("steps", torch.tensor(0))
        self.shift = nn.Parameter(torch.zeros(4), requires_grad=False)

    def forward(self, x):
        self.steps += self.training
        if self.steps > 5:
            self.shift.data += 1
        return super().forward(x + self.shift)


class Probabilities(Base):
    def forward(self, x):
        return super().forward(x).softmax(1)


class AlwaysExpert(Base):
    def setup(self):
        self.expert = nn.Sequential(nn.Linear(4, 500), nn.Linear(500, 4))

    def forward(self, x):
        return super().forward(self.expert(x) if (x < 0).any() | True else x)


class ExpertIfNegative(AlwaysExpert):
    def forward(self, x):
        return Base.forward(self, self.expert(x) if (x < 0).any() | False else x)


class Routed(AlwaysExpert):
    """Half of the samples go to the expert."""

    def forward(self, x):
        chosen = x[:, 0] > 0
        return Base.forward(self, x.index_put((chosen,), self.expert(x[chosen])))
