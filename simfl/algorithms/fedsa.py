"""FedSA (Ma et al., 2021): after M arrivals,  w = (1 - sum n_i / n) w + sum (n_i / n) w_i,  n over all clients."""

from collections import Counter

from pydantic import PrivateAttr

from simfl.algorithms.dispatch import Quorum, Restarts
from simfl.parts import Job, Server, Update, Weights


class FedSa(Restarts, Quorum):
    adaptive_lr: bool = True

    _participations: Counter[int] = PrivateAttr(default_factory=Counter)
    _total: int = 0

    def on_dispatch(self, server: Server, job: Job) -> None:
        if self.adaptive_lr:
            # Everyone starts with one participation to their name, so that no share is zero.
            share = (self._participations[job.client] + 1) / (self._total + server.client_count)
            job.lr /= server.client_count * share

    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        for update in updates:
            update.weight = update.shard_size / server.total_shard_size
            self._participations[update.client] += 1
        self._total += len(updates)
        return server.model.blend(updates)
