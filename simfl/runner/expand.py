"""From a scenario to its runs: every algorithm, variant, sweep point and seed, checked before any work."""

import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from simfl.algorithms import Quorum
from simfl.data.client_data import divide
from simfl.devices.profiles import Profile, load_profile
from simfl.devices.traces.formats import TraceLibrary
from simfl.engine.fleet import Experiment
from simfl.errors import InputError
from simfl.files import Inputs
from simfl.parts.base import Algorithm, Freezer, ServerRule
from simfl.reading.yaml import KeyPath
from simfl.registry.resolving import resolve
from simfl.registry.tailoring import Tailored, tailor
from simfl.results.folder import RunEntry
from simfl.results.settings import Choice, choose, setting_row
from simfl.runner.identity import Identity, Lookups
from simfl.scenario.document import Document
from simfl.scenario.fleet import Group
from simfl.scenario.points import Change, Point, points
from simfl.scenario.schema import Scenario
from simfl.scenario.settings import find_key, plain_key
from simfl.training.cache import ProcessCache
from simfl.training.models import ClientModels
from simfl.training.own_metrics import MetricFunction
from simfl.training.scoring import Scorer
from simfl.usercode import short_name
from simfl.usercode.source import close_sources


@dataclass(frozen=True)
class Run:
    scenario: Scenario
    """With one algorithm, one seed, no sweep, and every default written out."""
    algorithm: Algorithm
    profiles: dict[str, Profile]
    traces: TraceLibrary
    point: dict[str, Any]
    """Its variant, and the value of each swept key that reaches its algorithm."""
    changes: list[Change]
    """All that sets it apart from the scenario as it is written."""
    identity: Identity
    inputs: Inputs
    document: Document
    """Where the settings came from, for error messages."""
    own_server_keys: dict[str, str]
    """For each dotted key of `server` that the algorithm's entry sets, the dotted key under which it does so."""
    has_own_fleet: bool
    """Whether its preset has changed the fleet, or the split."""
    warnings: list[str]
    point_warnings: list[str]
    """On the keys of its variant."""

    @property
    def seed(self) -> int:
        return self.scenario.seeds[0]

    @property
    def label(self) -> str:
        return self.scenario.algorithms[0].label

    @property
    def title(self) -> str:
        point = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in self.point.items())
        return " ".join([self.label, *point, f"seed={self.seed}"])

    def experiment(self, cache: ProcessCache) -> Experiment:
        models = ClientModels(self.scenario, self.inputs, cache, self.algorithm.adaptations)
        dataset = cache.dataset(models.setup.data)
        data = divide(dataset, self.scenario, self.inputs, self.seed)
        own_metrics = [MetricFunction.of(metric, self.inputs) for metric in self.scenario.metrics or ()]
        scorer = Scorer(dataset, data, models, own_metrics)
        return Experiment(
            dataset=dataset, data=data, models=models, profiles=self.profiles, traces=self.traces, scorer=scorer
        )

    def groups_at_work(self, experiment: Experiment) -> Iterator[tuple[Group, range, int]]:
        """Each group with its clients, and the largest batch that their shards allow."""
        fleet = self.scenario.fleet
        for group, end in zip(fleet, itertools.accumulate(group.count for group in fleet), strict=True):
            largest_shard = int(experiment.data.shards.sizes[end - group.count : end].max())
            yield group, range(end - group.count, end), min(self.scenario.train.batch_size, largest_shard)

    def entry(self, kind: str) -> RunEntry:
        # The algorithm's name, never its label: a label is free text, and must not become a path.
        name = re.sub(r"[^a-z0-9]+", "-", short_name(self.scenario.algorithms[0].name).lower())
        path = f"{kind}s/{name[:40]}-seed{self.seed}-{self.identity.folder}"
        evidence: dict[str, str] = {profile.name: profile.evidence for profile in self.profiles.values()}
        target = self.scenario.target
        return RunEntry(
            algorithm=self.label,
            point=self.point,
            seed=self.seed,
            target=target.value if target else None,
            path=path,
            evidence=evidence,
            metric=target.metric if target else None,
            own_metrics=self.scenario.own_metrics,
            has_own_fleet=self.has_own_fleet,
            warnings=self.point_warnings,
        )


def expand(document: Document) -> list[Run]:
    """The runs, ordered by algorithm, then variant, then sweep point, then seed."""
    return Expander().runs(document)


