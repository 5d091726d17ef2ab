"""Half precision, and the way back to a model's own types that every codec needs."""

import torch

from simfl.parts import Codec, Job, Payload, Tensors, Weights, as_real

Types = dict[str, torch.dtype]


class Float16(Codec):
    def encode(self, job: Job, weights: Weights) -> Payload:
        return Payload(weights.apply(_halved), size_bytes=2 * sum(real_sizes(weights)))

    def decode(self, job: Job, payload: Payload) -> Weights:
        return payload.weights.apply(restored, types_of(payload.weights))


def _halved(tensors: Tensors) -> Tensors:
    return {name: as_real(tensor).half() for name, tensor in tensors.items()}


def real_sizes(weights: Weights) -> list[int]:
    """How many real numbers each tensor holds."""
    return [entry.size * (2 if entry.dtype.is_complex else 1) for entry in weights.layout.entries.values()]


def types_of(weights: Weights) -> Types:
    return {name: entry.dtype for name, entry in weights.layout.entries.items()}


def restored(reals: Tensors, types: Types) -> Tensors:
    cast = {name: reals[name].to(dtype.to_real()) for name, dtype in types.items()}
    return {
        name: torch.view_as_complex(each.clone()) if types[name].is_complex else each for name, each in cast.items()
    }
