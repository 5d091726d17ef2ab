"""The price of a step on one board, and how far it can be trusted."""

import math
from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from simfl.devices.counts import COLUMNS, IN_KIND, IS_KERNEL, KINDS, LOADINGS, Array, OperatorCounts, felt_shares
from simfl.devices.profiles import ALL_KINDS, Profile, load_profile
from simfl.scenario.fleet import Loading, Software

_SPREADS_TO_80_PERCENT = NormalDist().inv_cdf(0.9)
_ASSUMED_SPREAD = 0.45
_LARGE_SHARE = 0.25
_FAR = 3
"""A step so many times shorter or longer than any that was timed is an extrapolation."""
_BUSY_GPU = 0.9
_LENDS_LOADING = "raspberry-pi-4"


def usual_loading(input_shape: tuple[int, ...]) -> Loading:
    """Most programs prepare images one by one, and keep other data as tensors."""
    return "transforms" if len(input_shape) == 3 else "memory"


def large_parts(seconds: Array, loading: Loading | None) -> dict[str, float]:
    """The kinds of work that take much of a step, with their shares."""
    names = [f"loading by {loading}" if kind == "loading" else kind for kind in KINDS]
    return {name: share for name, share in zip(names, _shares(seconds), strict=True) if share >= _LARGE_SHARE}


class Pricing:
    """A profile with one software and one way of loading. None chooses the usual one for such inputs."""

    def __init__(
        self,
        profile: Profile,
        input_shape: tuple[int, ...],
        software: Software | None = None,
        loading: Loading | None = None,
    ) -> None:
        self.profile = profile
        self.software = software or profile.software
        self._prices = prices = profile.prices(software)
        self._costs = prices.costs
        self.loading = loading or profile.loading
        if prices.loading_seconds_per:
            self.loading = self.loading or usual_loading(input_shape)
        elif self.loading:
            self._borrow_loading()

    def seconds(self, counts: OperatorCounts, within: OperatorCounts | None = None) -> float:
        """Of a step, or of the part of the step `within` that is `counts`."""
        return float(self._seconds(counts) @ self._is_felt(within or counts))

    def spread(self, counts: OperatorCounts) -> float:
        """The standard deviation of the logarithm of the step's time, between laboratories."""
        spread = self._prices.spread or {ALL_KINDS: _ASSUMED_SPREAD}
        by_kind = _shares(self._felt_seconds(counts)) * [spread.get(kind, 0.0) for kind in KINDS]
        return math.hypot(spread.get(ALL_KINDS, 0.0), *by_kind)

    def interval_s(self, counts: OperatorCounts) -> tuple[float, float]:
        """It holds the step's time in 80% of laboratories."""
        step_s, factor = self.seconds(counts), math.exp(_SPREADS_TO_80_PERCENT * self.spread(counts))
        return step_s / factor, step_s * factor

    def busy_share(self, counts: OperatorCounts) -> float:
        """How much of the step its kernels run."""
        return float(self._seconds(counts) @ IS_KERNEL) / (self.seconds(counts) or 1)

    def power_w(self, counts: OperatorCounts) -> float | None:
        host_w, load_w = self.profile.host_w, self.profile.load_w
        if host_w is None or load_w is None:
            return load_w
        return host_w + (load_w - host_w) * self.busy_share(counts)

    def caveats(self, counts: OperatorCounts) -> Iterator[str]:
        """What this step's price extrapolates or assumes, in sentences."""
        prices, board = self._prices, "this board" + (f" with {self.software}" if self.software else "")
        if not prices.spread:
            yield "The profile does not say what was timed, so the interval is assumed."
        elif not (timed := prices.timed):
            yield f"No step was timed on {board}, so its costs are borrowed from other boards and software."
        else:
            step_s = self.seconds(counts)
            if not timed.shortest_s / _FAR <= step_s <= timed.longest_s * _FAR:
                yield f"Extrapolated: the steps timed on {board} took {timed.shortest_s:g} to {timed.longest_s:g} s."
            for name, share in large_parts(self._felt_seconds(counts), self.loading).items():
                if name not in timed.kinds:
                    yield f"Extrapolated: {share:.0%} of the step is {name}, and no step timed on {board} had much."
        if self.profile.launches_overlap and self.busy_share(counts) < _BUSY_GPU:
            yield "The GPU waits for its host in this step. Such steps have often fallen outside the interval."
        if self.loading and not prices.loading_seconds_per:
            yield f"The cost of loading is assumed, from that of {_LENDS_LOADING}."
        timed_kinds = prices.timed.kinds if prices.timed else ()
        if counts.amounts["recurrent_operators", False] and "recurrent layers" not in timed_kinds:
            yield "The cost of calling recurrent layers is assumed."

    def _seconds(self, counts: OperatorCounts) -> Array:
        return counts.amounts_in(self.loading) * self._costs

    def _is_felt(self, counts: OperatorCounts) -> Array:
        return felt_shares(self._seconds(counts), bool(self.profile.launches_overlap))

    def _felt_seconds(self, counts: OperatorCounts) -> Array:
        return self._seconds(counts) * self._is_felt(counts)

    def _borrow_loading(self) -> None:
        """A profile of simfl 0.1 has its laboratory's loading in `input_bytes`, which then gives way."""
        lender, operator = load_profile(_LENDS_LOADING).costs, COLUMNS.index(("operators", False))
        is_loading = [name in (*LOADINGS, "input_bytes") for name, _ in COLUMNS]
        self._costs = np.where(is_loading, lender * self._costs[operator] / lender[operator], self._costs)


def _shares(seconds: Array) -> Array:
    return np.asarray(seconds @ IN_KIND / (seconds.sum() or 1))
