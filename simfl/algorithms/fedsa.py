"""FedSA (Ma et al., 2021): after M arrivals,  w = (1 - sum n_i / n) w + sum (n_i / n) w_i,  n over all clients."""

import math
from collections import Counter
from typing import Any

from pydantic import Field, PrivateAttr

from simfl.algorithms.dispatch import Quorum, Restarts
from simfl.parts import InputError, Job, Server, Update, Weights

_STABLE_LR_FACTOR = 2.0  # On a loss of curvature L, descent is surest at the rate 1 / L, and diverges past 2 / L.


class FedSa(Restarts, Quorum):
    adaptive_lr: bool = True
    max_lr_factor: float | None = Field(_STABLE_LR_FACTOR, ge=1)
    """Our bound on 1 / (m f_i), which otherwise grows for as long as a client is absent."""

    _participations: Counter[int] = PrivateAttr(default_factory=Counter)
    _total: int = 0

    def model_post_init(self, context: Any) -> None:
        if not self.adaptive_lr and self.max_lr_factor not in (None, _STABLE_LR_FACTOR):
            raise InputError("max_lr_factor bounds the adaptive rate, which is off here. Leave it out.")

    def on_dispatch(self, server: Server, job: Job) -> None:
        if self.adaptive_lr:
            # Everyone starts with one participation to their name, so that no share is zero.
            share = (self._participations[job.client] + 1) / (self._total + server.client_count)
            job.lr /= max(server.client_count * share, 1 / (self.max_lr_factor or math.inf))

    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        for update in updates:
            update.weight = update.shard_size / server.total_shard_size
            self._participations[update.client] += 1
        self._total += len(updates)
        return server.model.blend(updates)
