"""FedNova (Wang et al., 2020):  w += tau sum p_i delta_i / a_i,  so that more steps give a client no more say."""

from functools import lru_cache

from simfl.algorithms.fedavg import FedAvg
from simfl.algorithms.fedprox import MU_NOTE
from simfl.parts import InputError, Server, Update, Weights


@lru_cache(maxsize=4096)
def effective_steps(steps: int, momentum: float, pull: float = 0.0) -> float:
    """a: how far that many steps of SGD go at a rate of 1 on a gradient of 1. A proximal term pulls back by lr mu."""
    distance = velocity = 0.0
    for _ in range(steps):
        velocity = momentum * velocity + 1 - pull * distance
        distance += velocity
    return distance


def require_sgd(server: Server) -> None:
    if server.train.optimizer == "adam":
        raise InputError(
            "this method reads a job's mean gradient from its delta, and Adam's steps are no fixed sum of gradients. "
            "Give this algorithm 'optimizer: sgd'."
        )


class FedNova(FedAvg):
    def on_start(self, server: Server) -> None:
        super().on_start(server)
        require_sgd(server)

    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        lengths = {}
        for update in updates:
            update.weight, pull = 0.0, update.lr * update.notes.get(MU_NOTE, 0.0)
            if length := effective_steps(update.steps, server.train.momentum, pull):  # No step, so no direction.
                lengths[update] = length
        # FedAvg and then the difference, so that equal jobs give its very bytes and statistics are averaged by p_i.
        model = super().aggregate(server, list(lengths) or updates)
        if len(set(lengths.values())) > 1:
            tau = sum(update.weight * length for update, length in lengths.items())
            for update, length in lengths.items():
                share, update.weight = update.weight, update.weight * tau / length
                model += update.delta * (update.weight - share)
        return model
