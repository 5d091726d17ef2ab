"""Pisces (Jiang et al., 2022): prefer clients with a high loss and fresh updates, and pace versions by the slowest."""

import math
from collections.abc import Callable
from itertools import chain
from statistics import fmean

import numpy as np
from pydantic import NonNegativeFloat, PrivateAttr

from simfl.algorithms.selection.guided import Guided, Values, best_first
from simfl.parts import Count, Fraction, Indices, Job, Server, ServerRule, Update, Weights

_STALENESSES_KEPT = 5


class PiscesSelector(Guided):
    exploration_decay: Fraction = 0.98
    least_exploration: Fraction = 0.3
    staleness_penalty: NonNegativeFloat = 0.5

    _selections: int = 0
    _stalenesses: dict[int, list[int]] = PrivateAttr(default_factory=dict)
    _discounts: Values

    def on_start(self, server: Server) -> None:
        super().on_start(server)
        self._discounts = np.ones(server.client_count)

    def on_job_end(self, server: Server, job: Job) -> None:
        super().on_job_end(server, job)
        if job.outcome in ("applied", "dropped"):
            past = [*self._stalenesses.get(job.client, []), server.version - job.start_version][-_STALENESSES_KEPT:]
            self._stalenesses[job.client] = past
            self._discounts[self._rows[job.client]] = (1 + fmean(past)) ** -self.staleness_penalty

    def scores(self, server: Server) -> tuple[Indices, Values]:
        """The tried clients and their scores."""
        tried, rewards = self.rewards(server)
        return tried, rewards * self._discounts[: len(tried)] * self._trusts[: len(tried)]

    def select(self, server: Server, count: int) -> list[int]:
        exploration = max(self.exploration * self.exploration_decay**self._selections, self.least_exploration)
        untried, best = self.free_untried(server), (client for client, _ in best_first(server, *self.scores(server)))
        explores = server.random("pisces", self._selections).random(count) < exploration
        found = (next(chain(untried, best) if each else chain(best, untried), None) for each in explores)
        picks = [client for client in found if client is not None]
        self._selections += bool(picks)
        return picks


class Pisces(ServerRule):
    """w += sum (n_i / sum n) (1 + u_i)^-0.5 delta_i, about b times in the course of the slowest running job."""

    bound: Count | None = None
    """b. None is the concurrency."""
    exponent: NonNegativeFloat = 0.5

    _durations_s: dict[int, float] = PrivateAttr(default_factory=dict)
    _longest_s: float = 0.0
    """It stands in for the duration of a client that has not been timed."""
    _version_s: float = 0.0
    _call_off_reminder: Callable[[], None] | None = None

    def on_job_end(self, server: Server, job: Job) -> None:
        if job.outcome in ("applied", "dropped"):
            self._durations_s[job.client] = duration_s = server.now_s - job.start_s
            self._longest_s = max(self._longest_s, duration_s)

    def is_ready(self, server: Server) -> bool:
        slowest_s = max((self._durations_s.get(client, self._longest_s) for client in server.in_flight), default=0.0)
        due_s = self._version_s + slowest_s / (self.bound or server.concurrency)
        if self._call_off_reminder:
            self._call_off_reminder()
        if server.now_s >= due_s or math.isclose(server.now_s, due_s, rel_tol=1e-14, abs_tol=2e-9):
            return True
        self._call_off_reminder = server.call_at(due_s, lambda server: None)  # The server asks again after any call.
        return False

    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        total = sum(update.shard_size for update in updates)
        for update in updates:
            update.weight = update.shard_size / total * (1 + update.staleness) ** -self.exponent
        return server.model.add_deltas(updates)

    def on_version(self, server: Server) -> None:
        self._version_s = server.now_s
