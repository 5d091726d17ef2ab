"""Reading a pretrained model's folder, with transformers or with timm: its network and its preprocessing."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from simfl.errors import InputError, describe, unknown_name
from simfl.models.hub.classifier import Classifier
from simfl.models.hub.finding import PREPROCESSOR_FILE, advice_if_incomplete, checksum, locate, matches
from simfl.models.seeding import seeded_globals

_PILLOW_BICUBIC = 3


class Preprocessing(nn.Module):
    """Resizes pixels from 0 to 1, crops the centre, and normalises. It is a layer, so that the clock charges for it."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, size: int, crop_share: float | None, mode: str, mean: Any, deviation: Any) -> None:
        """With no `crop_share`, the image is stretched to a square."""
        super().__init__()
        self.size, self._crop_share, self._mode = size, crop_share, mode
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("deviation", torch.tensor(deviation).view(-1, 1, 1), persistent=False)

    @classmethod
    def of_timm(cls, settings: dict[str, Any], size: int | None) -> Self:
        mode = "bicubic" if settings.get("interpolation") == "bicubic" else "bilinear"
        size = size or settings["input_size"][-1]
        return cls(size, settings.get("crop_pct", 0.875), mode, settings["mean"], settings["std"])

    @classmethod
    def of_transformers(cls, folder: Path, size: int | None) -> Self:
        path = folder / PREPROCESSOR_FILE
        if not path.is_file():
            advice = advice_if_incomplete(folder) or "So it is no model for images, or its folder is not whole."
            raise InputError(f"{folder} has no {path.name}. {advice}")
        settings = json.loads(path.read_bytes())
        own_size, crop_share = _side(settings["size"]), settings.get("crop_pct")
        if settings.get("do_center_crop") and "crop_size" in settings:
            own_size, crop_share = _side(settings["crop_size"]), min(1, _side(settings["crop_size"]) / own_size)
        mode = "bicubic" if settings.get("resample") == _PILLOW_BICUBIC else "bilinear"
        moments = (settings["image_mean"], settings["image_std"]) if settings.get("do_normalize", True) else (0.0, 1.0)
        return cls(size or own_size, crop_share, mode, *moments)

    def forward(self, pixels: Tensor) -> Tensor:
        size, sides = self.size, pixels.shape[2:]
        shortest = int(size / (self._crop_share or 1))
        height, width = (shortest * side // min(sides) if self._crop_share else size for side in sides)
        if (height, width) != sides:
            shrinks = height < sides[0] or width < sides[1]
            is_smooth = shrinks or self._mode == "bicubic"  # Pillow's bicubic kernel comes only with this flag.
            pixels = nn.functional.interpolate(pixels, (height, width), mode=self._mode, antialias=is_smooth)
        top, left = (height - size) // 2, (width - size) // 2
        cropped = pixels[:, :, top : top + size, left : left + size].clamp(0, 1)
        return (cropped.expand(-1, 3, -1, -1) - self.mean) / self.deviation


class Masking(nn.Module):
    """Takes token numbers, and hides the padding from attention."""

    def __init__(self, padding: int) -> None:
        super().__init__()
        self.padding = padding

    def forward(self, tokens: Tensor) -> dict[str, Tensor]:
        return {"input_ids": tokens, "attention_mask": (tokens != self.padding).long()}


def _side(size: int | dict[str, int]) -> int:
    return size if isinstance(size, int) else size.get("shortest_edge") or size["height"]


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
        network = timm_model(f"local-dir:{folder}", self.image_size, pretrained=True, num_classes=self.num_classes)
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


def timm_model(name: str, image_size: int | tuple[int, ...] | None, pretrained: bool = False, **options: Any) -> Any:
    """`name` is one of timm's architectures, or `local-dir:FOLDER` for a pretrained model."""
    try:
        import timm
    except ImportError:
        raise InputError("timm models need the timm extra. Install it with: pip install timm") from None
    if not (pretrained or timm.is_model(name)):
        raise InputError(unknown_name("timm model", name, timm.list_models()))
    if image_size:
        with suppress(TypeError):  # Only the models that are tied to one input size take it.
            return timm.create_model(name, pretrained, img_size=image_size, **options)
    return timm.create_model(name, pretrained, **options)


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
