"""Top-k with error feedback (Stich et al., 2018): send the largest entries, and keep the rest for next time."""

import math
from typing import ClassVar

import torch
from pydantic import Field

from simfl.algorithms.compression.casting import real_sizes, restored
from simfl.parts import Codec, Job, Payload, Server, Tensors, Weights, as_real

_ENTRY_BYTES = 8  # A value and a 32-bit position.
_ROUNDING = 1e-9


class TopK(Codec):
    suits_downloads: ClassVar[bool] = False

    share: float = Field(0.01, gt=0, le=1)
    error_feedback: bool = True

    def encode(self, job: Job, weights: Weights) -> Payload:
        size = sum(real_sizes(weights))
        count = max(1, math.ceil(self.share * size - _ROUNDING))
        residual = job.state.get("top-k residual")
        wanted = weights.apply(_plus, residual) if residual else weights
        sent = wanted.apply(_largest, count) if count < size else wanted
        if self.error_feedback and (residual or sent is not wanted):
            job.state["next top-k residual"] = wanted - sent
        return Payload(sent, size_bytes=_ENTRY_BYTES * count)

    def on_job_end(self, server: Server, job: Job) -> None:
        """A job that does not count is lost as a whole, as it is without a codec, and the residual stays as it was."""
        if (residual := job.state.pop("next top-k residual", None)) and job.outcome == "applied":
            job.state["top-k residual"] = residual
            server.graph.start(residual)


def _plus(change: Tensors, residual: Tensors) -> Tensors:
    """A freezer may have changed which parameters travel since the residual was made."""
    return {name: tensor + residual[name] if name in residual else tensor for name, tensor in change.items()}


def _largest(tensors: Tensors, count: int) -> Tensors:
    reals = {name: as_real(tensor) for name, tensor in tensors.items()}
    values = torch.cat([each.flatten() for each in reals.values()])
    sizes = values.abs()
    least = sizes.kthvalue(len(sizes) - count + 1).values
    is_above, is_tied = sizes > least, sizes == least
    is_sent = is_above | (is_tied & (is_tied.cumsum(0, dtype=torch.int32) <= count - is_above.sum()))  # The first win.
    pieces = (values * is_sent).split([each.numel() for each in reals.values()])
    sent = {name: piece.view(each.shape) for (name, each), piece in zip(reals.items(), pieces, strict=True)}
    return restored(sent, {name: tensor.dtype for name, tensor in tensors.items()})
