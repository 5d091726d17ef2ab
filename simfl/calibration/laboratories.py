"""How one laboratory's timings stray from those of the typical one."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

from simfl.calibration.prior import alike
from simfl.devices.costs import IN_KIND, IS_KERNEL, KINDS, Array
from simfl.devices.profiles import DataSheet

_IS_HOST_KIND = IN_KIND[~IS_KERNEL].any(axis=0)
_SHARED_BY_BOARDS = 0.5
"""The rest of a laboratory's variance is each board's own: its power mode, supply and cooling."""
_PRIOR_WIDTH = 0.5
_TAIL_DEGREES = 1
"""Of the Student distribution of laboratories. A few are far slower than the rest, and must not drag the fit along."""

Bench = tuple[str, DataSheet]
"""A board in the laboratory of one source."""


@dataclass(frozen=True)
class Spreads:
    """Standard deviations of the logarithm of time, between laboratories."""

    cpu: float = 0.25
    """Of a CPU board's whole step."""
    gpu: float = 0.25
    cpu_kernels: float = 0.25
    """Beyond that, of each kind of a CPU's kernels, which depend on how PyTorch was built."""
    host: float = 0.25
    """Beyond that, of loading and of the cost of an operator, which depend on the training loop."""

    def covariance(self, processor: str) -> Array:
        """Of the kinds of work."""
        whole, kernels = (self.gpu, 0.0) if processor == "gpu" else (self.cpu, self.cpu_kernels)
        return np.asarray(whole**2 + np.diag(np.where(_IS_HOST_KIND, self.host, kernels) ** 2))


class Laboratories:
    """The factors of the benches that some timings come from, one for each timing and kind of work.

    Throughout, `shares` has each timing's share of each kind of work.
    """

    def __init__(self, benches: Sequence[Bench]) -> None:
        self._benches = list(benches)
        self._sources = np.array([source for source, _ in benches])
        self._processors = np.array([sheet.processor for _, sheet in benches])
        self._related = _relatedness(benches)
        self._scales = np.ones(len(benches))
        self._evidence = np.zeros((len(benches), len(KINDS)))
        # With one source, the profile is to describe that very laboratory.
        self.is_one = len(set(self._sources)) == 1
        self.spreads = Spreads(0, 0, 0, 0) if self.is_one else Spreads()
        self.log_factors = np.zeros_like(self._evidence)

    def covariance(self, shares: Array, spreads: Spreads | None = None) -> Array:
        """Of the logarithms of the timings."""
        total = np.zeros_like(self._related)
        for processor in np.unique(self._processors):
            own = shares * (self._scales * (self._processors == processor))[:, None]
            total += own @ (spreads or self.spreads).covariance(processor) @ own.T
        return total * self._related

    def approach(self, shares: Array, weights: Array, stride: float) -> None:
        """Move the factors towards the most probable ones. `weights` are the residuals over their covariance."""
        self._evidence = shares * (weights * self._scales**2)[:, None]
        for processor in np.unique(self._processors):
            own = self._processors == processor
            target = self._related[own] @ self._evidence @ self.spreads.covariance(processor)
            self.log_factors[own] += stride * (target - self.log_factors[own])

    def log_factors_of(self, bench: Bench) -> Array:
        """Of any bench, going by the timings of its source."""
        related = _relatedness([*self._benches, bench])[-1, :-1]
        return np.asarray(related @ self._evidence @ self.spreads.covariance(bench[1].processor))

    def measure(self, shares: Array, residuals: Array, other_covariance: Array) -> None:
        """Find the spreads, and each source's scale, under which the residuals are most probable."""
        for _ in range(5):
            covariance = self.covariance(shares)
            precision = np.linalg.inv(other_covariance + covariance)
            weights = precision @ residuals
            for source in np.unique(self._sources):
                own = self._sources == source
                block = np.ix_(own, own)
                seen = self._scales[own] ** 2 * (weights[own] @ covariance[block] @ weights[own])
                degrees = np.sum(precision[block] * covariance[block])
                self._scales[own] = np.sqrt((_TAIL_DEGREES + seen) / (_TAIL_DEGREES + degrees))

        def surprise(logs: Array) -> float:
            factor = cho_factor(other_covariance + self.covariance(shares, Spreads(*np.exp(logs))))
            misfit = residuals @ cho_solve(factor, residuals) + 2 * np.log(np.diag(factor[0])).sum()
            return float(misfit + np.sum(((logs - np.log(astuple(Spreads()))) / _PRIOR_WIDTH) ** 2))

        best = minimize(surprise, np.log(astuple(self.spreads)), method="L-BFGS-B", options={"ftol": 1e-6})
        self.spreads = Spreads(*np.exp(best.x).tolist())


def _relatedness(benches: Sequence[Bench]) -> Array:
    laboratories = alike((source, sheet.processor) for source, sheet in benches)
    boards = alike((source, sheet.name) for source, sheet in benches)
    return _SHARED_BY_BOARDS * laboratories + (1 - _SHARED_BY_BOARDS) * boards
