"""FedBuff (Nguyen et al., 2022): after K arrivals,  w += eta / K  sum delta_i / sqrt(1 + staleness_i)."""

from math import sqrt

from pydantic import PositiveFloat

from simfl.parts import Count, Server, ServerRule, Update, Weights


class FedBuff(ServerRule):
    buffer: Count = 10
    server_lr: PositiveFloat = 1.0

    def is_ready(self, server: Server) -> bool:
        return len(server.buffer) >= self.buffer

    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        for update in updates:
            update.weight = self.server_lr / self.buffer / sqrt(1 + update.staleness)
        return server.model.add_deltas(updates)
