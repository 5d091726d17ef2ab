"""Ways to start jobs and to wait for them, which several rules share."""

import math
from collections.abc import Iterable

from pydantic import Field

from simfl.parts import Count, Duration, Job, Natural, Server, ServerRule, Update

_ROUNDING_S = 1e-9


class Rounds(ServerRule):
    """A cohort starts together, and the round ends with its last job."""

    def vacancies(self, server: Server) -> int:
        return 0 if server.in_flight else server.concurrency

    def is_ready(self, server: Server) -> bool:
        return not server.in_flight

    def jobs_left_behind(self, server: Server) -> Iterable[Job]:
        return ()


class Quorum(ServerRule):
    """Clients that have arrived wait for the next version, which needs a least number of them."""

    quorum: Count | None = None
    """None is half of the concurrency."""

    def on_arrival(self, server: Server, update: Update) -> None:
        server.hold(update.client)

    def is_ready(self, server: Server) -> bool:
        return len(server.buffer) >= (self.quorum or server.concurrency // 2) or not server.in_flight

    def on_version(self, server: Server) -> None:
        super().on_version(server)
        for client in server.held:
            server.release(client)


class Restarts(ServerRule):
    """A job that falls too many versions behind starts again from the current model."""

    restart_past: Natural | None = 5

    def on_version(self, server: Server) -> None:
        super().on_version(server)
        for job in list(server.in_flight.values()):
            if self.restart_past is not None and server.version - job.start_version > self.restart_past:
                server.cancel(job, "restarted", as_failure=True)
                if server.is_free(job.client):
                    server.start(job.client)


class Triggered(ServerRule):
    """If a period is given, jobs start only at its multiples, and not as soon as a slot is free."""

    trigger_every_s: Duration | None = Field(None, alias="trigger_every")

    _next_tick: int = 0
    _is_waiting: bool = False

    def vacancies(self, server: Server) -> int:
        if not self.trigger_every_s:
            return super().vacancies(server)
        if server.free_slots and not self._is_waiting:
            self._next_tick = max(self._next_tick, math.ceil((server.now_s - _ROUNDING_S) / self.trigger_every_s))
            self._is_waiting = True
            server.call_at(self._next_tick * self.trigger_every_s, self._tick)
        return 0

    def _tick(self, server: Server) -> None:
        self._next_tick, self._is_waiting = self._next_tick + 1, False
        server.start_selected(server.free_slots)
