"""ASO-Fed (Chen et al., 2020): on each arrival,  w -= (n_i / n) Z,  where Z corrects the client's step by its past."""

from pydantic import PrivateAttr

from simfl.parts import Fraction, Server, ServerRule, Update, Weights


class AsoFed(ServerRule):
    decay: Fraction = 0.5

    _pasts: dict[int, tuple[Weights, Weights]] = PrivateAttr(default_factory=dict)
    """Each client's last step G, and the decayed mean h of those before it."""

    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        model = server.model
        for update in updates:
            step = update.start_model - update.model
            previous, history = self._pasts.get(update.client) or (step * 0, step * 0)
            self._pasts[update.client] = step, history * self.decay + previous * (1 - self.decay)
            update.weight = update.shard_size / server.total_shard_size
            model = (model - (step - previous + history) * update.weight).with_statistics_of([update], update.weight)
        return model
