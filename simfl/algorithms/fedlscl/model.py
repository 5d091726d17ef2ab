"""A client's model:  E = encoder(x),  W = generator(E),  y = head(transformer(x; LoRA = W))."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from simfl.parts import Classifier, InputError, ModelSpec, NamedModel, PeftLora, require_pretrained

FEATURES = 128


class Encoder(nn.Module):
    """Any model, with its last layer as the projection."""

    def __init__(self, body: ModelSpec) -> None:
        super().__init__()
        if len(body.input_shape) != 3:
            raise InputError("Fed-LSCL's encoders take images, and this data holds none.")
        self.body = body.build(int(torch.randint(2**31, ())))
        self.norm = nn.LayerNorm(FEATURES)

    def forward(self, pixels: Tensor) -> Tensor:
        if len(pixels) == 1 and self.training:  # Batch-norm refuses a single value.
            return self.forward(torch.cat([pixels, pixels]))[:1]
        features: Tensor = self.norm(self.body(4 * pixels - 2))  # About standardised, for pixels from 0 to 1.
        return features


class Collaboration(nn.Module):
    def __init__(self, transformer: Classifier, lora: PeftLora, encoder: ModelSpec) -> None:
        super().__init__()
        self.adapted, first_block = transformer.projections(lora.blocks, lora.targets)
        transformer.freeze_base(first_block, transformer.is_head)
        layers = [transformer.network.get_submodule(name) for name in self.adapted]
        if not all(isinstance(layer, nn.Linear) for layer in layers):
            raise InputError("per-sample LoRA adapts dense layers only. Choose other 'targets'.")
        self._rank, self._scale = lora.rank, lora.alpha / lora.rank
        self._sizes = [lora.rank * side for layer in layers for side in reversed(layer.get_parameter("weight").shape)]
        # Before the encoder, so that it draws the same start on every client.
        self.generator = nn.Linear(FEATURES, sum(self._sizes))
        with torch.no_grad():
            for tensor in (self.generator.weight, self.generator.bias):
                for makes_b in tensor.split(self._sizes)[1::2]:
                    makes_b.zero_()
        self.encoder = Encoder(encoder)
        self.transformer = transformer

    def matrices(self, generated: Tensor) -> dict[str, tuple[Tensor, Tensor]]:
        """Each adapted layer's A (samples x rank x inputs) and B (samples x outputs x rank)."""
        pieces = generated.split(self._sizes, dim=1)
        return {
            name: (a.unflatten(1, (self._rank, -1)), b.unflatten(1, (-1, self._rank)))
            for name, a, b in zip(self.adapted, pieces[::2], pieces[1::2], strict=True)
        }

    def forward(self, pixels: Tensor) -> Tensor:
        with ExitStack() as hooks:
            for name, (a, b) in self.matrices(self.generator(self.encoder(pixels))).items():
                layer = self.transformer.network.get_submodule(name)
                hooks.enter_context(layer.register_forward_hook(partial(self._adapt, a, b)))
            scores: Tensor = self.transformer(pixels)
        return scores

    def _adapt(self, a: Tensor, b: Tensor, _layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        if len(output) != len(a):
            raise InputError("this model splits images into windows, so its layers cannot be adapted per sample.")
        tokens = inputs[0].reshape(len(a), -1, a.shape[2])
        return output + ((tokens @ a.mT * self._scale) @ b.mT).view_as(output)


@dataclass(frozen=True)
class WithGenerator:
    encoder: NamedModel
    lora: PeftLora

    def __call__(self, module: nn.Module, spec: ModelSpec) -> nn.Module:
        encoder = self.encoder.spec(spec.input_shape, FEATURES)
        return Collaboration(require_pretrained(module), self.lora, encoder)


@dataclass(frozen=True)
class EncoderAlone:
    encoder: NamedModel

    def __call__(self, module: nn.Module, spec: ModelSpec) -> nn.Module:
        require_pretrained(module)  # For its pixels alone.
        encoder = self.encoder.spec(spec.input_shape, FEATURES)
        return nn.Sequential(Encoder(encoder), nn.Linear(FEATURES, spec.num_classes))
