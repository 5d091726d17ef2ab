"""QSGD (Alistarh et al., 2017) and 8-bit integers. Both round at random, so that the decoded mean is the true value."""

import math

import numpy as np
import torch
from pydantic import Field

from simfl.algorithms.compression.casting import Types, real_sizes, restored, types_of
from simfl.parts import Codec, Count, Job, Payload, Tensors, Weights, as_real

_UNIT_BYTES = 4


class _Quantiser(Codec):
    def decode(self, job: Job, payload: Payload) -> Weights:
        return payload.weights.apply(_multiplied_out, types_of(payload.weights))


class Int8(_Quantiser):
    """Each tensor becomes whole multiples of max |x| / 127."""

    def encode(self, job: Job, weights: Weights) -> Payload:
        return _quantised(job, weights, levels=127, norm="largest")


class Qsgd(_Quantiser):
    """Each tensor becomes whole multiples of its length over s."""

    levels: Count = Field(15, lt=2**15)

    def encode(self, job: Job, weights: Weights) -> Payload:
        return _quantised(job, weights, self.levels, norm="length")


def _quantised(job: Job, weights: Weights, levels: int, norm: str) -> Payload:
    seed = job.random(f"rounding after {job.steps_done} steps").integers(2**63)  # Another for each message of the job.
    bits = 1 + levels.bit_length()  # A sign, and a level from 0 to s.
    size_bytes = sum(_UNIT_BYTES + math.ceil(size * bits / 8) for size in real_sizes(weights))
    return Payload(weights.apply(_rounded, levels, norm, seed), size_bytes)


def _rounded(tensors: Tensors, levels: int, norm: str, seed: np.int64) -> Tensors:
    generator = torch.Generator().manual_seed(int(seed))
    sent: Tensors = {}
    for name, tensor in tensors.items():
        values = as_real(tensor).float()
        size = values.abs().max() if norm == "largest" and values.numel() else values.norm()
        unit = (size / levels).clamp(min=torch.finfo().tiny)  # A tensor of zeros has no norm to divide by.
        noise = torch.rand(values.shape, generator=generator).to(values.device)
        multiples = noise.addcdiv_(values, unit).floor_().clamp_(-levels, levels)
        sent |= {name: multiples.to(torch.int8 if levels < 128 else torch.int16), f"{name} unit": unit}
    return sent


def _multiplied_out(sent: Tensors, types: Types) -> Tensors:
    return restored({name: sent[name] * sent[f"{name} unit"] for name in types}, types)
