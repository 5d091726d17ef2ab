"""The server: it starts jobs, judges what arrives, and publishes versions as its rule says."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np
from simpy import Environment

from simfl.engine.events import JobRecord, Observer, Outcome
from simfl.engine.fleet import Fleet
from simfl.engine.job import Job
from simfl.engine.parts import Algorithm, Update
from simfl.engine.sharing import SharedLink
from simfl.randomness import stream
from simfl.scenario.schema import Scenario
from simfl.training.arithmetic import is_finite
from simfl.training.lazy import Graph
from simfl.training.weights import Weights
from simfl.training.workload import Workload


class Server:
    def __init__(
        self,
        env: Environment,
        scenario: Scenario,
        algorithm: Algorithm,
        fleet: Fleet,
        workload: Workload,
        graph: Graph,
        observer: Observer,
    ) -> None:
        self.env = env
        self.algorithm = algorithm
        self.workload = workload
        self.graph = graph
        self.train = scenario.train
        self.seed = workload.setup.seed
        self.concurrency = scenario.concurrency
        self.client_count = len(fleet)
        ingress, egress = scenario.server.ingress_bytes_per_s, scenario.server.egress_bytes_per_s
        self.ingress = SharedLink(env, ingress) if ingress else None
        self.egress = SharedLink(env, egress) if egress else None
        self.model = workload.initial_model(graph)
        self.version = 0
        self.uploads = 0
        self.in_flight: dict[int, Job] = {}
        self.buffer: list[Update] = []
        """Accepted updates that are not yet part of a version, in order of arrival."""
        self.arrivals: list[Job] = []
        """Jobs whose upload ended in this instant, and which are still to be handled."""
        self.questions: list[Callable[[], None]] = []
        """Requests that reached the server in this instant."""
        self.failures_in_a_row = 0
        self.last_failure = ""
        self._max_staleness = scenario.server.max_staleness
        self._fleet = fleet
        self._observer = observer
        self._unreported: deque[JobRecord] = deque()
        graph.upcoming = self._upcoming_models

    def shard_size(self, client: int) -> int:
        return len(self.workload.shards[client])

    def model_for(self, client: int) -> Weights:
        return self.algorithm.rule.model_for(self, client)

    def served_models(self) -> list[Weights]:
        """The global model alone, or each client's own."""
        if self.algorithm.rule.personal:
            return [self.model_for(client) for client in range(self.client_count)]
        return [self.model]

    def random(self, purpose: str, *keys: int) -> np.random.Generator:
        """A random stream for the rule. The same purpose and keys give the same numbers."""
        return stream(self.seed, f"server: {purpose}", *keys)

    def refill(self) -> None:
        vacancies = min(self.algorithm.rule.vacancies(self), self.concurrency - len(self.in_flight))
        for _ in range(vacancies):
            if (client := self._fleet.roster.take(self.env.now)) is None:
                break
            self.in_flight[client] = Job(self, self._fleet[client])

    def receive(self, job: Job) -> None:
        self.uploads += 1
        record = job.record
        record.arrival_s = self.env.now
        record.staleness = staleness = self.version - job.start_version
        if self._is_too_stale(job):
            self._end(job, "dropped")
        elif not self.graph.holds(is_finite, job.model):
            self.fail(job, "non-finite upload")
            return
        else:
            client = record.client
            size = self.shard_size(client)
            self.buffer.append(Update(client, job.model, job.start_model, job.start_version, staleness, size, record))
            self._end(job, "applied")
            self.failures_in_a_row = 0
        self._publish_if_ready()

    def fail(self, job: Job, cause: str) -> None:
        self.failures_in_a_row += 1
        self.last_failure = job.record.failure = cause
        self._end(job, "failed")
        self._publish_if_ready()

    def close(self) -> None:
        """End the jobs in flight as unfinished. A partial buffer is not aggregated."""
        for _, job in sorted(self.in_flight.items()):
            self._end(job, "unfinished")
        while self._unreported:
            self._observer.job_ended(self._unreported.popleft())

    def _is_too_stale(self, job: Job) -> bool:
        return self._max_staleness is not None and self.version - job.start_version > self._max_staleness

    def _end(self, job: Job, outcome: Outcome) -> None:
        job.end()
        job.record.outcome = outcome
        del self.in_flight[job.client.number]
        self._fleet.roster.release(job.client.number)
        self._unreported.append(job.record)

    def _publish_if_ready(self) -> None:
        rule = self.algorithm.rule
        if self.buffer and rule.is_ready(self):
            updates, self.buffer = self.buffer, []
            self.model = rule.aggregate(self, updates)
            self.graph.start(self.model)
            self.version += 1
            for update in updates:
                update.record.applied_s = self.env.now
                update.record.weight = update.weight
        # Rows go out in order of ending, so a buffered update holds back the rows behind it.
        oldest_buffered = self.buffer[0].record if self.buffer else None
        while self._unreported and self._unreported[0] is not oldest_buffered:
            self._observer.job_ended(self._unreported.popleft())

    def _upcoming_models(self) -> Iterator[Weights]:
        outlooks = [job.outlook for job in self.in_flight.values() if not self._is_too_stale(job)]
        return (model for _, model in sorted(outlooks, key=lambda outlook: outlook[0]))
