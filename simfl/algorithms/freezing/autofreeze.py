"""AutoFreeze (Liu et al., 2021), in a federated form of our own."""

from statistics import median

from pydantic import PrivateAttr

from simfl.algorithms.freezing.layerwise import TINY, LayerFreezer
from simfl.parts import Count, Server, Weights

_INTERVALS_PER_RUN = 20
_ROUNDS_OF_A_TIMED_RUN = 200


class AutoFreeze(LayerFreezer):
    """From the first active layer up, freeze each whose pace has changed less than the median layer's."""

    every_rounds: Count | None = None

    _rounds: int = 0
    _interval: int = 0
    _change: Weights | None = PrivateAttr(None)
    _paces: list[float] = PrivateAttr(default_factory=list)

    def on_round(self, server: Server, change: Weights) -> None:
        self._rounds += 1
        self._change = self._change + change if self._change else change
        self._interval = self._interval or self.every_rounds or max(1, _planned_rounds(server) // _INTERVALS_PER_RUN)
        if self._rounds % self._interval:
            return
        before, self._paces, self._change = self._paces, self.mean_sizes(server.graph, self._change), None
        if before:
            shifts = {n: abs(before[n] - self._paces[n]) / max(before[n], TINY) for n in self.active_layers()}
            for layer, shift in shifts.items():
                if shift >= median(shifts.values()):
                    break
                self.freeze_for_good(server, [layer])


def _planned_rounds(server: Server) -> int:
    """Asked as the first round ends, when the version says how many go to a round."""
    stop = server.stop
    limits = [stop.uploads and stop.uploads // server.concurrency, stop.versions and stop.versions // server.version]
    return min((limit for limit in limits if limit is not None), default=_ROUNDS_OF_A_TIMED_RUN)
