"""From a scenario to its runs: every algorithm, sweep point and seed, checked before any work."""

import itertools
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from simfl.algorithms.registry import resolve
from simfl.devices.links import LinkPreset, load_link
from simfl.devices.profiles import Profile, load_profile
from simfl.devices.traces.library import TraceLibrary
from simfl.engine.parts import Algorithm, Freezer
from simfl.errors import InputError
from simfl.files import Inputs
from simfl.kernels import why_unavailable
from simfl.models.hub.finding import checksum, locate
from simfl.models.pretrained import download
from simfl.results.folder import RunEntry
from simfl.runner.identity import Identity
from simfl.scenario.document import Document
from simfl.scenario.overrides import override
from simfl.scenario.schema import Scenario
from simfl.scenario.settings import HUB_PREFIX
from simfl.training.workload import Workload
from simfl.training.workspace import Workspace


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

    def workload(self, workspace: Workspace) -> Workload:
        return Workload(self.scenario, self.seed, self.inputs, workspace, self.algorithm.adaptations)

    def entry(self, kind: str) -> RunEntry:
        # The algorithm's name, never its label: a label is free text, and must not become a path.
        name = re.sub(r"[^a-z0-9]+", "-", self.scenario.algorithms[0].name.rpartition(":")[2].lower())
        path = f"{kind}s/{name[:40]}-seed{self.seed}-{self.identity.folder}"
        evidence: dict[str, str] = {profile.name: profile.evidence for profile in self.profiles.values()}
        return RunEntry(self.label, self.point, self.seed, self.scenario.target, path, evidence)


def expand(document: Document) -> list[Run]:
    """The runs, ordered by algorithm, then sweep point, then seed."""
    inputs, traces, load, load_preset = Inputs(), TraceLibrary(), cache(load_profile), cache(load_link)
    fetch, sum_up = cache(download), cache(lambda name: checksum(locate(name)))
    runs = []
    for point, variant in _points(document):
        scenario = _with_link_presets(variant.validate(Scenario).with_defaults(), variant, load_preset)
        scenario = _with_pretrained(_with_kernels(scenario, variant), variant, inputs, fetch)
        scenario = _with_checksum(scenario, variant, sum_up)
        profiles = {}
        for index, group in enumerate(scenario.fleet):
            traces.load(group, variant, "fleet", str(index))
            if name := group.device.name:
                with variant.blame("fleet", str(index), "device"):
                    profiles[name] = profile = load(name)
                    if any(other.name == profile.name and other != profile for other in profiles.values()):
                        raise InputError(f"two profiles are named {profile.name!r}. Change 'name' in your file.")
        algorithms = [
            resolve(entry, scenario.train, variant, ("algorithms", str(index)))
            for index, entry in enumerate(scenario.algorithms)
        ]
        for swept in point:
            section, _, setting = swept.partition(".")
            if section == "train" and all(setting in resolved.own_train_keys for resolved in algorithms):
                message = f"every algorithm sets its own {setting}. Sweep algorithms.LABEL.{setting} instead."
                raise document.error(("sweep", swept), message)
        for index, resolved in enumerate(algorithms):
            with variant.blame("algorithms", str(index)):
                _check_parts_fit(scenario, resolved.algorithm)
            for seed in scenario.seeds:
                changes = {
                    "algorithms": [resolved.entry],
                    "train": resolved.train,
                    "seeds": [seed],
                    "sweep": {},
                    "baseline": None,
                }
                single = scenario.model_copy(update=changes)
                identity = Identity.of(single, point, profiles, inputs)
                run = Run(
                    single, resolved.algorithm, profiles, traces, point, identity, scenario.baseline, inputs, variant
                )
                runs.append((index, run))
    return [run for _, run in sorted(runs, key=lambda pair: pair[0])]


