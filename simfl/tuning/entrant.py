"""One algorithm's part in the tuning: its keys, where their values go, and its trials."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from simfl.errors import InputError
from simfl.results.settings import cell
from simfl.runner.expand import Expander, Run
from simfl.scenario.document import Document
from simfl.scenario.opening import key_path, override
from simfl.scenario.points import check_can_vary
from simfl.scenario.schema import OWN_CHANGES
from simfl.scenario.settings import find_key
from simfl.scenario.tuning import Tune
from simfl.tuning.judging import Verdict
from simfl.tuning.search import Positions
from simfl.tuning.space import Axis

_SAFE_LR_FACTOR = 2


@dataclass(frozen=True)
class Trial:
    number: int
    positions: Positions
    values: dict[str, Any]
    verdict: Verdict
    is_bound_idle: bool
    """Whether its staleness bound never acted, so that the bound's value says nothing."""


@dataclass
class Entrant:
    label: str
    document: Document
    """The scenario of its trials, with this algorithm alone."""
    axes: list[Axis] = field(default_factory=list)
    places: dict[str, str] = field(default_factory=dict)
    """For each key of the space, the dotted key that sets it for this algorithm alone."""
    trials: list[Trial] = field(default_factory=list)

    @classmethod
    def of(cls, document: Document, position: int, plain: Run, tune: Tune, expander: Expander) -> "Entrant":
        """`plain` is its run with nothing tuned. Each key's extremes are checked, so that a slip costs no trial."""
        entry = document.content["algorithms"][position]
        entrant = cls(
            plain.label, override(document, "algorithms", [entry], document.origin(("algorithms", str(position))))
        )
        keys_by_place: dict[str, str] = {}
        for key in tune.space:
            check_can_vary(document, source := ("tune", "space", key), "tuned")
            path = key_path(document, key, document.origin(source))
            if path[0] != "algorithms":
                keys_by_place.setdefault(_place(path, key, entry, plain), key)
            elif path[2:3] in [(), ("name",), ("label",)]:
                raise document.error(source, "list each algorithm under 'algorithms', so that each gets its trials.")
            elif path[1] == str(position):  # It takes the place of a key that is tuned for all.
                keys_by_place[_place(path[2:], key, entry, plain) if path[2] == "train" else ".".join(path[2:])] = key
        entrant.places = {key: f"algorithms.{plain.label}.{place}" for place, key in keys_by_place.items()}
        entrant.axes = [entrant._checked(Axis(key, tune.space[key]), expander) for key in entrant.places]
        return entrant

    @property
    def best(self) -> Trial:
        return min(self.trials, key=lambda trial: trial.verdict.badness)

    def values_at(self, positions: Positions) -> dict[str, Any]:
        return {axis.key: axis.value_at(positions[axis.key]) for axis in self.axes}

    def sample(self, key: str) -> dict[str, Any]:
        """One value of that key, if it has the key."""
        return {axis.key: axis.extremes[0] for axis in self.axes if axis.key == key}

    def placed(self, values: dict[str, Any], document: Document | None = None) -> Document:
        """A scenario that has this algorithm, by default that of its trials, with these values."""
        document = document or self.document
        for key in sorted(values, key=lambda key: len(self.places[key])):
            origin = f"{self.document.origin(('tune', 'space', key))} (tune)"
            document = override(document, self.places[key], values[key], origin)
        return document

    def doubts(self) -> Iterator[str]:
        best, counts = self.best, f"{len(self.trials)} trials"
        if not self.axes:
            yield f"tune.space has no key for {self.label}, so it is not tuned, and the comparison is not fair to it."
        elif best.verdict.status != "done":
            yield f"None of the {counts} of {self.label} reached the target. The one that came closest is taken."
        elif len(self.trials) > 1 and len({trial.verdict.badness for trial in self.trials}) == 1:
            yield f"All {counts} of {self.label} came out the same, so its tuned keys may have no effect."
            return
        for axis in self.axes:
            edge = axis.edge(best.positions[axis.key], [trial.positions[axis.key] for trial in self.trials])
            if edge and not (best.is_bound_idle and self.places[axis.key].endswith("server.max_staleness")):
                yield (
                    f"The best {axis.key} for {self.label}, {cell(best.values[axis.key])}, is at the {edge} edge of "
                    "its range. A better value may lie beyond: widen the range, and tune again."
                )
            if self.places[axis.key].endswith(".lr"):
                yield from self._doubts_of_stability(axis.key)

    def _doubts_of_stability(self, lr_key: str) -> Iterator[str]:
        """The fastest rate tends to lie just below those that diverge, and trials are few and short."""
        if not all(isinstance(trial.values[lr_key], int | float) for trial in self.trials):  # A schedule has no order.
            return
        best_lr = self.best.values[lr_key]
        diverged = [trial.values[lr_key] for trial in self.trials if trial.verdict.status == "diverged"]
        if near := [lr for lr in diverged if best_lr <= lr < _SAFE_LR_FACTOR * best_lr]:
            yield (
                f"The best {lr_key} for {self.label} is {cell(best_lr)}, but a trial at {cell(min(near))} diverged. "
                "Other seeds and longer runs may diverge too: set train.clip_norm or lower the range, and tune again."
            )

    def _checked(self, axis: Axis, expander: Expander) -> Axis:
        """A range of whole numbers is one whose key refuses a fraction."""
        if not axis.choices and type(low := axis.values.span.low) is int:
            axis = replace(axis, is_whole=True)
            with suppress(InputError):
                expander.runs(self.placed({axis.key: low + 0.5}))
                axis = replace(axis, is_whole=False)
        for value in axis.extremes:
            expander.runs(self.placed({axis.key: value}))
        return axis


def _place(path: tuple[str, ...], key: str, entry: Any, plain: Run) -> str:
    """Where a key of the scenario goes in an algorithm's entry. A value that the entry has there gives way."""
    entry, (section, setting) = entry if isinstance(entry, dict) else {}, (*path, "")[:2]
    if section not in ("train", "server") or not setting or (section == "server" and plain.has_own_fleet):
        return f"{OWN_CHANGES}.{key}"
    own = entry.get(find_key(section, entry)) or {}
    is_a_parts = any(setting in part.valid_keys() for part in plain.algorithm.parts)
    is_beside = section == "train" and not is_a_parts and find_key(setting, entry) in entry
    is_nested = not is_beside and find_key(setting, own) in own
    if len(path) > 2 and not (is_beside or is_nested):  # The rest of that setting is the scenario's.
        return f"{OWN_CHANGES}.{'.'.join(path)}"
    return ".".join(path if section == "server" or is_a_parts or is_nested else path[1:])
