"""A run's final models: saving all that they need to be used elsewhere, and loading them again."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from simfl.engine.fleet import Experiment
from simfl.engine.server import Coordinator
from simfl.errors import InputError, some_of
from simfl.files import write_bytes
from simfl.models.hub.classifier import save_adapter
from simfl.models.zoo import Adaptation, ModelSpec
from simfl.registry.resolving import resolve
from simfl.results import folder as files
from simfl.runner.expand import Run
from simfl.scenario.document import Document
from simfl.scenario.schema import AlgorithmEntry, Model, Train
from simfl.training.batches import input_moments
from simfl.training.journal import JournalledGraph
from simfl.training.resident import plain_copy
from simfl.training.store import save_tensors
from simfl.usercode import OBJECT_PREFIX, short_name
from simfl.usercode.source import Source


def model_keys(run: Run, experiment: Experiment) -> dict[str, Any]:
    """What inputs.json says of the model, and of the scaling on either side of it."""
    dataset, spec = experiment.dataset, experiment.models.setup.model
    model = {key: value for key, value in run.scenario.model if value and key != "pretrained"}
    if isinstance(spec.source, Source):
        model["name"] = f"{files.CODE_FOLDER}/{spec.source.path.name}:{short_name(spec.name)}"
    keys = {
        "model": model,
        "adapted": bool(run.algorithm.adaptations),
        "input_shape": dataset.input_shape,
        "outputs": dataset.outputs,
        "vocabulary_size": dataset.vocabulary_size,
        "tokens": dataset.vocabulary and (run.scenario.data.tokens or "words"),
        "targets": dataset.target_names,
        "horizon": run.scenario.data.horizon,
    }
    for name, moment in zip(("mean", "deviation"), input_moments(dataset, spec.takes_pixels), strict=False):
        keys[name] = np.broadcast_to(np.ravel(moment), dataset.input_shape[:1]).tolist()
    for name, moment in zip(("target_mean", "target_deviation"), dataset.target_moments or (), strict=False):
        keys[name] = moment.tolist()
    return {name: value for name, value in keys.items() if value}


def save_models(server: Coordinator, graph: JournalledGraph, folder: Path) -> None:
    for client, model in enumerate(server.served_models()):
        module = server.scorer.models.trained_module(client, graph.fetch(model))
        tensors = {name: plain_copy(tensor) for name, tensor in module.state_dict().items()}
        if server.is_personal:
            (own := folder / files.MODELS_FOLDER).mkdir(exist_ok=True)
            save_tensors(own / f"{client}.safetensors", tensors)
            save_adapter(module, own / str(client))
        if not server.is_personal or server.client_count == 1:  # An only client's model is the run's, too.
            save_tensors(folder / files.MODEL_FILE, tensors)
            save_adapter(module, folder / files.ADAPTER_FOLDER)
    for part in server.algorithm.parts:
        for name, tensors in part.artefacts().items():
            save_tensors(folder / f"{name}.safetensors", tensors)
    if isinstance(source := server.scorer.models.setup.model.source, Source):  # The user may edit the file later.
        for name, text in source.texts.items():
            (path := folder / files.CODE_FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
            write_bytes(path, text)


class InOwnUnits(nn.Module):
    """A trained network with its scaling, so that inputs and a regression's predictions are in the data's units."""

    def __init__(self, network: nn.Module, inputs: dict[str, Any]) -> None:
        super().__init__()
        self.network = network
        by_channel = (-1, *[1] * (len(inputs["input_shape"]) - 1))
        self._is_scaled, self._is_regression = "mean" in inputs, "target_mean" in inputs
        self._shape = tuple(inputs["input_shape"])
        self._takes_tokens = "vocabulary_size" in inputs
        for name in ("mean", "deviation", "target_mean", "target_deviation"):
            if name in inputs:
                values = torch.tensor(inputs[name], dtype=torch.float64)  # In 32 bits, a large mean is too coarse.
                self.register_buffer(name, values if name.startswith("target") else values.view(by_channel))

    def forward(self, inputs: Tensor) -> Tensor:
        if (1, *inputs.shape[1:]) == self._shape:  # A single channel may come without its axis, as it may in a file.
            inputs = inputs.unsqueeze(1)
        if self._is_scaled:
            inputs = (inputs - self.get_buffer("mean")) / self.get_buffer("deviation")
        outputs: Tensor = self.network(inputs.long() if self._takes_tokens else inputs.float())
        if not self._is_regression:
            return outputs
        mean = self.get_buffer("target_mean")
        return outputs.reshape(-1, len(mean)) * self.get_buffer("target_deviation") + mean


def load_model(run_folder: Path, client: int | None, network: nn.Module | None) -> nn.Module:
    weights = _weights_file(run_folder, client)
    path = run_folder / files.INPUTS_FILE
    if "model" not in (inputs := json.loads(path.read_bytes()) if path.is_file() else {}):
        advice = "Use simfl.build_model and simfl.load_data instead, or repeat the run."
        raise InputError(f"{run_folder} is of an older simfl, which did not record the model and its scaling. {advice}")
    network = _rebuilt(run_folder, inputs, client or 0) if network is None else network
    saved, own = load_file(weights), network.state_dict()
    if unlike := [
        name for name in [*own, *saved] if name not in own or name not in saved or own[name].shape != saved[name].shape
    ]:
        raise InputError(f"{weights} does not fit this network, since they differ in {some_of(sorted(set(unlike)))}.")
    network.load_state_dict(saved, strict=False)  # A pretrained model's frozen base is in neither.
    return InOwnUnits(network, inputs).eval()


def _weights_file(run_folder: Path, client: int | None) -> Path:
    if files.is_result_folder(run_folder):
        raise InputError(f"{run_folder} holds a whole study. Name one run's folder, which is its `path` in runs.csv.")
    if (files.read_outcome(run_folder) or {"status": "failed"})["status"] == "failed":
        raise InputError(f"{run_folder} is not the folder of a finished run.")
    is_personal = (run_folder / files.MODELS_FOLDER).is_dir()
    name = f"{files.MODELS_FOLDER}/{client}.safetensors" if is_personal and client is not None else files.MODEL_FILE
    if not (run_folder / name).is_file():
        advice = " Each client has its own model, so give `client`." if is_personal and client is None else ""
        raise InputError(f"{run_folder} has no {name}.{advice}")
    return run_folder / name


def _rebuilt(run_folder: Path, inputs: dict[str, Any], client: int) -> nn.Module:
    model = replace(Document.of(inputs["model"]), folder=run_folder).validate(Model)
    if model.name.startswith(OBJECT_PREFIX):
        raise InputError("a program gave this model as an object, so make such a one again, and give it as `network`.")
    spec = ModelSpec.of(model, inputs["input_shape"], inputs["outputs"], inputs.get("vocabulary_size"))
    return replace(spec, adaptation=_adaptation(run_folder, client) if inputs.get("adapted") else None).build()


def _adaptation(run_folder: Path, client: int) -> Adaptation:
    """How the run's algorithm made this client's model out of the scenario's."""
    document = Document.read(run_folder / files.SCENARIO_FILE)
    entry = replace(document, content=document.content["algorithms"][0]).validate(AlgorithmEntry)
    adaptations = resolve(entry, Train(), document, ("algorithms", "0")).algorithm.adaptations
    return adaptations[client % len(adaptations)]
