"""A fixed number of first layers that never train."""

from simfl.algorithms.freezing.layerwise import LayerFreezer
from simfl.parts import InputError, Natural, Server


class Prefix(LayerFreezer):
    layers: Natural

    def on_start(self, server: Server) -> None:
        super().on_start(server)
        if self.layers >= (count := len(server.workload.layers)):
            raise InputError(f"the model has {count} layers and the last must train, so freeze at most {count - 1}.")
        self.freeze_for_good(server, range(self.layers))
