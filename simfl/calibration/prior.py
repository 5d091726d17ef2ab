"""What a fit believes before it sees a timing: a guess at each cost, and how costs stray from it together."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from simfl.devices.costs import COLUMNS, IN_KIND, KINDS, Array
from simfl.devices.profiles import DataSheet
from simfl.devices.work import FLOP_TERMS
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
