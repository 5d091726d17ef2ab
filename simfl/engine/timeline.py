"""The main loop: it advances the clock an instant at a time, and orders what happens within one."""

import math
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from itertools import count

from simpy import Environment

from simfl.devices.profiles import Profile
from simfl.devices.traces.library import TraceLibrary
from simfl.engine.clock import INSTANT_S, Ticks, run_instant
from simfl.engine.evaluation import Evaluator
from simfl.engine.events import Ending, Observer
from simfl.engine.fleet import Fleet
from simfl.engine.parts import Algorithm
from simfl.engine.server import Server
from simfl.scenario.schema import Scenario
from simfl.training.lazy import Graph
from simfl.training.workload import Workload

FAILURES_TO_STALL = 1000
"""So many failures in a row, or ten times the concurrency if that is more, end a run."""
UPDATES_TO_STALL = 1000
"""So many updates without a version end a run, unless the fleet or the rule's settings could explain them."""
_INSTANTS_PER_SIGN_OF_LIFE = 1000


class Timeline:
    def __init__(
        self,
        scenario: Scenario,
        algorithm: Algorithm,
        profiles: Mapping[str, Profile],
        traces: TraceLibrary,
        workload: Workload,
        graph: Graph,
        observer: Observer,
    ) -> None:
        self._env = Environment(initial_time=0.0)
        self._scenario = scenario
        self._stop_s = scenario.stop.time_s or math.inf
        self._fleet = fleet = Fleet(scenario, profiles, traces, workload)
        self._roster = fleet.roster
        self.server = Server(self._env, scenario, deepcopy(algorithm), fleet, workload, graph, observer)
        self._evaluator = Evaluator(scenario.evaluation_grid, self.server, observer)
        period_s = algorithm.rule.trigger_period_s()
        self._triggers = Ticks(period_s) if period_s else None
        self._observer = observer
        counts = [value for value in vars(algorithm.rule).values() if type(value) is int]  # Such as a buffer's size.
        self._most_buffered = max(UPDATES_TO_STALL, 10 * scenario.concurrency, 2 * max([len(fleet), *counts]))

    def run(self) -> Ending:
        env, server = self._env, self.server
        self._refill()
        instant_s, instants = 0.0, count(1)
        while (ending := self._play(instant_s)) is None:
            if next(instants) % _INSTANTS_PER_SIGN_OF_LIFE == 0:
                self._observer.time_passed(instant_s)
            instant_s = min(self._next_event_s(), self._evaluator.next_time_s, self._stop_s)
            if instant_s < env.peek():
                env.timeout(instant_s - env.now)
        server.score_ended_tasks()
        self._evaluator.evaluate()
        server.close()
        radio_j, fleet_j = self._fleet.energy_j(ending.end_s)
        return replace(ending, radio_energy_j=radio_j, fleet_energy_j=fleet_j)

    def _play(self, instant_s: float) -> Ending | None:
        """One instant: arrivals; availability changes; the trigger; requests; evaluation; stop."""
        env, server = self._env, self.server
        run_instant(env, instant_s)
        while True:
            if ending := self._receive_arrivals() or self._change_availability():
                return ending
            if self._triggers and self._triggers.take(env.now):
                server.refill()
            questions, server.questions = server.questions, []
            for answer in questions:
                answer()
            run_instant(env, instant_s)
            if not (server.arrivals or server.questions):
                break
        target = self._scenario.target if self._scenario.stop.at_target else None
        if self._evaluator.evaluate_if_due() and target and self._evaluator.is_sustained(target):
            return self._ending("target")
        if instant_s + INSTANT_S >= self._stop_s:
            return self._ending("time")
        if self._next_event_s() == math.inf:
            if self._roster.is_deserted and not server.in_flight:
                return self._ending("no client will ever be online", stalled=True)
            return self._ending("no job can finish, and none can start", stalled=True)
        return None

    def _next_event_s(self) -> float:
        can_start = self._triggers and self.server.vacancies > 0 and self._roster.may_have_anyone
        trigger_s = self._triggers.next_s if self._triggers and can_start else math.inf
        return min(self._env.peek(), self._roster.next_change_s, trigger_s)

    def _refill(self) -> None:
        self.server.send_notices()
        if not self._triggers:
            self.server.refill()

    def _receive_arrivals(self) -> Ending | None:
        server = self.server
        arrivals, server.arrivals = server.arrivals, []
        for job in sorted(arrivals, key=lambda job: job.client.number):
            if job.record.end_s is not None:  # An earlier arrival of this instant had it restarted.
                continue
            server.receive(job)
            if ending := self._counted_out():
                return ending
            self._refill()
        return None

    def _change_availability(self) -> Ending | None:
        server = self.server
        departed, is_anyone_back = self._roster.settle(self._env.now)
        lost = [client for client in departed if client in server.in_flight]
        for client in lost:
            job = server.in_flight.get(client)
            if job is None:  # The version that an earlier failure released has ended it.
                continue
            server.fail(job, "went offline")
            if ending := self._counted_out():
                return ending
        if lost or is_anyone_back:
            self._refill()
        return None

    def _counted_out(self) -> Ending | None:
        server, stop = self.server, self._scenario.stop
        if server.failures_in_a_row >= max(FAILURES_TO_STALL, 10 * server.concurrency):
            cause = f"{server.failures_in_a_row} jobs failed in a row, the last with: {server.last_failure}"
            return self._ending(cause, stalled=True)
        if len(server.buffer) >= self._most_buffered and not stop.uploads:
            rule = type(server.algorithm.rule).__name__
            cause = f"{len(server.buffer):,} updates wait for a version, and {rule}.is_ready has not said yes"
            return self._ending(f"{cause}. If it is meant to wait for more, set stop.uploads", stalled=True)
        if server.curriculum.is_over:
            return self._ending("tasks")
        if stop.versions and server.version >= stop.versions:
            return self._ending("versions")
        if stop.uploads and server.uploads >= stop.uploads:
            return self._ending("uploads")
        return None

    def _ending(self, cause: str, stalled: bool = False) -> Ending:
        server = self.server
        warnings = list(server.warnings)
        if not (server.version or stalled):
            warnings.append("The run stopped before its first version, so its accuracy is the untrained model's.")
        return Ending(
            status="stalled" if stalled else "done",
            cause=cause,
            end_s=self._env.now,
            versions=server.version,
            uploads=server.uploads,
            idle_limits=server.bound.idle_limits,
            warnings=warnings,
        )
