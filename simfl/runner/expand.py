"""From a scenario to its runs: every algorithm, sweep point and seed, checked before any work."""

import itertools
import json
import math
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from simfl import limits
from simfl.algorithms import Quorum
from simfl.data.client_data import divide
from simfl.devices.profiles import Profile, load_profile
from simfl.devices.traces.formats import TraceLibrary
from simfl.engine.fleet import Experiment
from simfl.errors import InputError
from simfl.files import Inputs
from simfl.parts.base import Algorithm, Freezer, ServerRule
from simfl.registry.resolving import resolve
from simfl.registry.tailoring import Tailored, tailor
from simfl.results.folder import RunEntry
from simfl.runner.identity import Identity, Lookups
from simfl.scenario.document import Document
from simfl.scenario.fleet import Group
from simfl.scenario.opening import override
from simfl.scenario.schema import Scenario
from simfl.scenario.settings import plain_key, respelt, with_keys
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
    identity: Identity
    baseline: str | None
    inputs: Inputs
    document: Document
    """Where the settings came from, for error messages."""
    own_server_keys: dict[str, str]
    """For each dotted key of `server` that the algorithm's entry sets, the dotted key under which it does so."""
    has_own_fleet: bool
    """Whether its preset has changed the fleet, or the split."""
    warnings: list[str]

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
            largest_shard = max(map(len, experiment.data.shards[end - group.count : end]))
            yield group, range(end - group.count, end), min(self.scenario.train.batch_size, largest_shard)

    def entry(self, kind: str) -> RunEntry:
        # The algorithm's name, never its label: a label is free text, and must not become a path.
        name = re.sub(r"[^a-z0-9]+", "-", short_name(self.scenario.algorithms[0].name).lower())
        path = f"{kind}s/{name[:40]}-seed{self.seed}-{self.identity.folder}"
        evidence: dict[str, str] = {profile.name: profile.evidence for profile in self.profiles.values()}
        overridden = [key for key in self.point if _is_among(key, self.own_server_keys)]
        target = self.scenario.target
        return RunEntry(
            algorithm=self.label,
            point=self.point,
            seed=self.seed,
            target=target.value if target else None,
            path=path,
            evidence=evidence,
            overridden=overridden,
            metric=target.metric if target else None,
            own_metrics=self.scenario.own_metrics,
        )


def expand(document: Document) -> list[Run]:
    """The runs, ordered by algorithm, then sweep point, then seed."""
    inputs, traces, load = Inputs(), TraceLibrary(), cache(load_profile)
    close_sources()
    lookups, runs = Lookups(inputs), []
    for point, variant in _points(document):
        shared = lookups.write_out(variant.validate(Scenario).with_defaults(), variant)
        shared_profiles = _load_fleet(shared, variant, traces, load)
        algorithms = []
        for index, entry in enumerate(shared.algorithms):
            keys = ("algorithms", str(index))
            resolved = resolve(entry, shared.train, variant, keys)
            algorithms.append(tailor(shared, variant, keys, resolved, lookups.write_out))
        _check_sweep_matters(point, algorithms, document)
        for index, own in enumerate(algorithms):
            with variant.blame("algorithms", str(index)):
                _check_parts_fit(own.scenario, own.resolved.algorithm)
            profiles = _load_fleet(own.scenario, own.document, traces, load) if own.has_own_fleet else shared_profiles
            code = lookups.code_key(own.scenario, own.resolved)
            for seed in shared.seeds:
                single = own.scenario.model_copy(update={"seeds": [seed]})
                run = Run(
                    scenario=single,
                    algorithm=own.resolved.algorithm,
                    profiles=profiles,
                    traces=traces,
                    point=point,
                    identity=Identity.of(single, point, profiles, inputs, code),
                    baseline=shared.baseline,
                    inputs=inputs,
                    document=replace(own.document, objects={}),
                    own_server_keys=own.own_server_keys,
                    has_own_fleet=own.has_own_fleet,
                    warnings=[*own.resolved.warnings, *_clock_warnings(single)],
                )
                runs.append((index, run))
    return [run for _, run in sorted(runs, key=lambda pair: pair[0])]


