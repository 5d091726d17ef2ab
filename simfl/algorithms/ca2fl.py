"""CA2FL (Wang et al., 2024): FedBuff, with each absent client represented by its last delta."""

from pydantic import PrivateAttr

from simfl.algorithms.fedbuff import FedBuff
from simfl.parts import Server, Update, Weights


class Ca2Fl(FedBuff):
    """w += eta (hbar + sum (delta_i - h_i) / K), and only then is hbar, the mean of all h_i, refreshed."""

    _cached: dict[int, Weights] = PrivateAttr(default_factory=dict)
    _mean_cached: Weights

    def on_start(self, server: Server) -> None:
        self._mean_cached = server.model * 0

    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        change = zero = server.model * 0
        for update in updates:
            update.weight = self.server_lr / self.buffer
            change += update.delta - self._cached.get(update.client, zero)
            self._cached[update.client] = update.delta
        step = (self._mean_cached + change * (1 / self.buffer)) * self.server_lr
        self._mean_cached += change * (1 / server.client_count)
        return (server.model + step).with_statistics_of(updates)
