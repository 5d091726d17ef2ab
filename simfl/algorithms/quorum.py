"""Semi-asynchronous dispatch, which PORT and FedSA share."""

from simfl.engine.parts import ServerRule
from simfl.engine.server import Server
from simfl.scenario.settings import Count


class Quorum(ServerRule):
    """Clients that have arrived wait for the next version, which needs a least number of them."""

    holds_arrivals = True

    quorum: Count | None = None
    """None is half of the concurrency."""

    def is_ready(self, server: Server) -> bool:
        return len(server.buffer) >= (self.quorum or server.concurrency // 2) or not server.in_flight
