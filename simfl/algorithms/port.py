"""PORT (Su and Li, 2022): deltas weighed by their staleness, and by their agreement with the last global step."""

from math import sqrt
from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, PrivateAttr

from simfl.algorithms.dispatch import Quorum
from simfl.parts import Count, Server, Update, Weights


class Port(Quorum):
    staleness_weight: PositiveFloat = 3.0
    similarity_weight: NonNegativeFloat = 1.0
    bound: Count = 10
    on_bound: Literal["wait", "interrupt"] = "wait"

    _limit: int = 0
    _last_step: Weights | None = PrivateAttr(None)

    def on_start(self, server: Server) -> None:
        """PORT never drops an update. So the scenario's bound wins, but as `wait` if it says `drop`."""
        limit, policy = server.staleness_bound()
        self._limit, policy = (self.bound, self.on_bound) if limit is None else (limit, policy)
        server.set_staleness_bound(self._limit, "wait" if policy == "drop" else policy)

    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        shares = [update.shard_size * self._merit(server, update) for update in updates]
        for update, share in zip(updates, shares, strict=True):
            update.weight = share / sum(shares)
        model = server.model.add_deltas(updates)
        self._last_step = model - server.model
        return model

    def _merit(self, server: Server, update: Update) -> float:
        freshness = self._limit / (update.staleness + self._limit) if update.staleness else 1.0
        return self.staleness_weight * freshness + self.similarity_weight * (self._cosine(server, update) + 1) / 2

    def _cosine(self, server: Server, update: Update) -> float:
        delta, step = update.delta, self._last_step
        if update.staleness <= 1 or step is None:
            return 1.0
        products = (delta.dot(step), delta.dot(delta), step.dot(step))
        both, own, others = (server.graph.read(each, default=1.0, decides_timing=False) for each in products)
        return both / sqrt(own * others) if own and others else 0.0
