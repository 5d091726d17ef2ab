"""A pretrained model's own preprocessing, as layers, so that the clock charges for it."""

import json
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from simfl.errors import InputError
from simfl.models.hub.finding import PREPROCESSOR_FILE, advice_if_incomplete

_PILLOW_BICUBIC = 3


class Preprocessing(nn.Module):
    """Takes pixels from 0 to 1. Resizes, crops the centre, and normalises."""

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
