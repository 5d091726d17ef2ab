"""The server: it starts jobs, judges what arrives, and publishes versions as its rule says."""

import math
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import takewhile
from numbers import Integral

import numpy as np
from simpy import Environment

from simfl.engine import checks
from simfl.engine.curriculum import Curriculum, report_scores
from simfl.engine.events import JobRecord, Observer, Outcome
from simfl.engine.fleet import Fleet
from simfl.engine.holdings import Holdings
from simfl.engine.job import Job
from simfl.engine.parts import Algorithm, Update
from simfl.engine.routes import Routes
from simfl.engine.staleness import Policy, StalenessBound
from simfl.errors import InputError
from simfl.randomness import stream
from simfl.scenario.schema import Scenario
from simfl.training.arithmetic import is_finite
from simfl.training.lazy import Graph
from simfl.training.steps import Recipe
from simfl.training.weights import UNSET, Weights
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
        self.stop = scenario.stop
        self.frozen: frozenset[str] = frozenset()
        """The parameters that never change again, whatever a job that began earlier brings."""
        self.seed = workload.setup.seed
        self.concurrency = scenario.concurrency
        self.client_count = len(fleet)
        # A client holds one task at a time, and counts as its largest.
        sizes = [max(len(task.shard) for task in tasks) for tasks in workload.streams] or [*map(len, workload.shards)]
        self.total_shard_size, self.largest_shard_size = sum(sizes), max(sizes)
        self.routes = Routes(env, scenario)
        self.holdings = Holdings(algorithm.rule, workload, graph)
        self.is_personal = algorithm.rule.personal or self.holdings.keeps_any
        self.curriculum = Curriculum(workload.streams, scenario.tasks.rounds if scenario.tasks else 0)
        self.model = self.holdings.initial_model
        self.version = 0
        self.uploads = 0
        self.in_flight: OrderedDict[int, Job] = OrderedDict()
        """By client, the oldest first."""
        self.buffer: list[Update] = []
        """Accepted updates that are not yet part of a version, in order of arrival."""
        self.arrivals: list[Job] = []
        """Jobs whose upload ended in this instant, and which are still to be handled."""
        self.questions: list[Callable[[], None]] = []
        """Requests that reached the server in this instant."""
        self.failures_in_a_row = 0
        self.last_failure = ""
        self.bound = StalenessBound(scenario.server.max_staleness, scenario.server.on_stale)
        self._held: list[JobRecord] = []
        """Arrivals that keep their slots and clients until the next version."""
        self._owes_notices = False
        self._injected = injected = scenario.server.injected_staleness
        self._history = deque[Weights](maxlen=1 + (injected.bounds[1] if injected else 0))
        self._fleet = fleet
        self._observer = observer
        self._unreported: deque[JobRecord] = deque()
        has_statistics = bool(self.model.layout.statistics)
        self._last_uploads: dict[int, Weights] | None = {} if algorithm.rule.personal and has_statistics else None
        """A client's own model gets its statistics from here, if the rule's arithmetic has left them out."""
        self.warnings: dict[str, None] = {}
        graph.upcoming, graph.seed = self._upcoming_models, self.seed
        for part in algorithm.parts:
            checks.check_columns(part)
            part.on_start(self)
        self._history.append(self.model)

    @property
    def lr(self) -> float:
        """The learning rate of a job that starts now."""
        decay = self.train.lr_decay
        count = self.uploads if decay and decay.per == "upload" else self.version
        return self.train.at_version(self.version).lr * (decay.factor**count if decay else 1.0)

    def slowness(self, client: int) -> float:
        """The client's time for a plain step, as a share of the slowest client's."""
        return self._plain_step_s[client] / self._longest_step_s

    @cached_property
    def _plain_step_s(self) -> list[float]:
        size, setup_of = min(self.train.batch_size, self.largest_shard_size), self.workload.setup_of
        clients = map(self._fleet.__getitem__, range(self.client_count))
        return [each.board.step_s(Recipe(setup_of(each.number).model), size) * each.slowdown for each in clients]

    @cached_property
    def _longest_step_s(self) -> float:
        return max(self._plain_step_s)

    def model_for(self, client: int) -> Weights:
        model = self.algorithm.rule.model_for(self, client)
        if not isinstance(model, Weights):
            raise InputError(f"{type(self.algorithm.rule).__name__}.model_for must return weights.")
        if model.layout.statistics and model.statistics.is_unsettled:
            return model.as_model((self._last_uploads or {}).get(client, self.model))
        return model

    def served_models(self) -> list[Weights]:
        """The global model alone, or each client's own."""
        return list(map(self.whole_model, range(self.client_count))) if self.is_personal else [self.model]

    def whole_model(self, client: int) -> Weights:
        """For evaluation alone: what the client would download, with what it keeps."""
        return self.holdings.whole(client, self.model_for(client))

    def score_ended_tasks(self, only: int | None = None) -> None:
        """Each client that has ended a task is scored on all its tasks so far."""
        for client, ended in self.curriculum.take_unscored(only):
            met = self.workload.streams[client][:ended]
            scores = self.workload.score_tasks(client, self.whole_model(client), met)
            self.graph.watch(
                scores, partial(report_scores, self._observer, float(self.env.now), self.version, client, met)
            )

    def random(self, purpose: str, *keys: int) -> np.random.Generator:
        """A random stream for the rule. The same purpose and keys give the same numbers."""
        return stream(self.seed, f"server: {purpose}", *keys)

    def never_drop(self, limit: int, policy: Policy) -> int:
        """For a rule that has a bound of its own. The scenario's wins, but as `wait` if it says `drop`."""
        if self.bound.limit is not None:
            limit, policy = self.bound.limit, "wait" if self.bound.policy == "drop" else self.bound.policy
        self.bound = StalenessBound(limit, policy, has_acted=True)
        return limit

    def restart(self, job: Job) -> None:
        """Give up a job in flight, and start its client again from the current model."""
        job.record.failure = "restarted"
        self._end(job, "failed", keeps_client=True)
        self._dispatch(job.client.number)

    @property
    def vacancies(self) -> int:
        rule, free = self.algorithm.rule, self.concurrency - len(self.in_flight)
        if not isinstance(wanted := rule.vacancies(self), Integral) and wanted != math.inf:
            raise InputError(f"{type(rule).__name__}.vacancies must return a whole number, not {wanted!r}.")
        if wanted > free:
            self.warnings[
                f"{type(rule).__name__}.vacancies asks for more jobs than server.concurrency allows, so fewer start. "
                "Raise server.concurrency."
            ] = None
        return min(wanted, free - len(self._held))

    def refill(self) -> None:
        for _ in range(self.vacancies):
            if (client := self._fleet.roster.take(self.env.now)) is None:
                break
            self._dispatch(client)

    def receive(self, job: Job) -> None:
        self.uploads += 1
        record = job.record
        record.arrival_s = self.env.now
        record.staleness = staleness = self.version - job.start_version
        if self.bound.drops(staleness):
            self.curriculum.count_upload(record.client)
            self._end(job, "dropped")
        elif not self.graph.holds(is_finite, job.model):
            job.client.state = {}  # What it remembers of this job would spoil all its later ones.
            self.fail(job, "non-finite upload")
            return
        else:
            self.curriculum.count_upload(record.client)
            self.holdings.keep(record.client, job.model)
            update = self._update_of(job, staleness)
            if self._last_uploads is not None:
                self._last_uploads[record.client] = update.model
            for part in self.algorithm.parts:
                part.on_arrival(self, update)
            self.buffer.append(update)
            self._end(job, "applied")
            self.failures_in_a_row = 0
        self._publish_if_ready()

    def fail(self, job: Job, cause: str) -> None:
        self.failures_in_a_row += 1
        self.last_failure = job.record.failure = cause
        self._end(job, "failed")
        self._publish_if_ready()

    def send_notices(self) -> None:
        """Interrupt the jobs that the latest version has brought to the bound."""
        while self._owes_notices:  # A failure here may release another version.
            self._owes_notices = False
            stragglers = takewhile(lambda job: self.bound.is_reached_by(self._staleness(job)), self.in_flight.values())
            for job in sorted(stragglers, key=lambda job: job.client.number):
                if job.record.end_s is None and not job.interrupt():
                    self.fail(job, "interrupted")

    def close(self) -> None:
        """End the jobs in flight as unfinished. A partial buffer is not aggregated."""
        for _, job in sorted(self.in_flight.items()):
            self._end(job, "unfinished")
        self._release_held()
        while self._unreported:
            self._observer.job_ended(self._unreported.popleft())

    def _dispatch(self, client: int) -> None:
        self.score_ended_tasks(client)  # Under a buffered rule, the next version might come whole tasks later.
        self.in_flight[client] = job = Job(self, self._fleet[client], *self._starting_point(client))
        for part in self.algorithm.parts:
            part.on_dispatch(self, job)

    def _update_of(self, job: Job, staleness: int) -> Update:
        has_merged = job.origin is not job.start_model
        return Update(
            client=job.client.number,
            model=job.sent,
            start_model=Weights(self.holdings.sent_part(job.origin), job.sent.layout) if has_merged else job.received,
            start_version=job.start_version,
            staleness=staleness,
            shard_size=job.batches.shard_size,
            steps=job.steps_done,
            lr=job.lr,
            notes=job.notes,
            record=job.record,
            attachments=job.attachments,
            received=job.received if has_merged else None,
        )

    def _starting_point(self, client: int) -> tuple[int, Weights]:
        """The version and the model that a new job gets."""
        if not self._injected:
            return self.version, self.model_for(client)
        low, high = self._injected.bounds
        drawn = stream(self.seed, "injected staleness", client, self._fleet[client].jobs_started).integers(
            low, high + 1
        )
        lag = min(int(drawn), self.version)
        return self.version - lag, self._history[-1 - lag]

    def _staleness(self, job: Job) -> int:
        return self.version - job.start_version

    def _is_blocked(self) -> bool:
        if self.algorithm.rule.is_synchronous:  # A round waits for its stragglers anyway.
            return False
        oldest = next(iter(self.in_flight.values()), None)
        return oldest is not None and self.bound.is_reached_by(self._staleness(oldest))

    def _end(self, job: Job, outcome: Outcome, keeps_client: bool = False) -> None:
        job.end()
        job.record.outcome = outcome
        del self.in_flight[job.client.number]
        if outcome == "applied" and (self._is_blocked() or self.algorithm.rule.holds_arrivals):
            self._held.append(job.record)
        elif not keeps_client:
            self._release(job.client.number)
        self._unreported.append(job.record)

    def _release_held(self) -> None:
        for record in self._held:
            record.held_s = self.env.now - (record.end_s or 0.0)
            self._release(record.client)
        self._held.clear()

    def _release(self, client: int) -> None:
        if not self.curriculum.has_finished(client):
            self._fleet.roster.release(client)

    def _publish(self) -> None:
        updates, self.buffer = self.buffer, []
        self.model = checks.aggregate(self.algorithm.rule, self, updates).taking(self.frozen, self.model)
        self.graph.start(self.model)
        self._history.append(self.model)
        self.version += 1
        for update in updates:
            update.record.applied_s = self.env.now
            update.record.weight = None if update.weight is UNSET else update.weight
        self._release_held()
        self.score_ended_tasks()
        for part in reversed(self.algorithm.parts):  # The rule last, since it may start jobs.
            part.on_version(self)
        self._owes_notices = self._is_blocked() and self.bound.policy == "interrupt"

    def _publish_if_ready(self) -> None:
        rule = self.algorithm.rule
        was_blocked = self._held and not rule.holds_arrivals
        if self.buffer and not self._is_blocked() and (was_blocked or checks.is_ready(rule, self)):
            self._publish()
        # Rows go out in order of ending, so a buffered update holds back the rows behind it.
        oldest_buffered = self.buffer[0].record if self.buffer else None
        while self._unreported and self._unreported[0] is not oldest_buffered:
            self._observer.job_ended(self._unreported.popleft())

    def _upcoming_models(self) -> Iterator[Weights]:
        outlooks = [job.outlook for job in self.in_flight.values() if not self.bound.would_drop(self._staleness(job))]
        return (model for _, model in sorted(outlooks, key=lambda outlook: outlook[0]))
