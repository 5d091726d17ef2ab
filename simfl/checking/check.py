"""One scenario against one log, and what a user should know beside the errors."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from simfl.checking.correction import Correction
from simfl.checking.knobs import is_from_file
from simfl.checking.log import Target, read_log
from simfl.checking.planner import Comparison, Comparisons, Edits, Planner, edited
from simfl.errors import InputError
from simfl.runner.expand import Run, runs_on_the_fleet
from simfl.scenario.document import Document
from simfl.scenario.fleet import Group
from simfl.scenario.schema import Scenario
from simfl.training.host import repeatable_torch

_LIKE_MILLISECONDS = 100
_WIDE_TRAINING, _WIDE_TRANSFERS = 1.3, 2.0
_UNMET = 0.03
_USUAL_FACTOR = 1.7
"""About the ends of a shipped profile's 80% interval."""


@dataclass(frozen=True)
class Corrected:
    document: Document
    edits: Edits
    comparisons: Comparisons
    notes: list[str]


class Check:
    """The log is taken to come from the first run: the first algorithm, sweep point and seed."""

    def __init__(self, document: Document, log_path: Path) -> None:
        self._document = document
        with repeatable_torch():
            runs = runs_on_the_fleet(document)
            self._run = run = runs[0]
            log = read_log(log_path, run.scenario)
            self._planner = Planner(run, log)
            self._plan = self._planner.plan({})
        self.group_names = run.scenario.group_names
        self.comparisons = self._plan.comparisons
        self.notes = [*_notes_on_runs(runs), *log.notes, *_notes_on_errors(run.scenario, self.comparisons)]

    def correct(self) -> Corrected:
        scenario = self._run.scenario
        with repeatable_torch():
            edits, plan = Correction(scenario, self._planner, self._plan).settle()
        edits = {self._run.own_server_keys.get(key, key): value for key, value in edits.items()}
        for key, value in edits.items():
            if not self._survive_sweep({key: value}):
                message = f"it would replace the corrected {key}. Choose the point that made the log with --set."
                raise self._document.error(self._run.changes[0].source[:1], message)
        remarks = list(_notes_on_correction(scenario, plan.comparisons))
        for (group, phase), before in self.comparisons.items():
            if phase == "train" and plan.overhead_s(group) == self._plan.overhead_s(group):
                remarks += _notes_on_slowdown(self.group_names[group], before, plan.overhead_s(group))
        if scenario.clock == "uncertain":
            boards = {Target(index, "train") for index, group in enumerate(scenario.fleet) if group.device.name}
            if boards <= self.comparisons.keys() and self._survive_sweep({"clock": "nominal"}):
                edits = {**edits, "clock": "nominal"}
                remarks.append("The log covers every board, so the corrected clock is nominal.")
            else:
                remarks.append("The clock stays uncertain, so the checked groups' speeds are still drawn too.")
        return Corrected(edited(self._document, edits), edits, plan.comparisons, remarks)

    def _survive_sweep(self, edits: Edits) -> bool:
        point = {change.key: change.value for change in self._run.changes}
        try:
            swept = edited(edited(self._document, edits), point)
        except InputError:  # The key exists only in what the sweep sets.
            return False
        return swept.content == edited(edited(self._document, point), edits).content


def _notes_on_runs(runs: Sequence[Run]) -> Iterator[str]:
    """Say which of a study's runs the log is taken to come from."""
    first = runs[0]
    if any(run.label != first.label for run in runs):
        yield f"The log is taken to be of {first.label}, the first algorithm. If another made it, list that one first."
    if first.point:
        point = ", ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in first.point.items())
        yield f"The log is taken to be of the sweep's first point: {point}. If not, list its values first."
    if first.scenario.partition.has_drawn_sizes or any(map(_is_drawn, first.scenario.fleet)):
        yield f"Where a client's shard, slowdown or link is drawn, it is that of seed {first.seed}."
    if first.scenario.clock == "uncertain":
        yield "The predictions are those of the nominal clock, with no draw of the boards' speeds."


def _notes_on_errors(scenario: Scenario, comparisons: Comparisons) -> Iterator[str]:
    names = scenario.group_names
    if unlogged := [name for index, name in enumerate(names) if Target(index, "train") not in comparisons]:
        yield f"The log has no training times of {', '.join(unlogged)}, whose speed stays unchecked."
    for (group, phase), comparison in comparisons.items():
        if phase == "train" and (factor := comparison.measured_s / comparison.predicted_s) > _LIKE_MILLISECONDS:
            yield f"{names[group]} trains {factor:,.0f} times as long as predicted. Is train_s in milliseconds?"
        yield from _notes_on_spread(scenario, Target(group, phase), comparison)


def _notes_on_correction(scenario: Scenario, comparisons: Comparisons) -> Iterator[str]:
    for target, comparison in comparisons.items():
        if abs(comparison.error) > _UNMET:
            if target.phase != "train" and is_from_file(scenario.fleet[target.group], target):
                cause = "Its rate comes from a file, which a correction leaves alone. Give a rate in its place."
            else:
                cause = "No values were found that suit it and the other phases at once."
            yield f"The {target.phase} time of {scenario.group_names[target.group]} is not met. {cause}"


def _notes_on_slowdown(name: str, before: Comparison, overhead_s: float) -> Iterator[str]:
    """For a group whose whole error went into its slowdown."""
    steps_s = before.predicted_s - overhead_s
    factor = (before.measured_s - overhead_s) / steps_s
    if not 1 / _USUAL_FACTOR <= factor <= _USUAL_FACTOR:
        fitting_s = max(0.0, before.measured_s - steps_s)
        yield (
            f"Warning: the steps of {name} now take {factor:.2g} times as long, which is a large change. Jobs of one "
            f"size cannot tell that from a wrong 'overhead': with the steps unchanged, it would be {fitting_s:.3g} s "
            f"and not {overhead_s:g} s. If it is wrong, set it and check again, or jobs of other sizes will be far off."
        )


def _is_drawn(group: Group) -> bool:
    return group.slowdown.is_drawn or any(rate and rate.percentiles for rate in (group.link.up, group.link.down))


def _notes_on_spread(scenario: Scenario, target: Target, comparison: Comparison) -> Iterator[str]:
    is_training = target.phase == "train"
    factors = {
        client: measured_s / predicted_s
        for client, (measured_s, predicted_s) in comparison.clients.items()
        if client is not None and measured_s and predicted_s
    }
    if not factors:
        return
    fastest, slowest = min(factors, key=factors.__getitem__), max(factors, key=factors.__getitem__)
    if factors[slowest] > factors[fastest] * (_WIDE_TRAINING if is_training else _WIDE_TRANSFERS):
        advice = "Give clients that differ groups of their own"
        if is_training and scenario.partition.kind not in ("natural", "file"):
            advice += ", or give their real shards as a partition file"
        yield (
            f"The clients of {scenario.group_names[target.group]} differ: to {target.phase}, client {fastest} takes "
            f"{factors[fastest]:.3g} times its prediction, and client {slowest} takes {factors[slowest]:.3g} times. "
            f"A correction follows the median, but a round waits for the slowest. {advice}."
        )
