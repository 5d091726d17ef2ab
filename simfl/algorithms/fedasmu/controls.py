"""The two dynamic weights, each with the controls that shape it and their derivatives."""

from collections.abc import Sequence
from math import log, sqrt
from typing import NamedTuple, Self

from torch import Tensor

from simfl.parts import Probe, Tensors, as_real, blend_tensors

LARGEST_CREDIBLE = 1e6
"""A reward or slope beyond this comes from a diverged job, and must not spoil what has been learnt."""
_MOST_SIGMA = 30.0  # Keeps age**sigma from overflowing.


class ServerControls(NamedTuple):
    """`version` is t, and `age` is the paper's staleness s, which is 1 for a fresh update."""

    lambda_: float
    sigma: float
    iota: float

    def xi(self, version: int, age: int) -> float:
        return max(0.0, self.lambda_ / self._divisor(version, age) + self.iota)

    def alpha(self, version: int, age: int, mu: float) -> float:
        return _squash(self.xi(version, age), mu)

    def alpha_gradient(self, version: int, age: int, mu: float) -> tuple[float, float, float]:
        slope, divisor = _squash_slope(self.xi(version, age), mu), self._divisor(version, age)
        return slope / divisor, -slope * self.lambda_ * log(age) / divisor, slope

    def descend(self, alpha_gradient: Sequence[float], loss_slope: float, lrs: Sequence[float]) -> Self:
        lambda_, sigma, iota = _descended(self, alpha_gradient, loss_slope, lrs)
        return type(self)(max(0.0, lambda_), min(max(0.0, sigma), _MOST_SIGMA), iota)

    def _divisor(self, version: int, age: int) -> float:
        return float(sqrt(max(version, 1)) * age**self.sigma)


class MergeControls(NamedTuple):
    """`fresh` is g, the version received in mid-job, and `start` is o, the job's own."""

    gamma: float
    upsilon: float

    def phi(self, fresh: int, start: int) -> float:
        return max(0.0, self.gamma / sqrt(fresh) * (1 - self.upsilon / sqrt(fresh - start + 1)))

    def beta(self, fresh: int, start: int, mu: float) -> float:
        return _squash(self.phi(fresh, start), mu)

    def beta_gradient(self, fresh: int, start: int, mu: float) -> tuple[float, float]:
        slope, gap = _squash_slope(self.phi(fresh, start), mu) / sqrt(fresh), sqrt(fresh - start + 1)
        return slope * (1 - self.upsilon / gap), -slope * self.gamma / gap

    def descend(self, beta_gradient: Sequence[float], loss_slope: float, lrs: Sequence[float]) -> Self:
        return type(self)(*_descended(self, beta_gradient, loss_slope, lrs))


def judge_merge(probe: Probe, before: Tensors, fresh: Tensors, beta: float) -> list[Tensor]:
    """The reward, and the slope of the loss along beta."""
    merged_loss, slope = _merged_loss_and_slope(probe, before, fresh, beta)
    return [probe.loss(before) - merged_loss, slope]


def judge_merge_and_training(
    probe: Probe, before: Tensors, fresh: Tensors, start: Tensors, beta: float
) -> list[Tensor]:
    """The same, and how far the job's training has lowered the loss on the same batch."""
    (merged_loss, slope), loss = _merged_loss_and_slope(probe, before, fresh, beta), probe.loss(before)
    return [loss - merged_loss, slope, probe.loss(start) - loss]


def _merged_loss_and_slope(probe: Probe, before: Tensors, fresh: Tensors, beta: float) -> tuple[Tensor, Tensor]:
    merged = blend_tensors(before, [fresh], [beta]) | {name: before[name] for name in probe.frozen}
    loss, gradients = probe.loss_and_gradients(merged)
    products = (as_real(gradient) * as_real(fresh[name] - before[name]) for name, gradient in gradients.items())
    return loss, sum((product.sum() for product in products), 0 * loss)


def _descended(
    controls: Sequence[float], gradient: Sequence[float], loss_slope: float, lrs: Sequence[float]
) -> list[float]:
    """One step for each control at its own rate. `gradient` is the weight's, and `loss_slope` is along the weight."""
    return [control - lr * loss_slope * slope for control, slope, lr in zip(controls, gradient, lrs, strict=True)]


def _squash(value: float, mu: float) -> float:
    return mu * value / (1 + mu * value)


def _squash_slope(value: float, mu: float) -> float:
    return mu / (1 + mu * value) ** 2
