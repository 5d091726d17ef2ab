"""Reading a pretrained model's folder, with transformers or with timm."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

import torch

from simfl.errors import InputError, describe
from simfl.models.hub.classifier import Classifier
from simfl.models.hub.finding import advice_if_incomplete, checksum, locate, matches
from simfl.models.hub.preprocessing import Masking, Preprocessing
from simfl.models.seeding import seeded_globals


@dataclass(frozen=True)
class HubModel:
    """All that decides the pretrained part of a model, which a process therefore loads once."""

    name: str
    checksum: str | None
    num_classes: int
    image_size: int | None
    is_text: bool = False

    def load(self) -> Classifier:
        folder = locate(self.name)
        if self.checksum and not matches(folder, self.checksum):
            raise InputError(
                f"the files of {self.name} have the checksum {checksum(folder)} here, and not {self.checksum}."
            )
        try:
            config = json.loads((folder / "config.json").read_bytes())
            with seeded_globals(0):
                return self._from_timm(folder) if "pretrained_cfg" in config else self._from_transformers(folder)
        except InputError:
            raise
        except Exception as error:
            fault = f"{self.name} cannot be loaded: {describe(error)[:300]}"
            raise InputError(f"{fault}\n{advice_if_incomplete(folder)}".strip()) from error

    def _from_timm(self, folder: Path) -> Classifier:
        try:
            import timm
        except ImportError:
            raise InputError("timm models need the timm extra. Install it with: pip install timm") from None
        create = partial(timm.create_model, f"local-dir:{folder}", pretrained=True, num_classes=self.num_classes)
        try:
            network: Any = create(img_size=self.image_size) if self.image_size else create()
        except TypeError:  # Only the models that are tied to one input size take it.
            network = create()
        settings = network.pretrained_cfg
        head = settings["classifier"]
        prepare = Preprocessing.of_timm(settings, self.image_size)
        return Classifier(network, prepare, (head,) if isinstance(head, str) else tuple(head), {})

    def _from_transformers(self, folder: Path) -> Classifier:
        import transformers

        kind: Any = transformers.AutoModelForImageClassification
        prepare: torch.nn.Module
        if self.is_text:
            kind = transformers.AutoModelForSequenceClassification
            prepare = Masking(transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False).pad_token_id)
        else:
            prepare = Preprocessing.of_transformers(folder, self.image_size)
        with _quiet():
            network, report = kind.from_pretrained(
                folder,
                num_labels=self.num_classes,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
                use_safetensors=True,
                trust_remote_code=False,
                use_kernels=False,  # Those are code from the hub, and would hide their operators from the clock.
                dtype=torch.float32,
            )
        others = [(name, child) for name, child in network.named_children() if child is not network.base_model]
        head = tuple(name for name, child in others if any(p.ndim > 1 for p in child.parameters()))
        resizes = "interpolate_pos_encoding" in signature(network.forward).parameters
        classifier = Classifier(network, prepare, head, {"interpolate_pos_encoding": True} if resizes else {})
        fresh = [*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]
        if lacking := sorted(name for name in fresh if not classifier.is_head(name)):
            raise InputError(f"{self.name} has no weights that fit {lacking[0]}, which would start at random.")
        return classifier


@contextmanager
def _quiet() -> Iterator[None]:
    """Every worker would report the fresh head, and draw a progress bar."""
    from transformers.utils import logging

    with ExitStack() as stack:
        stack.callback(logging.set_verbosity, logging.get_verbosity())
        if logging.is_progress_bar_enabled():
            stack.callback(logging.enable_progress_bar)
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        yield
