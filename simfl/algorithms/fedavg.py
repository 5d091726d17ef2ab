"""FedAvg (McMahan et al., 2017):  w = sum n_i w_i / sum n_i  over the round."""

from simfl.algorithms.dispatch import Rounds
from simfl.parts import Server, Update, Weights


class FedAvg(Rounds):
    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        total = sum(update.shard_size for update in updates)
        for update in updates:
            update.weight = update.shard_size / total
        return server.model.blend(updates)
