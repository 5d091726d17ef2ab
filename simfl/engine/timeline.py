"""The main loop: it advances the clock an instant at a time, and orders what happens within one."""

import math
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import count

from simfl.data.client_data import Task, TaskStreams
from simfl.engine.clock import INSTANT_S, Clock, do_nothing
from simfl.engine.evaluator import Evaluator
from simfl.engine.events import Ending, Observer, TaskScore
from simfl.engine.fleet import Experiment
from simfl.engine.server import Coordinator
from simfl.parts.base import Algorithm
from simfl.scenario.schema import Scenario
from simfl.training.lazy import Graph
from simfl.training.metrics import Metrics

FAILURES_TO_STALL = 1000
"""So many failures in a row, or ten times the concurrency if that is more, end a run."""
UPDATES_TO_STALL = 1000
"""So many updates without a version end a run, unless the fleet or the rule's settings could explain them."""
CALLS_TO_STALL = 100_000
"""So many timed calls and returns of clients in a row, in one instant or with no job in flight, end a run."""
_PLAYS_PER_SIGN_OF_LIFE = 30


class Timeline:
    def __init__(
        self, scenario: Scenario, algorithm: Algorithm, experiment: Experiment, graph: Graph, observer: Observer
    ) -> None:
        self._env = env = Clock()
        self._scenario = scenario
        self._stop_s = scenario.stop.time_s or math.inf
        self.server = server = Coordinator(env, scenario, deepcopy(algorithm), experiment, graph, observer)
        self._roster, data = server.fleet.roster, experiment.data
        self.evaluator = Evaluator(scenario, server, observer)
        self._curriculum = Curriculum(data, server, observer) if isinstance(data, TaskStreams) else None
        server.observers += [self.evaluator, *([self._curriculum] if self._curriculum else [])]
        self._observer = observer
        self._idle_calls = 0
        counts = [value for value in vars(algorithm.rule).values() if type(value) is int]  # Such as a buffer's size.
        self._most_buffered = max(UPDATES_TO_STALL, 10 * scenario.concurrency, 2 * max([server.client_count, *counts]))

    def run(self) -> Ending:
        env, server = self._env, self.server
        server.begin()
        ending, plays = self._play(0.0, quiet_until_s=0.0), count(1)
        while ending is None:
            if next(plays) % _PLAYS_PER_SIGN_OF_LIFE == 0:
                self._observer.time_passed(env.now)
            ending = self._play_on()
        if self._curriculum:
            self._curriculum.score()
        self.evaluator.evaluate()
        server.close()
        radio_j, fleet_j = server.fleet.energy_j(ending.end_s)
        server.fleet.forget_clients()
        return replace(ending, radio_energy_j=radio_j, fleet_energy_j=fleet_j)

    def _play_on(self) -> Ending | None:
        """Most instants concern only a client or a link, and the clock goes through those by itself."""
        env, alarm_s = self._env, self.server.alarms.next_s
        instant_s = env.peek()
        due_s = min(self._roster.quiet_until_s, alarm_s, self.evaluator.next_tick_s, self._stop_s)
        if due_s < instant_s:
            instant_s = min(instant_s, self._roster.next_change_s, alarm_s, self.evaluator.next_time_s, self._stop_s)
            if instant_s < env.peek():
                env.call_at(instant_s, do_nothing)
        return self._play(instant_s, quiet_until_s=due_s)

    def _play(self, instant_s: float, quiet_until_s: float) -> Ending | None:
        """The next instant that concerns the server: arrivals; availability; alarms; requests; evaluation; stop."""
        env, server = self._env, self.server
        env.needs_server = False
        instant_s, passed_s = env.run_instants(instant_s, before_s=quiet_until_s)
        if passed_s is not None:
            self._roster.pass_time(passed_s)
        if server.in_flight:
            self._idle_calls = 0
        while True:
            if ending := self._receive_arrivals() or self._change_availability() or self._ring_alarms():
                return ending
            if server.requests:
                requests, server.requests = server.requests, []
                for answer in requests:
                    answer()
            env.run_instants(instant_s)
            if not (server.arrivals or server.requests):
                break
        if self.evaluator.evaluate_if_due() and self._scenario.stop.at_target and self.evaluator.has_sustained_target():
            return self._ending("target")
        if instant_s + INSTANT_S >= self._stop_s:
            return self._ending("time")
        if env.peek() == math.inf and self._roster.next_change_s == server.alarms.next_s == math.inf:
            if self._roster.is_deserted and not server.in_flight:
                return self._ending("no client will ever be online", stalled=True)
            return self._ending("no job can finish, and none can start", stalled=True)
        return None

    # Each of these three stops wherever the run has met a limit.

    def _receive_arrivals(self) -> Ending | None:
        server = self.server
        arrivals, server.arrivals = server.arrivals, []
        if len(arrivals) > 1:
            arrivals.sort(key=lambda arrival: (arrival[0].precedence, arrival[1].client))
        for job, update in arrivals:
            if not job.outcome:  # Or a part has cancelled it, on an earlier arrival of this instant.
                server.receive(job, update)
                if ending := self._counted_out():
                    return ending
                server.refill()
        return None

    def _change_availability(self) -> Ending | None:
        server = self.server
        departed, is_anyone_back = self._roster.settle(self._env.now)
        lost = departed and [client for client in departed if client in server.in_flight]
        for client in lost:
            if job := server.slots.jobs.get(client):  # Or the version that an earlier failure released has ended it.
                server.fail(job, "went offline")
                if ending := self._counted_out():
                    return ending
        if lost or is_anyone_back:
            self._idle_calls += 1
            if ending := self._counted_out():
                return ending
            server.refill()
        return None

    def _ring_alarms(self) -> Ending | None:
        while call := self.server.alarms.take(self._env.now):
            self._idle_calls += 1
            call()
            self.server.publish_if_ready()
            if ending := self._counted_out():
                return ending
            self.server.refill()
        return None

    def _counted_out(self) -> Ending | None:
        server, stop = self.server, self._scenario.stop
        if self._idle_calls >= CALLS_TO_STALL:
            return self._ending(
                f"no job has gone on in {CALLS_TO_STALL:,} chances from call_at or returns", stalled=True
            )
        if server.failures_in_a_row >= FAILURES_TO_STALL and server.failures_in_a_row >= 10 * server.concurrency:
            outcome, failure = server.last_failure
            fate = "failed in a row" if outcome == "failed" else "in a row were cancelled before they could upload"
            cause = f"{server.failures_in_a_row} jobs {fate}, the last with: {failure}"
            return self._ending(cause, stalled=True)
        if len(server.buffer) >= self._most_buffered and not stop.uploads:
            rule = type(server.rule).__name__
            cause = f"{len(server.buffer):,} updates wait for a version, and {rule}.is_ready has not said yes"
            return self._ending(f"{cause}. If it is meant to wait for more, set stop.uploads", stalled=True)
        if len(self._roster.retired) == server.client_count:
            return self._ending("tasks")
        if stop.versions and server.version >= stop.versions:
            return self._ending("versions")
        if stop.uploads and server.uploads >= stop.uploads:
            return self._ending("uploads")
        return None

    def _ending(self, cause: str, stalled: bool = False) -> Ending:
        server = self.server
        warnings = list(dict.fromkeys([*server.warnings, *server.shared.arithmetic.warnings]))
        if not (server.version or stalled):
            warnings.append("The run stopped before its first version, so its scores are the untrained model's.")
        return Ending(
            status="stalled" if stalled else "done",
            cause=cause,
            end_s=self._env.now,
            versions=server.version,
            uploads=server.uploads,
            most_slots=max(self._scenario.concurrency, server.slots.most_taken),
            idle_limits=server.bound.idle_limits,
            warnings=warnings,
        )


