"""FedAvg (McMahan et al., 2017):  w = sum n_i w_i / sum n_i  over the round."""

from simfl.engine.parts import ServerRule, Update
from simfl.engine.server import Server
from simfl.training.weights import Weights


class Rounds(ServerRule):
    """Synchronous dispatch: a cohort starts together, and the round ends with its last job."""

    is_synchronous = True

    def vacancies(self, server: Server) -> int:
        return 0 if server.in_flight else server.concurrency

    def is_ready(self, server: Server) -> bool:
        return not server.in_flight


class FedAvg(Rounds):
    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        total = sum(update.shard_size for update in updates)
        for update in updates:
            update.weight = update.shard_size / total
        return server.model.blend(updates)
