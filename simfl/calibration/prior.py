"""What a fit believes before it sees a timing: a guess at each cost, and how costs and laboratories stray."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import astuple, dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

from simfl.devices.counts import COLUMNS, FLOP_TERMS, IN_KIND, IS_KERNEL, KINDS, Array
from simfl.devices.profiles import DataSheet
from simfl.scenario.fleet import Software

WINOGRAD_SAVING = 4.0  # F(4x4, 3x3) needs a quarter of the multiplications.

Setup = tuple[DataSheet, Software | None]
"""A board with one software."""

_IS_FLOPS = np.array([name.endswith("_flops") for name, _ in COLUMNS])
_IS_BYTES = np.array([name.endswith("_bytes") for name, _ in COLUMNS])

_IS_LOADING = IN_KIND[:, KINDS.index("loading")]

# Standard deviations of the logarithms of costs: all together, by kind of work, by term, and by direction.
_ALL_BOARDS = (0.5, 0.5, 0.5, 0.35)
_CPU_SOFTWARE = (0.2, 0.3, 0.25, 0.15)
_GPU_SOFTWARE = (0.1, 0.1, 0.05, 0.05)
_ONE_BOARD = (0.2, 0.15, 0.15, 0.15)
_BY_RESOURCE = 0.2
"""Arithmetic, memory and the rest each stray together, too."""
_LOADING_IN_OPERATORS = {"memory": (0.3, 1e-6), "transforms": (6, 1e-4), "decode": (6, 3e-4)}
"""For a sample, and for each of its bytes."""
_IS_HOST_KIND = IN_KIND[~IS_KERNEL].any(axis=0)
_SHARED_BY_BOARDS = 0.5
"""The rest of a laboratory's variance is each board's own: its power mode, supply and cooling."""
_PRIOR_WIDTH = 0.5
_TAIL_DEGREES = 1
"""Of the Student distribution of laboratories. A few are far slower than the rest, and must not drag the fit along."""

Bench = tuple[str, DataSheet]
"""A board in the laboratory of one source."""


def least_costs(sheet: DataSheet) -> Array:
    """No arithmetic runs faster than the hardware's peak."""
    flop_s = 1e-9 / sheet.peak_gflop_per_s if sheet.peak_gflop_per_s else 0.0
    costs = dict.fromkeys(FLOP_TERMS, flop_s) | {"winograd_flops": flop_s / WINOGRAD_SAVING}
    return np.array([costs.get(name, 0.0) for name, _ in COLUMNS])


def guess(sheet: DataSheet, software: Software | None) -> Array:
    """Arithmetic at half the peak, and memory at half its bandwidth. A blank sheet is taken for a Pi 4."""
    flop_s = 2e-9 / (sheet.peak_gflop_per_s or 50)
    byte_s = 2e-9 / (sheet.memory_gb_per_s or 5)
    operator_s = sheet.operator_overhead_s or 60e-6
    costs = {name: flop_s if name in FLOP_TERMS else byte_s for name, _ in COLUMNS}
    costs |= {"grouped_flops": 10 * flop_s, "operators": operator_s, "conv_calls": operator_s}
    if sheet.processor == "gpu":  # One kernel covers the batch, and unfolds in its cache.
        costs |= {"conv_loops": 1e-9, "group_calls": 1e-9, "ramp_flops": flop_s / 1000, "filter_bytes": byte_s / 100}
        costs |= {"unfolded_bytes": byte_s / 10, "winograd_bytes": byte_s / 10, "recurrent_operators": operator_s / 20}
        costs["winograd_flops"] /= WINOGRAD_SAVING
    else:  # PyTorch 1 makes a call for each group of a convolution, and in it a product for each sample.
        looping = 1 if software == "torch-1" else 0.1
        costs |= {"group_calls": looping * operator_s, "conv_loops": looping * operator_s / 10}
        costs |= {"ramp_flops": looping * 8 * flop_s, "filter_bytes": 3 * byte_s}
        costs |= {"unfolded_bytes": byte_s / 2, "winograd_bytes": byte_s / 2, "recurrent_operators": operator_s / 3}
    loading = _LOADING_IN_OPERATORS
    return np.array(
        [operator_s * loading[name][second] if name in loading else costs[name] for name, second in COLUMNS]
    )


def ratios_to(sibling: DataSheet, sheet: DataSheet) -> Array:
    """How much more each cost should be than the sibling's. A missing ratio takes another's place."""

    def ratio(slower: float | None, faster: float | None) -> float | None:
        return slower / faster if slower and faster else None

    flops = ratio(sibling.peak_gflop_per_s, sheet.peak_gflop_per_s)
    memory = ratio(sibling.memory_gb_per_s, sheet.memory_gb_per_s) or flops or 1.0
    overhead = ratio(sheet.operator_overhead_s, sibling.operator_overhead_s) or memory
    return np.select([_IS_FLOPS, _IS_BYTES], [flops or memory, memory], overhead)


def covariance(setups: Sequence[Setup], is_from_sibling: bool) -> Array:
    """Of the logarithms of all costs. Boards share most of it, so one with few timings borrows from the others."""
    processors = alike(sheet.processor for sheet, _ in setups)
    softwares = alike((sheet.processor, software) for sheet, software in setups)
    boards = alike(sheet.name for sheet, _ in setups)
    is_gpu = np.array([sheet.processor == "gpu" for sheet, _ in setups])
    resources = _BY_RESOURCE**2 * alike(zip(_IS_FLOPS, _IS_BYTES, strict=True))
    total = np.kron(boards, _nested(*_ONE_BOARD) + resources)
    total += np.kron(softwares * ~is_gpu, _nested(*_CPU_SOFTWARE)) + np.kron(
        softwares * is_gpu, _nested(*_GPU_SOFTWARE)
    )
    if is_from_sibling:
        return np.asarray(total)
    shared = _nested(*_ALL_BOARDS) + resources
    total += np.kron(processors, shared * np.outer(1 - _IS_LOADING, 1 - _IS_LOADING))
    # Samples are prepared on Arm cores on every board, so GPU boards share those costs with the rest.
    return np.asarray(total + np.kron(np.ones_like(boards), shared * np.outer(_IS_LOADING, _IS_LOADING)))


def _nested(together: float, by_kind: float, by_term: float, by_column: float) -> Array:
    terms = alike(name for name, _ in COLUMNS)
    return np.asarray(
        together**2 + by_kind**2 * IN_KIND @ IN_KIND.T + by_term**2 * terms + by_column**2 * np.eye(len(COLUMNS))
    )


def alike(labels: Iterable[Hashable]) -> Array:
    """1 where two labels are equal."""
    numbers: dict[Hashable, int] = {}
    codes = np.array([numbers.setdefault(label, len(numbers)) for label in labels])
    return np.asarray(np.equal.outer(codes, codes), float)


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