def _check_parts_fit(scenario: Scenario, algorithm: Algorithm) -> None:
    if sum(bool(part.adaptations()) for part in algorithm.parts) > 1:
        raise InputError("two parts of this algorithm would each rebuild the model. Leave one of them out.")
    rule, is_injected = algorithm.rule, scenario.server.injected_staleness is not None
    freezes = type(algorithm.freezer) is not Freezer and algorithm.freezer.needs_current_model
    if freezes and (is_injected or rule.personal):
        raise InputError("freezing needs one current global model, so neither injected staleness nor personal models.")
    if is_injected and rule.personal:
        raise InputError("this rule has no global model whose old versions injected_staleness could hand out.")
    if is_injected and rule.holds_arrivals:
        raise InputError("this rule bounds staleness itself, which injected_staleness would break.")


def _with_link_presets(scenario: Scenario, document: Document, load: Callable[[str], LinkPreset]) -> Scenario:
    """Presets' numbers are written into the scenario, and so into its key and its scenario.yaml."""
    fleet = list(scenario.fleet)
    for index, group in enumerate(fleet):
        if group.link.preset is not None:
            with document.blame("fleet", str(index), "link"):
                fleet[index] = group.model_copy(update={"link": load(group.link.preset).fill(group.link)})
    return scenario.model_copy(update={"fleet": fleet})


def _with_pretrained(scenario: Scenario, document: Document, inputs: Inputs, fetch: Callable[[str], Path]) -> Scenario:
    """A hub name becomes its file, so that the run is keyed by the weights themselves."""
    if not (name := scenario.model.pretrained):
        return scenario
    with document.blame("model", "pretrained"):
        path = Path(name) if Path(name).is_absolute() else fetch(name).resolve()
    inputs.source(path)  # Read now, to go wherever the run goes.
    return scenario.model_copy(update={"model": scenario.model.model_copy(update={"pretrained": str(path)})})


def _with_checksum(scenario: Scenario, document: Document, sum_up: Callable[[str], str]) -> Scenario:
    """An hf: model is keyed by its files, which every worker then checks."""
    model = scenario.model
    if not model.name.startswith(HUB_PREFIX):
        return scenario
    with document.blame("model"):
        found = sum_up(model.name.removeprefix(HUB_PREFIX))
    if model.checksum not in (None, found):
        raise document.error(("model", "checksum"), f"the model's files have changed: theirs is {found}.")
    return scenario.model_copy(update={"model": model.model_copy(update={"checksum": found})})


def _with_kernels(scenario: Scenario, document: Document) -> Scenario:
    """The two kinds round differently, so the one that will run is written into the scenario and its key."""
    reason = "they are for the CPU" if scenario.accelerator != "cpu" else why_unavailable()
    if reason and scenario.kernels == "tuned":
        raise document.error(("kernels",), f"the tuned kernels cannot run: {reason}. Write 'kernels: pytorch'.")
    return scenario.model_copy(update={"kernels": scenario.kernels or ("pytorch" if reason else "tuned")})


def _points(document: Document) -> Iterator[tuple[dict[str, Any], Document]]:
    sweep = document.content.get("sweep")
    if not isinstance(sweep, dict):
        yield {}, document
        return
    for key, values in sweep.items():
        if key.partition(".")[0] in ("sweep", "seeds", "baseline") or key == "algorithms":
            raise document.error(("sweep", key), f"{key} cannot be swept. List the values under that key itself.")
        if key == "target":
            raise document.error(("sweep", key), "a target needs no sweep: use `simfl report --target` afterwards.")
        if not isinstance(values, list) or not values:
            raise document.error(("sweep", key), "give a list of values, like [2, 4, 8].")
        if any(value in values[:index] for index, value in enumerate(values)):
            raise document.error(("sweep", key), "a value is listed twice.")
    for values in itertools.product(*sweep.values()):
        point, variant = dict(zip(sweep, values, strict=True)), document
        for key in sorted(point, key=len):  # A whole section first, and then the keys inside it.
            variant = override(variant, key, point[key], f"{document.origin(('sweep', key))} (sweep)")
        yield point, variant
