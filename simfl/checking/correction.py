"""Changing a scenario until its plan agrees with a log."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np
from scipy.stats import theilslopes

from simfl.checking import knobs
from simfl.checking.knobs import FASTEST_S_PER_BYTE, WITHIN_REACH, Knob, search
from simfl.checking.log import Target
from simfl.checking.planner import SHORTEST_S, Comparison, Comparisons, Edits, Plan, Planner
from simfl.scenario.schema import Scenario

CLOSE_ENOUGH = 0.01
"""A smaller error changes no key."""
_MOST_PASSES = 8
_LEAST_PROGRESS = 0.8
"""A pass that leaves more than this share of the errors is the last."""
_LEAST_EFFECT = 0.02
"""A shared rate binds a transfer if that would be shorter by this share without it."""
_MOST_FALL, _MOST_LEFT = 30, 0.2
"""A shared rate that did not bind may fall by this factor, if that leaves no more than this share of the errors."""
_LEAST_SIZE_RATIO, _LEAST_TIME_RATIO = 1.5, 1.1
_MOST_SCATTER = 0.05
"""Of jobs around the line that gives an overhead, as a share of the range of the measured times."""
_MOST_OVERHEAD_SHARE = 0.9
"""Of a measured job. A larger overhead would leave the steps next to no time."""


class Correction:
    """A shared rate follows the transfers that it leaves the least room, and the groups' own links slow the others.

    Each change moves the other groups' transfers too, so the passes are repeated.
    """

    def __init__(self, scenario: Scenario, planner: Planner, plan: Plan) -> None:
        """`plan` is that of the scenario as it is given."""
        self._scenario = scenario
        self._planner = planner
        self._values: dict[Knob, float] = {}
        self._plan, self.comparisons = plan, plan.comparisons
        self._trainings = [target for target in self.comparisons if target.phase == "train"]
        self._transfers = [target for target in self.comparisons if target.phase != "train"]

    def settle(self) -> tuple[Edits, Plan]:
        """Return the changes that suit the log best, and the plan with them."""
        self._correct_overheads()
        best = (_total_error(self.comparisons), self._values)
        for number in range(_MOST_PASSES):
            before = best[0]
            self._correct_slowdowns()
            for knob in knobs.shared_rates(self._scenario, self._transfers):
                self._correct_shared_rate(knob)
            too_slow = self._correct_own_rates()
            if number:  # Only once the rates have had their turn.
                self._correct_latencies(too_slow)
            best = min(best, (_total_error(self.comparisons), self._values), key=lambda pair: pair[0])
            if number > 1 and best[0] > _LEAST_PROGRESS * before:
                break
        self._adopt(best[1])
        self._undo_needless_changes()
        return _edits(self._values), self._plan

    def _correct_overheads(self) -> None:
        values, are_shards_drawn = {}, self._scenario.partition.has_drawn_sizes
        for target in self._trainings:
            given_s = self._plan.overhead_s(target.group)
            # A client's drawn shard or slowdown need not be the real client's.
            is_drawn = are_shards_drawn or self._scenario.fleet[target.group].slowdown.is_drawn
            found_s = _corrected_overhead_s(self.comparisons[target], given_s, least_clients=5 if is_drawn else 3)
            values[knobs.overhead(self._scenario, target, given_s)] = found_s
        self._adopt(values)

    def _correct_slowdowns(self) -> None:
        def bound(knob: Knob) -> float:
            comparison, fixed_s = self.comparisons[knob.targets[0]], self._plan.overhead_s(knob.targets[0].group)
            factor = max(1e-6, (comparison.measured_s - fixed_s) / (comparison.predicted_s - fixed_s))
            return self._value(knob) * factor * (2 if factor > 1 else 0.5)  # Past it, as `speed` bends the line.

        self._solve([knobs.slowdown(self._scenario, target) for target in self._trainings], bound)

    def _correct_shared_rate(self, knob: Knob) -> None:
        if all(abs(self.comparisons[target].error) <= CLOSE_ENOUGH for target in knob.targets):
            return
        free = self._try({knob: FASTEST_S_PER_BYTE})
        bound = [
            target
            for target in knob.targets
            if free[target].predicted_s < (1 - _LEAST_EFFECT) * self.comparisons[target].predicted_s
            and free[target].error <= WITHIN_REACH  # Otherwise something else is too slow as well.
        ]
        if bound:
            self._solve([replace(knob, targets=bound)], self._rate_bound)
        elif sum(self._scenario.fleet[group].count for group in {group for group, _ in knob.targets}) > 1:
            self._try_as_only_cause(knob)

    def _try_as_only_cause(self, knob: Knob) -> None:
        """A shared rate that seemed ample may be what binds the real fleet. One such cause is likelier than many."""
        values, before = self._values, {target: self.comparisons[target] for target in knob.targets}
        if too_fast := [target for target in knob.targets if before[target].error < -CLOSE_ENOUGH]:
            self._solve([replace(knob, targets=too_fast)], self._rate_bound)
            left = _total_error({target: self.comparisons[target] for target in knob.targets})
            if left > _MOST_LEFT * _total_error(before) or self._value(knob) > _MOST_FALL * knob.given:
                self._adopt(values)

    def _correct_own_rates(self) -> set[Target]:
        """Returns the transfers for which no rate is fast enough."""
        unmet = self._solve(knobs.own_rates(self._scenario, self._transfers), self._rate_bound)
        # Something else is too slow as well, and can be found only once this link is out of the way.
        self._adopt(self._values | {knob: min(self._value(knob), self._s_per_byte(knob) / 2) for knob in unmet})
        return {target for knob in unmet for target in knob.targets}

    def _correct_latencies(self, too_slow: set[Target]) -> None:
        too_long = [
            knob
            for knob in knobs.latencies(self._scenario, self._transfers)
            if self._value(knob) and too_slow.intersection(knob.targets) and _error(knob, self.comparisons) > 0
        ]
        self._solve(too_long, lambda _: 0.0)

    def _undo_needless_changes(self) -> None:
        for knob in [knob for knob in self._values if knob.targets[0].phase != "train"]:
            undone = self._try({knob: knob.given})
            if all(
                abs(undone[target].error) <= max(CLOSE_ENOUGH, abs(comparison.error) + 1e-3)
                for target, comparison in self.comparisons.items()
            ):
                self._adopt(self._values | {knob: knob.given})

    def _rate_bound(self, knob: Knob) -> float:
        if _error(knob, self.comparisons) > 0:
            return FASTEST_S_PER_BYTE
        return 2 * max(self._s_per_byte(knob), self._value(knob))

    def _s_per_byte(self, knob: Knob) -> float:
        """At which the measured time would all go on moving bytes."""
        return max(self.comparisons[target].measured_s / self._plan.size_bytes(target) for target in knob.targets)

    def _solve(self, chosen: Iterable[Knob], bound: Callable[[Knob], float]) -> list[Knob]:
        """Turn these knobs side by side, and return those that cannot make their targets fast enough."""
        errors = {knob: _error(knob, self.comparisons) for knob in chosen}
        searches = {
            knob: search(self._value(knob), error, bound(knob))
            for knob, error in errors.items()
            if abs(error) > CLOSE_ENOUGH
        }
        values, unmet = {knob: next(each) for knob, each in searches.items()}, []
        while searches:
            tried = self._try(values)
            for knob, each in list(searches.items()):
                try:
                    values[knob] = each.send(_error(knob, tried))
                except StopIteration as stop:
                    del searches[knob]
                    if stop.value is not None:
                        values[knob] = stop.value
                    elif errors[knob] > 0 and knob.targets[0].phase != "train":
                        values[knob] = self._value(knob)
                        unmet.append(knob)
        self._adopt(self._values | values)
        return unmet

    def _value(self, knob: Knob) -> float:
        return self._values.get(knob, knob.given)

    def _try(self, changes: Mapping[Knob, float]) -> Comparisons:
        return self._planner.plan(_edits({**self._values, **changes})).comparisons

    def _adopt(self, values: dict[Knob, float]) -> None:
        values = {knob: value for knob, value in values.items() if value != knob.given}
        if values != self._values:
            self._values, self._plan = values, self._planner.plan(_edits(values))
            self.comparisons = self._plan.comparisons


def _edits(values: Mapping[Knob, float]) -> Edits:
    return {knob.key: knob.write(value) for knob, value in values.items() if value != knob.given}


def _error(knob: Knob, comparisons: Comparisons) -> float:
    """Of the target that is predicted longest against its log, since other knobs can still slow the rest."""
    return max(comparisons[target].error for target in knob.targets)


def _total_error(comparisons: Comparisons) -> float:
    return sum(
        abs(each.predicted_s - each.measured_s) / max(each.predicted_s, each.measured_s, SHORTEST_S)
        for each in comparisons.values()
    )


def _corrected_overhead_s(training: Comparison, overhead_s: float, least_clients: int) -> float:
    """Another overhead, if the log speaks against the given one, and not only against the group's speed.

    `least_clients` must lie on a line for that to be more than chance.
    """
    pairs = [pair for client, pair in training.clients.items() if client is not None]
    if len(pairs) >= least_clients and (intercept_s := _intercept_s(pairs, overhead_s)) is not None:
        return intercept_s
    if overhead_s > _MOST_OVERHEAD_SHARE * training.measured_s and training.error > CLOSE_ENOUGH:
        return overhead_s * training.measured_s / training.predicted_s  # Nothing tells them apart, so both shrink.
    return overhead_s


def _intercept_s(pairs: list[tuple[float, float]], overhead_s: float) -> float | None:
    """The time of a job with no steps, if jobs of different sizes show it and the given overhead fits much worse."""
    measured_s, steps_s = (np.array(pairs[:1000]) - [0, overhead_s]).T  # The fit looks at every pair of clients.
    if steps_s.max() < _LEAST_SIZE_RATIO * steps_s.min() or measured_s.max() < _LEAST_TIME_RATIO * measured_s.min():
        return None
    slope, intercept_s, *_ = theilslopes(measured_s, steps_s, method="joint")
    scatter_s = np.abs(intercept_s + slope * steps_s - measured_s).mean()
    given_slope = np.median((measured_s - overhead_s) / steps_s)
    given_scatter_s = np.abs(overhead_s + given_slope * steps_s - measured_s).mean()
    is_better = given_scatter_s > max(2 * scatter_s, 0.005 * np.median(measured_s))
    if slope > 0 and is_better and scatter_s < _MOST_SCATTER * np.ptp(measured_s):
        return max(0.0, round(float(intercept_s), 3))
    return None