class Expander:
    """Reads each file once, however many scenarios it expands."""

    def __init__(self) -> None:
        close_sources()
        self._inputs, self._traces, self._load = Inputs(), TraceLibrary(), cache(load_profile)
        self._lookups = Lookups(self._inputs)

    def runs(self, document: Document) -> list[Run]:
        settings: dict[tuple[int, str], list[Run]] = {}
        reaches: defaultdict[KeyPath, bool] = defaultdict(bool)
        for point in points(document):
            shared = self._lookups.write_out(point.document.validate(Scenario).with_defaults(), point.document)
            profiles = self._load_fleet(shared, point.document)
            for index in point.algorithms:
                keys = ("algorithms", str(index))
                resolved = resolve(shared.algorithms[index], shared.train, point.document, keys)
                own = tailor(shared, point.document, keys, resolved, self._lookups.write_out)
                with point.document.blame(*keys):
                    _check_parts_fit(own.scenario, own.resolved.algorithm)
                idle = [each for each in point.changes if _is_overruled(each, point.changes, own)]
                for change in point.changes:
                    reaches[change.source] |= change not in idle or change.source[0] == "algorithms"
                not_swept = {change.key for change in idle if change.source[0] == "sweep"}
                values = {key: value for key, value in point.values.items() if key not in not_swept}
                if (setting := (index, json.dumps(values))) not in settings:
                    own_profiles = self._load_fleet(own.scenario, own.document) if own.has_own_fleet else profiles
                    warnings = [*_section_warnings(point, document), *_idle_warnings(idle, resolved.entry.label)]
                    settings[setting] = self._seeds(own, replace(point, values=values), own_profiles, warnings)
        for source in (source for source, has_reached in reaches.items() if not has_reached):
            key = plain_key(source[-1]).removeprefix("train.")
            verb = "Sweep" if source[0] == "sweep" else "Set"
            raise document.error(source, f"every algorithm sets its own {key}. {verb} algorithms.LABEL.{key} instead.")
        runs = [run for setting in sorted(settings, key=lambda setting: setting[0]) for run in settings[setting]]
        baseline_of(document, runs)
        return runs

    def _seeds(self, own: Tailored, point: Point, profiles: dict[str, Profile], warnings: list[str]) -> list[Run]:
        code = self._lookups.code_key(own.scenario, own.resolved)
        singles = (own.scenario.model_copy(update={"seeds": [seed]}) for seed in own.scenario.seeds)
        return [
            Run(
                scenario=single,
                algorithm=own.resolved.algorithm,
                profiles=profiles,
                traces=self._traces,
                point=point.values,
                changes=point.changes,
                identity=Identity.of(single, point.values, profiles, self._inputs, code),
                inputs=self._inputs,
                document=replace(own.document, objects={}),
                own_server_keys=own.own_server_keys,
                has_own_fleet=own.has_own_fleet,
                warnings=[*own.resolved.warnings, *_clock_warnings(single)],
                point_warnings=warnings,
            )
            for single in singles
        ]

    def _load_fleet(self, scenario: Scenario, document: Document) -> dict[str, Profile]:
        """Read the fleet's traces into the library, and return its profiles."""
        profiles = {}
        for index, group in enumerate(scenario.fleet):
            self._traces.load(group, document, "fleet", str(index))
            if name := group.device.name:
                with document.blame("fleet", str(index), "device"):
                    profiles[name] = profile = self._load(name)
                    profile.prices(group.device.software)  # Now, so that a software that it lacks is blamed here.
                    if any(other.name == profile.name and other != profile for other in profiles.values()):
                        raise InputError(f"two profiles are named {profile.name!r}. Change 'name' in your file.")
        return profiles


def baseline_of(document: Document, runs: Sequence[Run]) -> Choice | None:
    """The settings that the scenario measures speed-ups against, if it names any."""
    if (written := document.content.get("baseline")) in (None, {}):
        return None
    with document.blame("baseline"):
        return choose(written, [setting_row(run.label, run.point) for run in runs], "algorithm label")


def runs_on_the_fleet(document: Document) -> list[Run]:
    """Those of the algorithms that leave the scenario's fleet and its split as they are."""
    if runs := [run for run in expand(document) if not run.has_own_fleet]:
        return runs
    raise document.error(("algorithms",), "none of these runs on the scenario's own fleet. Add one, such as fedavg.")


def _is_overruled(change: Change, changes: list[Change], own: Tailored) -> bool:
    """Whether the algorithm has a value of its own in the place that the change would reach."""
    section, setting = (*change.path, "")[:2]
    is_own = (
        setting in own.resolved.own_train_keys if section == "train" else f"{section}.{setting}" in own.own_server_keys
    )
    return is_own or any(later.replaces(change) for later in changes[changes.index(change) + 1 :])


def _idle_warnings(idle: list[Change], label: str) -> Iterator[str]:
    for change in (change for change in idle if change.source[0] == "variants"):
        yield f"The variant {change.source[1]} does not change the {change.key} of {label}, which has its own."


def _section_warnings(point: Point, document: Document) -> Iterator[str]:
    """Whoever nests a variant's keys may expect them to be merged."""
    for change in point.changes:
        written: Any = document.content.get(change.path[0])
        if change.source[0] == "sweep" or change.path not in [("train",), ("server",), ("stop",)]:
            continue
        are_mappings = isinstance(written, dict) and isinstance(change.value, dict) and change.value
        if are_mappings and (lost := [key for key in written if find_key(key, change.value) not in change.value]):
            yield (
                f"{'.'.join(change.source)} replaces the whole section, and so drops its {', '.join(lost)}. "
                f"To keep the rest, write dotted keys, like {change.key}.{next(iter(change.value))}."
            )


def _clock_warnings(scenario: Scenario) -> Iterator[str]:
    if scenario.clock == "uncertain" and not any(group.device.name for group in scenario.fleet):
        yield "'clock: uncertain' has no effect, since no group names a board."


def _check_parts_fit(scenario: Scenario, algorithm: Algorithm) -> None:
    if scenario.data.is_regression and any(part.needs_classes for part in algorithm.parts):
        part = next(type(part).__name__ for part in algorithm.parts if part.needs_classes)
        name = short_name(scenario.algorithms[0].name)
        raise InputError(f"{name} needs classes for its part {part}, and this is a regression.")
    if sum(bool(part.adaptations()) for part in algorithm.parts) > 1:
        raise InputError("two parts of this algorithm would each rebuild the model. Leave one of them out.")
    rule, is_injected = algorithm.rule, scenario.server.injected_staleness is not None
    freezes = type(algorithm.freezer) is not Freezer and algorithm.freezer.needs_current_model
    if freezes and (is_injected or rule.personal):
        raise InputError("freezing needs one current global model, so neither injected staleness nor personal models.")
    if is_injected and (rule.personal or type(rule).model_for is not ServerRule.model_for):
        raise InputError("this rule has no global model whose old versions injected_staleness could hand out.")
    if is_injected and isinstance(rule, Quorum):
        raise InputError("this rule bounds staleness itself, which injected_staleness would break.")
