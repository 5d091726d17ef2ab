"""Fitting the costs of several boards to their timings at once. docs/cost-model.md gives the reasons."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

import numpy as np
from scipy.linalg import solve

from simfl.calibration import prior
from simfl.calibration.steps import Timing
from simfl.devices.counts import COLUMNS, IN_KIND, KINDS, LOADINGS, TERMS, Array, felt_shares
from simfl.devices.pricing import large_parts
from simfl.devices.profiles import ALL_KINDS, DataSheet, Evidence, Profile, Timed
from simfl.errors import InputError
from simfl.scenario.fleet import Software
from simfl.scenario.units import TIME

_FAMILIES_FOR_A_FIT = 3
_ITERATIONS, _ITERATIONS_THAT_MEASURE, _STRIDE = 50, range(5, 35, 6), 0.4
# Standard deviations of logarithms:
_MODEL_NOISE = 0.12
"""What the terms do not explain of a model's time on a board. Its batch sizes share it."""
_ROW_NOISE = {"A": 0.04, "B": 0.1, "C": 0.25}
_LONE_BOARD = 3.0
"""A board that is fitted alone may be any machine, so its timings set its overall speed."""

_Row = tuple[str, Timing]


class Fit:
    """The most probable costs, by Gauss-Newton steps on the logarithms of times and of costs."""

    def __init__(
        self,
        sheets: Sequence[DataSheet],
        timings: Mapping[str, Sequence[Timing]],
        sibling: Profile | None = None,
        times_slower: float | None = None,
    ) -> None:
        """`timings` go by the board's name. Costs start from the data sheets, or from a sibling's.

        Those are scaled by `times_slower`, or else by the ratios of the data sheets.
        """
        self._sheets = {sheet.name: sheet for sheet in sheets}
        self._timings = {name: timings.get(name, ()) for name in self._sheets}
        self._rows = [(name, timing) for name, own in self._timings.items() for timing in own]
        self._setups = [(sheet, software) for sheet in sheets for software in _softwares(sheet)]
        self._borrows = sibling is not None or len(sheets) > 1
        self._sibling = sibling
        self._is_scaled = times_slower is not None
        self._floors = np.array([prior.least_costs(sheet) for sheet, _ in self._setups])
        guesses = np.array([prior.guess(*setup) for setup in self._setups])
        if sibling:
            for place, (sheet, software) in enumerate(self._setups):
                costs = sibling.prices(software if sibling.other_software else None).costs
                scaled = costs * (times_slower or prior.ratios_to(sibling, sheet))
                # What the profile of an older simfl does not price stays near nothing.
                guesses[place] = np.where(costs, scaled, guesses[place] / 1000)
        self._guesses = np.maximum(guesses - self._floors, guesses / 100)
        self._deviations = np.zeros_like(guesses)
        self._covariance = prior.covariance(self._setups, is_from_sibling=sibling is not None)
        self.laboratories = prior.Laboratories([(each.source, self._sheets[board]) for board, each in self._rows])
        if self._rows:
            self._covariance += _LONE_BOARD**2 * (len(sheets) == 1)
            self._solve()

    def _solve(self) -> None:
        timings = [timing for _, timing in self._rows]
        laboratories = self.laboratories
        noise = _MODEL_NOISE**2 * prior.alike((board, each.model, each.part) for board, each in self._rows)
        noise += np.diag([_ROW_NOISE[timing.grade] ** 2 for timing in timings])
        measured = np.log([timing.seconds for timing in timings])
        for iteration in range(_ITERATIONS):
            seconds, slopes = self._predict(self._rows, laboratories.log_factors)
            total_s, pull = seconds.sum(axis=1), self._covariance @ slopes.T
            shares, covariance = seconds @ IN_KIND / total_s[:, None], slopes @ pull + noise
            # What the timings would leave unexplained with no deviations and no factors, were the model linear.
            residuals = measured - np.log(total_s) + slopes @ self._deviations.ravel()
            residuals += (shares * laboratories.log_factors).sum(axis=1)
            if not laboratories.is_one and iteration in _ITERATIONS_THAT_MEASURE:
                laboratories.measure(shares, residuals, covariance)
            covariance += laboratories.covariance(shares)
            weights = solve(covariance, residuals, assume_a="pos")
            self._deviations += _STRIDE * ((pull @ weights).reshape(self._deviations.shape) - self._deviations)
            laboratories.approach(shares, weights, _STRIDE)
        self._covariance = self._covariance - pull @ solve(covariance, pull.T, assume_a="pos")

    def seconds_at_its_source(self, board: str, timing: Timing) -> float:
        """The prediction for the timing's own laboratory, going by that source's other timings."""
        factors = self.laboratories.log_factors_of((timing.source, self._sheets[board]))
        return float(self._predict([(board, timing)], factors[None])[0].sum())

    def profile(self, board: str) -> Profile:
        sheet = self._sheets[board]
        usual, *other = (self._prices(sheet, software) for software in _softwares(sheet))
        facts = {"evidence": self._evidence(board), "launches_overlap": sheet.processor == "gpu" or None}
        prices = usual | {"other_software": other[0] if other else None}
        return Profile.model_validate(sheet.model_dump() | facts | prices)

    def _refined(self, board: str) -> Profile | None:
        """The board's earlier profile, if the fit starts from that."""
        return self._sibling if self._sibling and self._sibling.name == board else None

    def _evidence(self, board: str) -> Evidence:
        timings, earlier = self._timings[board], self._refined(board)
        was_fitted = earlier and earlier.evidence == "fitted"
        if was_fitted or len({timing.family for timing in timings}) >= _FAMILIES_FOR_A_FIT:
            return "fitted"
        if not (timings or self._is_scaled):
            return "data sheet only"
        return "scaled from a sibling" if self._borrows else "fitted to few models"

    def _place(self, board: str, software: Software | None) -> int:
        places = [(sheet.name, each) for sheet, each in self._setups]
        if software and not self._sheets[board].software:
            raise InputError(f"{board} is timed with {software}, so its data sheet must name its usual 'software'.")
        return places.index((board, software or self._sheets[board].software))

    def _predict(self, rows: Sequence[_Row], log_factors: Array | None = None) -> tuple[Array, Array]:
        """Each row's seconds by column, and the slopes of the logarithm of their sum in the deviations."""
        places = [self._place(board, timing.software) for board, timing in rows]
        amounts = np.array([timing.counts.amounts_in(timing.loading) for _, timing in rows])
        if log_factors is not None:
            amounts *= np.exp(log_factors @ IN_KIND.T)
        free_s = amounts * (self._guesses * np.exp(self._deviations))[places]
        seconds = amounts * self._floors[places] + free_s
        felt = felt_shares(seconds, np.array([[self._sheets[board].processor == "gpu"] for board, _ in rows]))
        slopes = np.zeros((len(rows), *self._deviations.shape))
        slopes[range(len(rows)), places] = felt * free_s / (felt * seconds).sum(axis=1, keepdims=True)
        return felt * seconds, slopes.reshape(len(rows), -1)

    def _prices(self, sheet: DataSheet, software: Software | None) -> dict[str, Any]:
        place = self._place(sheet.name, software)
        costs = self._floors[place] + self._guesses[place] * np.exp(self._deviations[place])
        rounded = [list(map(_rounded, pair)) for pair in costs.reshape(-1, 2)]
        pairs = dict(zip([*TERMS, *LOADINGS], rounded, strict=True))
        own = [each for each in self._timings[sheet.name] if self._place(sheet.name, each.software) == place]
        earlier = self._refined(sheet.name)
        timed_earlier = earlier.prices(software).timed if earlier and earlier.other_software else None
        return {
            "seconds_per": {term: pairs[term] for term in TERMS},
            "loading_seconds_per": {loading: pairs[loading] for loading in LOADINGS},
            "spread": self._spread(sheet, place),
            "timed": self._timed(sheet.name, own, timed_earlier) if own else timed_earlier,
        }

    def _spread(self, sheet: DataSheet, place: int) -> dict[str, float]:
        """The doubt about the costs plus the spread between laboratories, for all work and for each kind."""
        own = slice(place * len(COLUMNS), (place + 1) * len(COLUMNS))
        alike = [
            (sheet.name, timing) for board, timing in self._rows if self._sheets[board].processor == sheet.processor
        ]
        shares = np.full(len(COLUMNS), 1e-9)
        if alike:  # Within a kind, each column counts as much as it does in the timed steps.
            seconds, _ = self._predict(alike)
            shares += (seconds / seconds.sum(axis=1, keepdims=True)).mean(axis=0)
        weights = IN_KIND * shares[:, None] / (shares @ IN_KIND)
        kinds = weights.T @ self._covariance[own, own] @ weights + self.laboratories.spreads.covariance(sheet.processor)
        # What all kinds share cannot exceed the doubt about the best known of them.
        together = float(np.clip(np.median(kinds[np.triu_indices(len(KINDS), 1)]), 0, np.diag(kinds).min()))
        variances = [together + _MODEL_NOISE**2, *np.maximum(np.diag(kinds) - together, 0)]
        return {kind: round(float(np.sqrt(each)), 2) for kind, each in zip([ALL_KINDS, *KINDS], variances, strict=True)}

    def _timed(self, board: str, timings: Sequence[Timing], earlier: Timed | None) -> dict[str, Any]:
        seconds, _ = self._predict([(board, timing) for timing in timings])
        parts = {
            part for row, timing in zip(seconds, timings, strict=True) for part in large_parts(row, timing.loading)
        }
        times_s = [timing.seconds for timing in timings] + ([earlier.shortest_s, earlier.longest_s] if earlier else [])
        return {
            "sources": len({timing.source for timing in timings}) + (earlier.sources if earlier else 0),
            "steps": len(timings) + (earlier.steps if earlier else 0),
            "shortest": TIME.format(_rounded(min(times_s))),
            "longest": TIME.format(_rounded(max(times_s))),
            "kinds": sorted(parts.union(earlier.kinds if earlier else ())),
        }


def _softwares(sheet: DataSheet) -> list[Software | None]:
    """The usual one first."""
    return sorted(get_args(Software), key=lambda each: each != sheet.software) if sheet.software else [None]


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