def runs_on_the_fleet(document: Document) -> list[Run]:
    """Those of the algorithms that leave the scenario's fleet and its split as they are."""
    if runs := [run for run in expand(document) if not run.has_own_fleet]:
        return runs
    raise document.error(("algorithms",), "none of these runs on the scenario's own fleet. Add one, such as fedavg.")


def _load_fleet(
    scenario: Scenario, document: Document, traces: TraceLibrary, load: Callable[[str], Profile]
) -> dict[str, Profile]:
    """Read the fleet's traces into the library, and return its profiles."""
    profiles = {}
    for index, group in enumerate(scenario.fleet):
        traces.load(group, document, "fleet", str(index))
        if name := group.device.name:
            with document.blame("fleet", str(index), "device"):
                profiles[name] = profile = load(name)
                profile.prices(group.device.software)  # Now, so that a software that it lacks is blamed here.
                if any(other.name == profile.name and other != profile for other in profiles.values()):
                    raise InputError(f"two profiles are named {profile.name!r}. Change 'name' in your file.")
    return profiles


def _check_sweep_matters(point: dict[str, Any], algorithms: list[Tailored], document: Document) -> None:
    for swept in point:
        section, _, setting = plain_key(swept).partition(".")
        if section == "train" and all(setting in own.resolved.own_train_keys for own in algorithms):
            key = setting
        elif all(_is_among(swept, own.own_server_keys) for own in algorithms):
            key = f"server.{setting}"
        else:
            continue
        message = f"every algorithm sets its own {key}. Sweep algorithms.LABEL.{key} instead."
        raise document.error(("sweep", swept), message)


def _is_among(swept: str, server_keys: Collection[str]) -> bool:
    """Whether it is one of these dotted keys, or lies inside one."""
    return ".".join(plain_key(swept).split(".")[:2]) in server_keys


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


def _points(document: Document) -> Iterator[tuple[dict[str, Any], Document]]:
    sweep = document.content.get("sweep")
    sweep = sweep if isinstance(sweep, dict) else {}
    lists = [*sweep.values(), document.content.get("algorithms"), document.content.get("seeds")]
    with document.blame("sweep" if sweep else "seeds"):
        limits.check("too many runs", math.prod(len(each) for each in lists if isinstance(each, list)), limits.RUNS)
    with document.blame("sweep"):
        with_keys(sweep, map(plain_key, sweep))
    plain_keys = set(map(plain_key, sweep))
    for key, values in sweep.items():
        section, _, setting = plain_key(key).rpartition(".")
        if section.rpartition(".")[2] == "train" and setting == "steps" and f"{section}.epochs" in plain_keys:
            raise document.error(("sweep", key), "a job's length is in epochs or in steps. Sweep only one of them.")
        if plain_key(key).partition(".")[0] in ("sweep", "seeds", "baseline") or plain_key(key) == "algorithms":
            raise document.error(("sweep", key), f"{key} cannot be swept. List the values under that key itself.")
        if plain_key(key).partition(".")[0] == "target":
            raise document.error(("sweep", key), "a target needs no sweep: use `simfl report --target` afterwards.")
        if not isinstance(values, list) or not values:
            raise document.error(("sweep", key), "give a list of values, like [2, 4, 8].")
        if len({json.dumps(respelt(value), sort_keys=True, default=str) for value in values}) < len(values):
            raise document.error(("sweep", key), "a value is listed twice.")
    for values in itertools.product(*sweep.values()):
        point, variant = dict(zip(sweep, values, strict=True)), document
        for key in sorted(point, key=len):  # A whole section first, and then the keys inside it.
            variant = override(variant, key, point[key], f"{document.origin(('sweep', key))} (sweep)")
        yield point, variant
