"""The server's side of a run: it starts jobs, judges what arrives, and publishes versions as its rule says."""

import math
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import islice, takewhile
from numbers import Real

import numpy as np

from simfl.engine.boundary import Assignment, Downloads, LocalParameters, Surroundings, check_steps, is_whole
from simfl.engine.clock import Alarms, Clock
from simfl.engine.events import Observer
from simfl.engine.fleet import Experiment, Fleet
from simfl.engine.hooks import Hooks
from simfl.engine.job import ClientJob
from simfl.engine.rows import Rows
from simfl.engine.slots import Slots, StalenessBound
from simfl.engine.steps import StepCatalogue
from simfl.errors import InputError
from simfl.parts.base import Algorithm
from simfl.parts.views import Job, Network, Numerics, Outcome, Policy, Reply, Server, Update, narrowed, row_of
from simfl.randomness import stream
from simfl.scenario.schema import Scenario
from simfl.training.arithmetic import is_finite
from simfl.training.lazy import Graph, Lazy
from simfl.training.weights import UNSET, Weights, as_next_model


class Coordinator(Server):
    """Parts get its `view`, and jobs use it as their `Port`."""

    def __init__(
        self,
        env: Clock,
        scenario: Scenario,
        algorithm: Algorithm,
        experiment: Experiment,
        graph: Graph,
        observer: Observer,
    ) -> None:
        self._env = env
        self._data, self._models = data, models = experiment.data, experiment.models
        self._seed = models.setup.seed
        self.fleet = fleet = Fleet(env, scenario, experiment)
        self.algorithm = algorithm
        self._hooks = Hooks(algorithm)
        self.scorer = experiment.scorer
        self.lazy_graph = graph
        graph.upcoming, graph.seed = self._upcoming_models, self._seed
        self.view: Server = narrowed(self, Server)
        self.observers = [observer]
        self.slots = Slots(env, fleet.roster, Rows(graph, observer))
        self.alarms = Alarms()
        self.bound = StalenessBound(scenario.server.max_staleness, scenario.server.on_stale)
        self.arrivals: list[tuple[ClientJob, Update]] = []
        """The uploads that ended in this instant, and are still to be handled."""
        self.requests: list[Callable[[], None]] = []
        """The answers to the requests that reached the server in this instant, which are still to be given."""
        self.failures_in_a_row = 0
        self.last_failure: tuple[Outcome, str] = "failed", ""
        self.warnings: dict[str, None] = {}
        self._has_begun = self._owes_notices = False

        initial = models.initial_weights(graph)
        self._local = LocalParameters(algorithm.rule, initial)
        if (algorithm.upload or algorithm.download) and not self._local.sent_part(initial[0]).layout.entries:
            raise InputError("nothing travels under this rule, so a codec has nothing to encode. Leave it out.")
        self._downloads = Downloads(self.view, algorithm.rule, scenario.server.injected_staleness, self._seed)
        self.shared = Surroundings(
            env=env,
            graph=graph,
            numerics=narrowed(graph, Numerics),
            algorithm=algorithm,
            models=models,
            hooks=self._hooks,
            steps=StepCatalogue(algorithm, models),
            train=scenario.train,
            local=self._local,
        )

        self.rule = algorithm.rule
        self.model = self._local.sent_part(initial[0])
        self.version = self.uploads = 0
        self.buffer = []
        self.in_flight = self.slots.views
        self.frozen = frozenset()
        self.concurrency = scenario.concurrency
        self.client_count = len(fleet)
        self.total_shard_size = sum(data.shard_sizes)
        self.is_personal = algorithm.rule.personal or self._local.keeps_any
        self.train = scenario.train
        self._train_now = scenario.train.at_version(0)
        self._has_schedule = self._train_now is not scenario.train
        self.stop = scenario.stop
        self.workload = narrowed(models, Network)
        self.graph = self.shared.numerics

    # What parts may use. `Server` describes each.

    @property
    def now_s(self) -> float:
        return float(self._env.now)

    @property
    def free_slots(self) -> int:
        return max(0, self.concurrency - self.slots.taken) if self.slots.roster.may_have_anyone else 0

    @property
    def held(self) -> list[int]:
        return list(self.slots.held_by_part)

    def start(self, client: int, steps: int | None = None) -> Job:
        if not self._has_begun:
            raise InputError("no job can start before every part has had on_start. Use server.call_at(0, ...).")
        if not self.is_free(client):
            raise InputError(f"client {client} cannot start a job: it is busy, held or offline. See server.is_free.")
        check_steps(steps, "server.start")
        device = self.fleet[client := int(client)]
        for observer in self.observers:
            observer.job_starting(client)
        version, model = self._downloads.for_new_job(client, device.jobs_started)
        assignment = Assignment(
            version=version,
            model=model,
            frozen=self.frozen,
            lr=self._lr(),
            steps=self._train_now.steps if steps is None else steps,
            epochs=self._train_now.epochs,
            schedule_version=self.version,
            shard=self._data.shard(client, device.uploads),
            tasks=self._data.tasks(client, device.uploads),
        )
        self.slots.enter(client, job := ClientJob(assignment, device, self, self.shared))
        view = job.view
        for on_dispatch in self._hooks.on_dispatch:
            on_dispatch(self.view, view)
        return view

    def start_selected(self, count: int) -> None:
        if count <= 0:
            return
        selector = self.algorithm.selector
        picks = selector.select(self.view, count)
        if not isinstance(picks, list) and (picks is None or is_whole(picks)):
            raise InputError(f"{type(selector).__name__}.select must return a list of clients, not {picks}.")
        started = [*map(self.start, islice(picks, count))]
        if len(started) < count and self.slots.roster.may_have_anyone:
            self.slots.roster.awaits_returns = True

    def cancel(self, job: Job, cause: str = "cancelled", *, as_failure: bool = False) -> None:
        if not job.outcome:
            self._end(self.slots.jobs[job.client], "failed" if as_failure else "cancelled", str(cause) or "cancelled")

    def hold(self, client: int) -> None:
        self._env.needs_server = True
        self.slots.hold(self._checked(client))

    def release(self, client: int) -> None:
        self.slots.release(client)

    def call_at(self, time_s: float, function: Callable[[Server], None]) -> Callable[[], None]:
        if not (isinstance(time_s, Real) and time_s >= 0 and callable(function)):
            raise InputError("server.call_at takes a time in seconds, and a function of the server.")
        self._env.needs_server = True
        return self.alarms.add(max(float(time_s), self.now_s), partial(function, self.view))

    def is_free(self, client: int) -> bool:
        self._env.needs_server = True  # A routine may have kept the server, and this may change the roster.
        return self.slots.roster.is_free(self._checked(client), self._env.now)

    def free_clients(self) -> list[int]:
        return list(filter(self.is_free, range(self.client_count)))

    def draw_clients(self, count: int, without: Collection[int] = ()) -> list[int]:
        self._env.needs_server = True
        return self.slots.roster.draw(count, without, self._env.now)

    def group_of(self, client: int) -> str:
        return self.fleet[client].group

    def shard_size(self, client: int) -> int:
        return self._data.shard_sizes[client]

    def step_s(self, client: int) -> float:
        device, models = self.fleet[client], self._models
        batch_size = min(self.train.batch_size, self._data.largest_shard_size)
        price = device.board.step_price(models.plain_step(models.setup_of(client).model), batch_size)
        return price.seconds * device.slowdown

    def staleness_bound(self) -> tuple[int | None, Policy]:
        self.bound.has_acted = True  # The part may act on it, so no other bound is sure to give the same run.
        return self.bound.limit, self.bound.policy

    def set_staleness_bound(self, limit: int | None, policy: Policy) -> None:
        if policy not in ("drop", "wait", "interrupt"):
            raise InputError(f"a staleness policy is drop, wait or interrupt, not {policy!r}.")
        self.bound = StalenessBound(limit, policy, has_acted=self.bound.has_acted or limit is not None)

    def score_tasks(self, client: int, model: Weights, count: int) -> Lazy[list[dict[str, float]]]:
        tasks = self._data.tasks(client, self.fleet[client].uploads)[:count]
        scores = self.scorer.score_tasks(self.lazy_graph, client, self._local.whole(client, model), tasks)
        self.lazy_graph.start(scores)
        return scores

    def random(self, purpose: str, *keys: int) -> np.random.Generator:
        return stream(self._seed, f"server: {purpose}", *keys)

    def warn(self, message: str) -> None:
        self.warnings[str(message)] = None

    # What jobs may use. `Port` describes each.

    def ask(self, answer: Callable[[], None]) -> None:
        self.requests.append(answer)
        self._env.needs_server = True

    def newer_model(self, client: int, version: int) -> Reply | None:
        return Reply(self.version, self._downloads.latest(client)) if self.version > version else None

    def deliver(self, update: Update) -> None:
        self.arrivals.append((self.slots.jobs[update.client], update))
        self._env.needs_server = True

    # What the timeline uses.

    def begin(self) -> None:
        for part in self.algorithm.parts:
            part.on_start(self.view)
        self._downloads.add_version(self.model)
        self._has_begun = True
        self.refill()

    def refill(self) -> None:
        """Interrupt the jobs that the latest version has brought to the bound, and start those that the rule wants."""
        while self._owes_notices:  # A failure here may release another version.
            self._owes_notices = False
            stragglers = takewhile(self._is_at_bound, self.rule.jobs_left_behind(self.view))
            for job in [self.slots.jobs[client] for client in sorted(job.client for job in stragglers)]:
                if not job.outcome and not job.interrupt():
                    self.fail(job, "interrupted")
        if not is_whole(wanted := self.rule.vacancies(self.view)) and wanted != math.inf:
            raise InputError(f"{type(self.rule).__name__}.vacancies must return a whole number, not {wanted!r}.")
        if wanted <= 0:
            return
        if wanted > self.concurrency - len(self.in_flight):
            name, advice = type(self.rule).__name__, "so fewer start. Raise server.concurrency."
            self.warn(f"{name}.vacancies asks for more jobs than server.concurrency allows, {advice}")
        if (count := min(wanted, self.concurrency - self.slots.taken)) > 0:
            extra_count = 0
            for extra_starts in self._hooks.extra_starts:
                extra_count += extra_starts(self.view, count)
            self.start_selected(count + extra_count)

    def receive(self, job: ClientJob, update: Update) -> None:
        self.uploads += 1
        device, record = self.fleet[update.client], job.record
        record.arrival_s, update.duration_s = self._env.now, self._env.now - record.start_s
        record.staleness = update.staleness = self.version - update.start_version
        is_dropped = self.bound.drops(update.staleness)
        if not (is_dropped or self._is_finite(job, update)):
            device.state = {}  # What it remembers of this job would spoil all its later ones.
            self.fail(job, "non-finite upload")
            return
        device.uploads += 1
        for observer in self.observers:
            observer.upload_counted(update.client, device.uploads)
        if not is_dropped:
            self._local.keep(update.client, job.model)
            self._downloads.add_upload(update)
            self.slots.rows.expect_loss(record, update.train_loss)
            for observer in self.observers:
                observer.update_accepted(update.train_loss, job.trainer.samples)
            job.outcome = "applied"  # Already, so that a part which cancels all that is in flight leaves it alone.
            for on_arrival in self._hooks.on_arrival:
                on_arrival(self.view, update)
            self.buffer.append(update)
            self.failures_in_a_row = 0
        self._end(job, "dropped" if is_dropped else "applied")
        self.publish_if_ready()

    def fail(self, job: ClientJob, cause: str) -> None:
        self._end(job, "failed", cause)
        self.publish_if_ready()

    def publish_if_ready(self) -> None:
        if self.buffer and not self._is_blocked() and (self.slots.held_by_bound or self._is_ready()):
            self._publish()
        self.slots.report(self.buffer)

    def close(self) -> None:
        """End the jobs in flight as unfinished. A partial buffer is not aggregated."""
        for client, job in sorted(self.slots.jobs.items()):
            job.end("unfinished")
            self.slots.leave(client)
        self.slots.close()

    def served_models(self) -> list[Weights]:
        """The global model alone, or each client's own."""
        return list(map(self.whole_model, range(self.client_count))) if self.is_personal else [self.model]

    def whole_model(self, client: int) -> Weights:
        """For evaluation alone: what the client would download, with what it keeps."""
        return self._local.whole(client, self._downloads.latest(client))

    def _checked(self, client: int) -> int:
        if not (is_whole(client) and 0 <= client < self.client_count):
            raise InputError(f"{client!r} is no client. They are numbered from 0 to {self.client_count - 1}.")
        return int(client)

    def _lr(self) -> float:
        """The learning rate of a job that starts now."""
        decay = self.train.lr_decay
        count = self.uploads if decay and decay.per == "upload" else self.version
        return self._train_now.lr * (decay.factor**count if decay else 1.0)

    def _is_finite(self, job: ClientJob, update: Update) -> bool:
        holds = self.lazy_graph.holds
        return holds(is_finite, job.model) and (not self.algorithm.upload or holds(is_finite, update.model))

    def _is_at_bound(self, job: Job) -> bool:
        return self.bound.is_reached_by(self.version - job.start_version)

    def _is_blocked(self) -> bool:
        """Whether a straggler keeps the next version back."""
        for job in self.rule.jobs_left_behind(self.view):
            if not job.outcome:
                return self._is_at_bound(job)
        return False

    def _is_ready(self) -> bool:
        if (answer := self.rule.is_ready(self.view)) is None:
            raise InputError(f"{type(self.rule).__name__}.is_ready must return True or False.")
        return bool(answer)

    def _end(self, job: ClientJob, outcome: Outcome, failure: str | None = None) -> None:
        view = job.view
        job.end(outcome, failure)
        if failure:
            self.failures_in_a_row, self.last_failure = self.failures_in_a_row + 1, (outcome, failure)
        client = job.record.client
        if outcome == "applied" and self._is_blocked() and client not in self.slots.held_by_part:
            self.slots.held_by_bound.append(client)
        self.slots.leave(client)
        for on_job_end in self._hooks.on_job_end:
            on_job_end(self.view, view)

    def _publish(self) -> None:
        updates = list(self.buffer if self.slots.held_by_bound else self.rule.updates_to_publish(self.view))
        taken = set(updates)
        self.buffer = [update for update in self.buffer if update not in taken]
        self.model = self._aggregate(updates).taking(self.frozen, self.model)
        self.lazy_graph.start(self.model)
        self._downloads.add_version(self.model)
        self.version += 1
        if self._has_schedule:
            self._train_now = self.train.at_version(self.version)
        for update in updates:
            if record := row_of(update):
                record.applied_s, record.weight = self._env.now, None if update.weight is UNSET else update.weight
        self.slots.release_from_bound()
        for observer in self.observers:
            observer.version_published()
        for on_version in self._hooks.on_version:
            on_version(self.view)
        self._owes_notices = self._is_blocked() and self.bound.policy == "interrupt"

    def _aggregate(self, updates: list[Update]) -> Weights:
        model, name = self.rule.aggregate(self.view, updates), type(self.rule).__name__
        if not isinstance(model, Weights):
            raise InputError(f"{name}.aggregate must return the next model, not {type(model).__name__}.")
        for update in updates:
            if not isinstance(update.weight, (float, Real)):
                advice = "Get a lazy one with server.graph.read."
                raise InputError(f"{name}.aggregate must set update.weight to a number. {advice}")
        return as_next_model(model, self.model, updates)

    def _upcoming_models(self) -> Iterator[Weights]:
        jobs = (job for job in self.slots.jobs.values() if not self.bound.would_drop(self.version - job.start_version))
        return (model for _, model in sorted((job.trainer.outlook for job in jobs), key=lambda outlook: outlook[0]))
