"""Writing into a scenario all that its names stand for today, so that its key covers that too."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import cloudpickle
from torch import nn

from simfl import limits
from simfl.data.sources import DataSpec, load_untokenised
from simfl.devices.links import check_radio, load_link, load_network, load_radio
from simfl.devices.profiles import load_profile
from simfl.errors import InputError, describe
from simfl.files import Inputs
from simfl.kernels import why_unavailable
from simfl.models.hub.finding import checksum, locate, matches
from simfl.models.pretrained import download
from simfl.models.seeding import seeded_globals
from simfl.scenario.document import Document
from simfl.scenario.fleet import Group
from simfl.scenario.links import Link
from simfl.scenario.schema import Scenario
from simfl.scenario.settings import HUB_PREFIX
from simfl.usercode import OBJECT_PREFIX, split_reference
from simfl.usercode.fingerprint import fingerprint


class Pinner:
    """Looks each name up once for a whole study."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._link, self._network, self._radio = cache(load_link), cache(load_network), cache(load_radio)
        self._profile = cache(load_profile)
        self._download = cache(download)
        self._model_checksum = cache(lambda name: checksum(locate(name)))
        self._data_checksum = cache(lambda data: load_untokenised(data).checksum)
        self._held: set[str] = set()
        self.model_code = cache(self._model_code)

    def pin(self, scenario: Scenario, document: Document) -> Scenario:
        for step in (self._with_links, _with_kernels, self._with_pretrained, self._with_model, self._with_data):
            scenario = step(scenario, document)
        return scenario

    def _model_code(self, name: str) -> str | None:
        """A checksum of a user's function as it was loaded, with the values that its file has read or imported."""
        if not (reference := split_reference(name)):
            return None
        with seeded_globals(0), suppress(InputError):  # Building the model will report that.
            return fingerprint(self._inputs.code(reference[0]).get(reference[1]))
        return None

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
        if model.name.startswith(OBJECT_PREFIX) and model.name not in self._held:
            self._held.add(model.name)
            with document.blame("model"):
                self._inputs.hold(model.name, _pickled(model.name, document))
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
        raise InputError("a program gave this model as an object. Run that program again.")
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
