"""Who takes up the server's slots, and the staleness bound, which may hold them."""

from collections import OrderedDict, deque
from dataclasses import dataclass
from itertools import takewhile

from simfl.engine.clock import Clock
from simfl.engine.events import JobRecord
from simfl.engine.job import ClientJob
from simfl.engine.roster import Roster
from simfl.engine.rows import Rows
from simfl.parts.views import Job, Policy, Update, row_of


@dataclass
class StalenessBound:
    limit: int | None
    policy: Policy
    has_acted: bool = False
    _stalest_arrival: int = 0
    _stalest_in_flight: int = -1

    def would_drop(self, staleness: int) -> bool:
        return self.policy == "drop" and self.limit is not None and staleness > self.limit

    def drops(self, staleness: int) -> bool:
        """Judge an arrival."""
        if staleness > self._stalest_arrival:
            self._stalest_arrival = staleness
        is_dropped = self.would_drop(staleness)
        self.has_acted |= is_dropped
        return is_dropped

    def is_reached_by(self, staleness: int) -> bool:
        """Whether a job in flight that is this stale holds back the next version."""
        if staleness > self._stalest_in_flight:
            self._stalest_in_flight = staleness
        is_reached = self.policy != "drop" and self.limit is not None and staleness >= self.limit
        self.has_acted |= is_reached
        return is_reached

    @property
    def idle_limits(self) -> dict[Policy, int] | None:
        """For each policy, the least limit that gives this very run. None if this bound has shaped it."""
        if self.has_acted:
            return None
        holding = self._stalest_in_flight + 1
        return {"drop": self._stalest_arrival, "wait": holding, "interrupt": holding}


class Slots:
    def __init__(self, env: Clock, roster: Roster, rows: Rows) -> None:
        self._env = env
        self.roster = roster
        self.rows = rows
        self.jobs: OrderedDict[int, ClientJob] = OrderedDict()
        """Those in flight by their clients, the oldest first."""
        self.views: OrderedDict[int, Job] = OrderedDict()
        """The same, as parts see them."""
        self.held_by_part: dict[int, None] = {}
        self.held_by_bound: list[int] = []
        """Clients that arrived while a straggler kept the next version back."""
        self._waiting: dict[int, JobRecord | None] = {}
        """The clients that are held for either reason, each with the job after which it has waited."""
        self._unreported: deque[JobRecord] = deque()
        self.most_taken = 0

    @property
    def taken(self) -> int:
        return len(self.jobs) + len(self._waiting)

    def enter(self, client: int, job: ClientJob) -> None:
        self.roster.occupy(client, self._env.now)
        self.jobs[client], self.views[client] = job, job.view
        self.most_taken = max(self.most_taken, self.taken)

    def leave(self, client: int) -> None:
        """Its job has ended. The client is free unless it is held."""
        record = self.jobs.pop(client).record
        del self.views[client]
        self._unreported.append(record)
        if client in self.held_by_part or client in self.held_by_bound:
            self._waiting[client] = record
        else:
            self.roster.release(client)

    def hold(self, client: int) -> None:
        self.held_by_part[client] = None
        if client not in self.jobs and client not in self._waiting:
            self.roster.withdraw(client)
            just_ended = takewhile(lambda record: record.end_s == self._env.now, reversed(self._unreported))
            self._waiting[client] = next((record for record in just_ended if record.client == client), None)

    def release(self, client: int) -> None:
        self.held_by_part.pop(client, None)
        if client not in self.held_by_bound:
            self._free(client)

    def release_from_bound(self) -> None:
        released, self.held_by_bound = self.held_by_bound, []
        for client in released:
            if client not in self.held_by_part:
                self._free(client)

    def report(self, buffer: list[Update]) -> None:
        """Rows go out in order of ending, so that of a buffered update or a held client keeps back those behind it."""
        rows = self._unreported
        while rows and rows[0] is not self._waiting.get(rows[0].client):
            if rows[0] in map(row_of, buffer):
                break
            self.rows.add(rows.popleft())

    def close(self) -> None:
        for client in list(self._waiting):
            self._free(client)
        while self._unreported:
            self.rows.add(self._unreported.popleft())

    def _free(self, client: int) -> None:
        if client in self._waiting:
            if record := self._waiting.pop(client):
                record.held_s = self._env.now - (record.end_s or 0.0)
            self.roster.release(client)
