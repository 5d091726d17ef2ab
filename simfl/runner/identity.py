"""Which runs are the same: all that a scenario's names stand for today, and the hashes of that."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from os.path import isfile
from pathlib import Path
from typing import Any, Self

import cloudpickle
from torch import nn

from simfl import limits
from simfl.data.sources import DataSpec, load_untokenised
from simfl.devices.links import check_radio, load_link, load_network, load_radio
from simfl.devices.profiles import Profile, load_profile
from simfl.errors import InputError, describe
from simfl.files import Inputs
from simfl.kernels import why_unavailable
from simfl.models.hub.finding import checksum, download, locate, matches
from simfl.models.seeding import seeded_globals
from simfl.registry.resolving import Resolved
from simfl.scenario.document import Document
from simfl.scenario.fleet import Group, Link
from simfl.scenario.schema import Scenario
from simfl.scenario.settings import HUB_PREFIX
from simfl.training.lazy import leaves, map_leaves
from simfl.usercode import OBJECT_PREFIX, split_reference
from simfl.usercode.fingerprint import fingerprint

NUMERICS_REVISION = 7
"""Raise this when the same settings come to give other results, so that old runs are not reused."""


@dataclass(frozen=True)
class Identity:
    folder: str
    """Of everything, so that no two rows of a table share a folder."""
    work: str
    """Of what decides the results: not the label, the sweep, or a target that is only reported."""
    family: str
    """The same, less the staleness bound."""

    @classmethod
    def of(
        cls, scenario: Scenario, point: dict[str, Any], profiles: dict[str, Profile], inputs: Inputs, code: str
    ) -> Self:
        def by_content(value: Any) -> Any:
            """A file counts by its content, not by where it lies."""
            if not isinstance(value, str):
                return value
            file, name = split_reference(value) or (Path(value), "")
            return f"{_content_key(file, inputs)}:{name}" if file.is_absolute() and file.is_file() else value

        # Unset keys are left out, so that a release that adds a key still finds the runs of earlier ones.
        settings = scenario.model_dump(mode="json", exclude_none=True, exclude={"data": {"cache"}, "baseline": True})
        if scenario.model.checksum:
            del settings["model"]["name"]
        folders = {key: Path(path) for key in ("path", "test_path") if (path := settings["data"].get(key))}
        settings["data"] |= {key: inputs.digest(path) for key, path in folders.items() if path.is_dir()}
        naming = [point, settings["algorithms"][0].pop("label"), settings.get("target")]
        # A part may read a file that one of its settings names from the working folder.
        own_settings = {key: value for key, value in settings["algorithms"][0].items() if key != "name"}
        named = [Path(each) for each in leaves(own_settings) if isinstance(each, str)]
        read = [_content_key(path, inputs) for path in named if not path.is_absolute() and isfile(path)]  # noqa: PTH113
        bound = [settings["server"].pop(key, None) for key in ("max_staleness", "on_stale")]
        if not scenario.stop.at_target:
            settings.pop("target", None)
        boards = [profile.model_dump(mode="json", exclude_none=True) for profile in profiles.values()]
        family = _hash([NUMERICS_REVISION, map_leaves(settings, by_content), boards, code, read])
        work = family if scenario.server.max_staleness is None else _hash([family, bound])
        return cls(folder=_hash([work, bound, naming]), work=work, family=family)


def _content_key(file: Path, inputs: Inputs) -> str:
    """A Python file counts with the modules beside it that it imports."""
    return fingerprint(inputs.code(file)) if file.suffix == ".py" else inputs.digest(file)


def _hash(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]


class Lookups:
    """Looks each name up once for a whole study."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._link, self._network, self._radio = cache(load_link), cache(load_network), cache(load_radio)
        self._profile = cache(load_profile)
        self._download = cache(download)
        self._model_checksum = cache(lambda name: checksum(locate(name)))
        self._data_checksum = cache(lambda data: load_untokenised(data).checksum)
        self._loaded_fingerprint = cache(self._fingerprint_as_loaded)
        self._held: set[str] = set()

    def write_out(self, scenario: Scenario, document: Document) -> Scenario:
        """The scenario with what its names stand for, such as a preset's values, so that its key covers that too."""
        for step in (self._with_links, _with_kernels, self._with_pretrained, self._with_model, self._with_data):
            scenario = step(scenario, document)
        self._hold(scenario.model.name, document, "model")
        for index, metric in enumerate(scenario.metrics or ()):
            self._hold(metric.name, document, "metrics", str(index))
        return scenario

    def code_key(self, scenario: Scenario, algorithm: Resolved) -> str:
        """Of a run's code that is not shipped: its parts, and whatever else it names as file.py:name."""
        settings = leaves(algorithm.entry.model_dump(mode="json", exclude={"label"}))
        names = [scenario.model.name, *(each for each in settings if isinstance(each, str))]
        names += [metric.name for metric in scenario.metrics or ()]
        references = [each for each in map(split_reference, names) if each and each[0].is_absolute()]
        loaded = [self._loaded_fingerprint(file, name) for file, name in references]
        return fingerprint([algorithm.code, loaded or None])  # None, as in the keys that result folders already hold.

    def _fingerprint_as_loaded(self, file: Path, name: str) -> str | None:
        """It covers the values that the file has read or imported."""
        with seeded_globals(0), suppress(InputError):  # Whatever uses the name will report that.
            return fingerprint(self._inputs.code(file).get(name))
        return None

    def _hold(self, name: str, document: Document, *keys: str) -> None:
        """An object that a program gave goes with the runs as a pickle."""
        if name.startswith(OBJECT_PREFIX) and name not in self._held:
            self._held.add(name)
            with document.blame(*keys):
                self._inputs.hold(name, _pickled(name, document))

    def _with_links(self, scenario: Scenario, document: Document) -> Scenario:
        fleet = [
            group.model_copy(update={"link": self._link_of(group, document, "fleet", str(index))})
            for index, group in enumerate(scenario.fleet)
        ]
        networks = dict(scenario.networks or {})
        for name, network in networks.items():
            if network.preset is not None:
                with document.blame("networks", name):
                    networks[name] = self._network(network.preset).fill(network)
        return scenario.model_copy(update={"fleet": fleet, "networks": networks or None})

    def _link_of(self, group: Group, document: Document, *keys: str) -> Link:
        link = group.link
        if link.preset is not None:
            with document.blame(*keys, "device"):
                wifi_bytes_per_s = self._profile(group.device.name).wifi_bytes_per_s if group.device.name else None
            with document.blame(*keys, "link"):
                link = self._link(link.preset).fill(link, wifi_bytes_per_s)
        if not (radio := link.radio):
            return link
        with document.blame(*keys, "link", "radio"):
            radio = radio if radio.preset is None else self._radio(radio.preset).fill(radio)
            check_radio(radio)
        return link.model_copy(update={"radio": radio})

    def _with_pretrained(self, scenario: Scenario, document: Document) -> Scenario:
        """A hub name becomes its file, so that the run is keyed by the weights themselves."""
        if not (name := scenario.model.pretrained):
            return scenario
        with document.blame("model", "pretrained"):
            path = Path(name) if Path(name).is_absolute() else self._download(name).resolve()
            limits.check_file(path, limits.DATA_BYTES)
        self._inputs.source(path)  # Read now, to go wherever the run goes.
        return scenario.model_copy(update={"model": scenario.model.model_copy(update={"pretrained": str(path)})})

    def _with_model(self, scenario: Scenario, document: Document) -> Scenario:
        """An hf: model is keyed by its files, which every worker then checks."""
        model = scenario.model
        if not model.name.startswith(HUB_PREFIX):
            return scenario
        with document.blame("model"):
            found = self._model_checksum(name := model.name.removeprefix(HUB_PREFIX))
        if model.checksum and model.checksum != found and not matches(locate(name), model.checksum):
            raise document.error(("model", "checksum"), f"the model's files have changed: theirs is {found}.")
        return scenario.model_copy(update={"model": model.model_copy(update={"checksum": found})})

    def _with_data(self, scenario: Scenario, document: Document) -> Scenario:
        """A function may read any file, so its data is keyed by what it returns."""
        data = scenario.data
        if path := scenario.partition.path:
            with document.blame("partition"):
                limits.check_file(path, limits.TRACE_BYTES)
            self._inputs.source(path)
        with document.blame("data"):
            DataSpec.of(scenario, self._inputs)
            if data.checksum or not split_reference(data.name or ""):
                return scenario
            return scenario.model_copy(update={"data": data.model_copy(update={"checksum": self._data_checksum(data)})})


def _pickled(name: str, document: Document) -> bytes:
    if name not in document.objects:
        raise InputError("a program gave this as an object. Run that program again.")
    given = document.objects[name]
    for key, parameter in given.named_parameters() if isinstance(given, nn.Module) else ():
        if parameter._backward_hooks or parameter._post_accumulate_grad_hooks:
            raise InputError(f"{key} has a gradient hook, which no copy keeps. Give a function that makes the model.")
    try:
        return bytes(cloudpickle.dumps(given))
    except Exception as error:
        raise InputError(
            f"it cannot be sent to a worker, so give a function that makes it: {describe(error)}"
        ) from None


def _with_kernels(scenario: Scenario, document: Document) -> Scenario:
    """The two kinds round differently, so the one that will run is written into the scenario and its key."""
    reason = "they are for the CPU" if scenario.accelerator != "cpu" else why_unavailable()
    if reason and scenario.kernels == "tuned":
        raise document.error(("kernels",), f"the tuned kernels cannot run: {reason}. Write 'kernels: pytorch'.")
    return scenario.model_copy(update={"kernels": scenario.kernels or ("pytorch" if reason else "tuned")})
