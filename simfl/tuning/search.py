"""Which values to try next. A proposal depends on the earlier trials alone, so a search repeats and resumes."""

import json
import warnings
from collections.abc import Iterator, Sequence
from itertools import chain

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from scipy.stats import qmc

from simfl.randomness import stream
from simfl.tuning.space import Axis

Positions = dict[str, float]
"""By key, from 0 to 1."""

_FIRST_WAVE, _LATER_WAVES = 6, 2
"""Trials of each algorithm that are proposed together. The sizes are fixed, so that no result depends on the cores."""
_SPREAD_POINTS_LOG2 = 11
_MOST_DRAWS = 20


def waves(trials: int) -> Iterator[range]:
    starts = [0, *range(_FIRST_WAVE, trials, _LATER_WAVES)]
    return map(range, starts, [*starts[1:], trials])


class Search:
    """The first wave is spread evenly, alike for all algorithms. Optuna's TPE proposes the rest."""

    def __init__(self, keys: Sequence[str], seed: int) -> None:
        self._seed = seed
        points = qmc.Sobol(len(keys), seed=stream(seed, "tuning: spread")).random_base2(_SPREAD_POINTS_LOG2)
        self._spread = [dict(zip(keys, point, strict=True)) for point in points.tolist()]

    def propose(
        self, axes: Sequence[Axis], tried: Sequence[Positions], badness: Sequence[tuple[float, ...]]
    ) -> Positions:
        """The first of `tried` have ended, and each has its `badness`. Values are repeated only if none is left."""

        def values(positions: Positions) -> str:
            return json.dumps([axis.value_at(positions[axis.key]) for axis in axes])

        known = set(map(values, tried))
        guided = self._guided(axes, tried, badness) if badness and axes else ()
        return next((each for each in chain(guided, self._spread) if values(each) not in known), self._spread[0])

    def _guided(
        self, axes: Sequence[Axis], tried: Sequence[Positions], badness: Sequence[tuple[float, ...]]
    ) -> Iterator[Positions]:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        seed = int(stream(self._seed, "tuning: proposal", len(tried)).integers(2**32))
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=0, multivariate=True, constant_liar=False)
        study, distributions = optuna.create_study(sampler=sampler), {axis.key: _distribution(axis) for axis in axes}
        # Ranks, so that a miss counts as worse than any time, and a near miss as better than a far one.
        ranks = [sorted(badness).index(each) for each in badness]
        for positions, rank in zip(tried, ranks, strict=False):
            params = {axis.key: _param(axis, positions[axis.key]) for axis in axes}
            study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, value=rank))
        for _ in range(_MOST_DRAWS):
            yield study.ask(distributions).params


def _distribution(axis: Axis) -> BaseDistribution:
    if axis.is_ordered:
        return FloatDistribution(0, 1)
    return CategoricalDistribution([_middle(axis, index) for index in range(len(axis.choices))])


def _param(axis: Axis, position: float) -> float:
    return _middle(axis, axis.index_at(position)) if axis.choices else position


def _middle(axis: Axis, index: int) -> float:
    return (index + 0.5) / len(axis.choices)
