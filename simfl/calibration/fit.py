"""Fitting a profile's rates to timings. docs/clock.md gives the reasons for this form."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from simfl.devices.profiles import DataSheet, Evidence, Profile
from simfl.devices.work import BYTE_TERMS, FLOP_TERMS, TERMS, Work

Vector = NDArray[np.float64]

_COLUMNS = [(term, is_backward) for term in TERMS for is_backward in (False, True)]
_FAMILIES_FOR_A_FIT = 3
WINOGRAD_SAVING = 4.0  # F(4x4, 3x3) needs a quarter of the multiplications.
_GROUP_VARIANCE, _TERM_VARIANCE_PER_MODEL = 0.25, 0.01  # Of log costs.
_MODEL_NOISE, _ROW_NOISE = 0.06, 0.04  # Of log times. Batch sizes of one model share the first.


@dataclass(frozen=True)
class Timing:
    model: str
    family: str
    batch_size: int
    is_head_only: bool
    work: Work
    seconds: float


def fit_profile(sheet: DataSheet, timings: Sequence[Timing], sibling: Profile | None = None) -> Profile:
    """The most probable rates, given a guess from the data sheet or the sibling and the timings, if any."""
    floor = _least_costs(sheet)
    costs = _scaled_from(sibling, sheet) if sibling else _guess(sheet)
    if timings:
        costs = _most_probable(timings, floor, np.maximum(costs - floor, costs / 100))
    evidence: Evidence = "data sheet only"
    if timings:
        is_varied = len({timing.family for timing in timings}) >= _FAMILIES_FOR_A_FIT
        evidence = "fitted" if is_varied else "scaled from a sibling" if sibling else "fitted to few models"
    return _profile(sheet, evidence, costs)


def scale_profile(sheet: DataSheet, sibling: Profile, times_slower: float) -> Profile:
    return _profile(sheet, "scaled from a sibling", _costs(sibling) * times_slower)


def _most_probable(timings: Sequence[Timing], floor: Vector, guess: Vector) -> Vector:
    """Least squares on log times, with a log-normal prior on the part of each cost above its floor."""
    amounts = np.array([[timing.work.amounts[column] for column in _COLUMNS] for timing in timings], float)
    seconds = np.array([timing.seconds for timing in timings])
    models = [f"{timing.model} {timing.is_head_only}" for timing in timings]
    noise = _MODEL_NOISE**2 * _alike(models) + _ROW_NOISE**2 * np.eye(len(timings))
    whiten = np.linalg.inv(np.linalg.cholesky(noise))
    # Costs stray from the guess all together, by group, by term and by direction. A few models cannot tell
    # the terms apart, and a free fit would set some far off, so the last two widen with their number.
    groups, terms = _alike([_group(term) for term, _ in _COLUMNS]), _alike([term for term, _ in _COLUMNS])
    term_variance = _TERM_VARIANCE_PER_MODEL * len(set(models))
    prior = np.linalg.cholesky(1 + _GROUP_VARIANCE * groups + term_variance * (terms + np.eye(len(_COLUMNS)) / 2))

    def costs(deviations: Vector) -> Vector:
        return np.asarray(floor + guess * np.exp(prior @ deviations))

    def residuals(deviations: Vector) -> Vector:
        return np.concatenate([whiten @ np.log(amounts @ costs(deviations) / seconds), deviations])

    return costs(least_squares(residuals, np.zeros(len(_COLUMNS))).x)


def _alike(labels: list[str]) -> Vector:
    return np.array([[one == other for other in labels] for one in labels], float)


def _group(term: str) -> str:
    return "flops" if term in FLOP_TERMS else "bytes" if term in BYTE_TERMS else term


def _least_costs(sheet: DataSheet) -> Vector:
    """No arithmetic runs faster than the hardware's peak."""
    flop_s = 1e-9 / sheet.peak_gflop_per_s if sheet.peak_gflop_per_s else 0.0
    costs = dict.fromkeys(FLOP_TERMS, flop_s) | {"winograd_flops": flop_s / WINOGRAD_SAVING}
    return np.array([costs.get(term, 0.0) for term, _ in _COLUMNS])


def _guess(sheet: DataSheet) -> Vector:
    """Arithmetic at half the peak, and memory at half its bandwidth. A blank sheet is taken for a Pi 4."""
    flop_s = 2e-9 / (sheet.peak_gflop_per_s or 50)
    byte_s = 2e-9 / (sheet.memory_gb_per_s or 5)
    operator_s = sheet.operator_overhead_s or 60e-6
    costs = dict.fromkeys(FLOP_TERMS, flop_s) | dict.fromkeys(BYTE_TERMS, byte_s)
    costs |= {"grouped_flops": 10 * flop_s, "operators": operator_s, "unfolded_bytes": byte_s / 2}
    if sheet.processor == "gpu":  # One kernel covers the batch, and unfolds in its cache.
        costs |= {"conv_loops": 1e-9, "input_bytes": byte_s, "unfolded_bytes": byte_s / 10}
        costs["winograd_flops"] /= WINOGRAD_SAVING
    else:
        costs |= {"conv_loops": operator_s / 10, "input_bytes": 50 * byte_s}
    return np.array([costs[term] for term, _ in _COLUMNS])


def _scaled_from(sibling: Profile, sheet: DataSheet) -> Vector:
    """The sibling's costs, scaled by the ratios of the data sheets. A missing ratio takes another's place."""

    def ratio(slower: float | None, faster: float | None) -> float | None:
        return slower / faster if slower and faster else None

    flops = ratio(sibling.peak_gflop_per_s, sheet.peak_gflop_per_s)
    memory = ratio(sibling.memory_gb_per_s, sheet.memory_gb_per_s) or flops or 1.0
    overhead = ratio(sheet.operator_overhead_s, sibling.operator_overhead_s) or memory
    ratios = {"flops": flops or memory, "bytes": memory}
    return np.multiply(_costs(sibling), [ratios.get(_group(term), overhead) for term, _ in _COLUMNS])


def _costs(profile: Profile) -> Vector:
    return np.array([profile.seconds_per[term][is_backward] for term, is_backward in _COLUMNS])


def _profile(sheet: DataSheet, evidence: Evidence, costs: Vector) -> Profile:
    pairs = costs.reshape(-1, 2)
    seconds_per = {term: [float(f"{cost:.3g}") for cost in pair] for term, pair in zip(TERMS, pairs, strict=True)}
    return Profile.model_validate(sheet.model_dump() | {"evidence": evidence, "seconds_per": seconds_per})
