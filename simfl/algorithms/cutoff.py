"""Rounds that do not wait for their stragglers: a deadline, and over-selection as in Oort and FedScale."""

import math
from collections.abc import Callable
from functools import partial

from pydantic import Field

from simfl.parts import Duration, Job, Part, Server

_ROUNDING = 1e-9  # 1.15 x 20 is 23, and not the float just below it.


class Cutoff(Part):
    """Start floor(f K) jobs, and close the round at its K-th arrival or its deadline. It goes with any `Rounds`."""

    deadline_s: Duration | None = Field(None, alias="deadline")
    over_select: float | None = Field(None, ge=1, le=1000)

    _call_off_deadline: Callable[[], None] | None = None

    def on_start(self, server: Server) -> None:
        wanted = server.concurrency
        cohort = wanted + self.extra_starts(server, wanted)
        if cohort > server.client_count:
            server.warn(f"over_select asks for {cohort} jobs a round, and the fleet has {server.client_count} clients.")
        elif cohort == wanted and (self.over_select or 1) > 1:
            server.warn(f"over_select has no effect, since {self.over_select:g} x {wanted} rounds down to {wanted}.")

    def extra_starts(self, server: Server, count: int) -> int:
        return math.floor((self.over_select or 1) * count + _ROUNDING) - count

    def on_dispatch(self, server: Server, job: Job) -> None:
        if self.over_select:  # Or the lowest numbers would win every dead heat, as among equal boards.
            job.precedence = job.random("dead heat").random()
        if self.deadline_s and len(server.in_flight) == 1:
            self._call_off_deadline = server.call_at(server.now_s + self.deadline_s, partial(_close, cause="deadline"))

    def on_job_end(self, server: Server, job: Job) -> None:
        if job.outcome == "applied" and len(server.buffer) >= server.concurrency:
            _close(server, cause="round full")
        if self._call_off_deadline and not server.in_flight:
            self._call_off_deadline()


def _close(server: Server, cause: str) -> None:
    for job in list(server.in_flight.values()):
        server.cancel(job, cause)
