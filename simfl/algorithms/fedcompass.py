"""FedCompass (Li et al., 2024): give each job as many steps as let it arrive together with a group of others."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic import Field, NonNegativeFloat, PositiveFloat, PrivateAttr

from simfl.parts import Count, InputError, Job, Server, ServerRule, Update, Weights

_ROUNDING = 1e-9


@dataclass(eq=False, kw_only=True)
class Group:
    expected_s: float
    latest_s: float
    fastest_step_s: float
    running: set[int] = field(default_factory=set)
    arrived: list[Update] = field(default_factory=list)


class FedCompass(ServerRule):
    """Each group makes one version:  w += sum alpha (u_i + 1)^-0.5 delta_i / m."""

    columns = ("arrival_group_s",)

    min_steps: Count = 20
    max_steps: Count = 100
    tolerance: float = Field(1.5, ge=1)
    alpha: PositiveFloat = 0.9
    exponent: NonNegativeFloat = 0.5

    _step_s: dict[int, float] = PrivateAttr(default_factory=dict)
    """Over the whole round trip."""
    _groups: list[Group] = PrivateAttr(default_factory=list)
    _group_of: dict[int, Group] = PrivateAttr(default_factory=dict)
    _late: list[Update] = PrivateAttr(default_factory=list)
    _due: set[Update] = PrivateAttr(default_factory=set)
    _to_reassign: list[int] = PrivateAttr(default_factory=list)

    def model_post_init(self, context: Any) -> None:
        if self.min_steps > self.max_steps:
            raise InputError(f"min_steps is {self.min_steps}, which is more than max_steps, {self.max_steps}.")

    def on_start(self, server: Server) -> None:
        if server.concurrency < server.client_count:
            server.warn(f"FedCompass keeps all {server.client_count} clients busy, whatever server.concurrency says.")
        server.concurrency = server.client_count

    def on_dispatch(self, server: Server, job: Job) -> None:
        job.total_steps = self.max_steps
        if step_s := self._step_s.get(job.client):
            group, job.total_steps = self._join(server.now_s, step_s) or self._open(server, step_s)
            group.running.add(job.client)
            group.fastest_step_s = min(group.fastest_step_s, step_s)
            self._group_of[job.client] = group
            job.log(arrival_group_s=group.expected_s)

    def on_arrival(self, server: Server, update: Update) -> None:
        if (group := self._group_of.get(update.client)) in self._groups:
            group.arrived.append(update)
            server.hold(update.client)
        elif group:
            self._late.append(update)
        else:
            self._due.add(update)

    def on_job_end(self, server: Server, job: Job) -> None:
        if job.outcome in ("applied", "dropped") and job.steps_done:
            step_s = (server.now_s - job.start_s) / job.steps_done
            self._step_s[job.client] = 0.1 * self._step_s.get(job.client, step_s) + 0.9 * step_s
        if group := self._group_of.pop(job.client, None):
            group.running.remove(job.client)
            if not group.running:
                self._close(server, group)

    def is_ready(self, server: Server) -> bool:
        return bool(self.updates_to_publish(server))

    def updates_to_publish(self, server: Server) -> list[Update]:
        return [update for update in server.buffer if update in self._due] if self._due else []

    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        self._due.clear()
        for update in updates:
            update.weight = self.alpha * (update.staleness + 1) ** -self.exponent / server.client_count
        return server.model.add_deltas(updates)

    def vacancies(self, server: Server) -> int:
        if not self.is_ready(server):  # Or the staleness bound is holding their version back.
            for client in sorted(self._to_reassign, key=lambda client: self._step_s.get(client, math.inf)):
                server.release(client)
                if server.is_free(client):
                    server.start(client)
            self._to_reassign.clear()
        return server.free_slots

    def _join(self, now_s: float, step_s: float) -> tuple[Group, int] | None:
        offers = [(group, _steps_in(group.expected_s - now_s, step_s)) for group in self._groups]
        fitting = (offer for offer in offers if self.min_steps <= offer[1] <= self.max_steps)
        return max(fitting, key=lambda offer: offer[1], default=None)

    def _open(self, server: Server, step_s: float) -> tuple[Group, int]:
        """It is timed so that the members of an earlier group can join it next."""
        next_ends_s = (group.latest_s + self.max_steps * group.fastest_step_s for group in self._groups)
        offers = (_steps_in(end_s - server.now_s, step_s) for end_s in next_ends_s)
        steps = max(self.min_steps, max((each for each in offers if each <= self.max_steps), default=self.max_steps))
        group = Group(
            expected_s=server.now_s + steps * step_s,
            latest_s=server.now_s + self.tolerance * steps * step_s,
            fastest_step_s=step_s,
        )
        self._groups.append(group)
        server.call_at(group.latest_s, partial(self._close, group=group))
        return group, steps

    def _close(self, server: Server, group: Group) -> None:
        if group in self._groups:
            self._groups.remove(group)
            self._due.update(group.arrived, self._late)
            self._to_reassign += (update.client for update in group.arrived)
            group.arrived, self._late = [], []


def _steps_in(span_s: float, step_s: float) -> int:
    return math.floor(span_s / step_s + _ROUNDING)
