"""Freezing a pretrained model's whole base, with or without LoRA (Hu et al., 2022)."""

from pydantic import Field, PositiveFloat

from simfl.parts import Adaptation, Count, Freezer, HeadAlone, PeftLora, Settings


class Head(Freezer):
    needs_current_model = False

    def adaptations(self) -> list[Adaptation]:
        return [HeadAlone()]


class LoraSettings(Settings):
    """An adapted layer adds (alpha / rank) B A x to its output."""

    rank: Count = Field(4, le=1024)
    alpha: PositiveFloat = 4.0
    blocks: Count | None = 2
    targets: list[str] | None = Field(None, min_length=1)

    @property
    def lora(self) -> PeftLora:
        return PeftLora(self.rank, self.alpha, self.blocks, tuple(self.targets) if self.targets else None)


class Lora(LoraSettings, Head):
    def adaptations(self) -> list[Adaptation]:
        return [self.lora]