class Curriculum(Observer):
    """Scores each client that has ended a task on all its tasks so far, and retires it after its last."""

    def __init__(self, data: TaskStreams, server: Coordinator, observer: Observer) -> None:
        self._data = data
        self._server = server
        self._observer = observer
        self._unscored: list[tuple[int, list[Task]]] = []

    def upload_counted(self, client: int, count: int) -> None:
        ended, into_next = divmod(count, self._data.uploads_per_task)
        if not into_next:
            self._unscored.append((client, self._data.streams[client][:ended]))
        if ended == len(self._data.streams[client]):
            self._server.slots.roster.retired.add(client)

    def job_starting(self, client: int) -> None:
        self.score(only=client)  # Under a buffered rule, the next version might come whole tasks later.

    def version_published(self) -> None:
        self.score()

    def score(self, only: int | None = None) -> None:
        server, waiting = self._server, self._unscored
        self._unscored = [each for each in waiting if only not in (None, each[0])]
        for client, tasks in (each for each in waiting if only in (None, each[0])):
            scores = server.scorer.score_tasks(server.lazy_graph, client, server.whole_model(client), tasks)
            server.lazy_graph.watch(scores, partial(self._report, server.now_s, server.version, client, tasks))

    def _report(self, time_s: float, version: int, client: int, tasks: list[Task], scores: list[Metrics]) -> None:
        for number, (task, metrics) in enumerate(zip(tasks, scores, strict=True), 1):
            score = TaskScore(
                time_s=time_s,
                version=version,
                client=client,
                after_task=len(tasks),
                task=number,
                classes=" ".join(map(str, task.classes)),
                accuracy_known=metrics["accuracy_known"],
                accuracy_unknown=metrics["accuracy"],
            )
            self._observer.task_scored(score)
