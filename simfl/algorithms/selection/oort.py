"""Oort (Lai et al., 2021): prefer clients with a high loss, unless they are slower than a preferred duration."""

import math
from collections import deque
from itertools import islice

import numpy as np
from pydantic import Field, NonNegativeFloat, PrivateAttr

from simfl.algorithms.selection.guided import Guided, Values, best_first
from simfl.parts import Count, Fraction, Indices, Job, Server

_REWARD_CAP = 0.98
_NEAR_THE_CUT = 0.7
_ROUNDING = 1e-9
_INSTANT_S = 1e-9


def at_rank(values: Values, rank: int) -> float:
    """The value that has so many below it, or else the greatest."""
    rank = min(rank, len(values) - 1)
    return float(np.partition(values, rank)[rank])


def scores_of(
    rewards: Values, last_rounds: Values, durations_s: Values, *, this_round: int, preferred_s: float, penalty: float
) -> Values:
    cap, least = at_rank(rewards, int(_REWARD_CAP * len(rewards))), 0.999 * rewards.min()
    scores: Values = (np.minimum(rewards, cap) - least) / (cap - least or 1.0)
    term = 0.1 * math.log(this_round) / last_rounds  # Reused, since fresh memory costs more than the arithmetic.
    scores += np.sqrt(term, out=term)
    np.divide(preferred_s, np.maximum(durations_s, preferred_s, out=term), out=term)
    term **= penalty
    scores *= term
    return scores


def paced(percentile: float, step: float, before: float, now: float) -> float:
    """Admit slower clients once the exploited reward has levelled off, and fewer while it changes fivefold."""
    if abs(now - before) <= 0.1 * before:
        return min(100.0, percentile + step)
    return max(min(step, percentile), percentile - step) if max(now, before) >= 5 * min(now, before) else percentile


class Oort(Guided):
    """Under an asynchronous rule, a round is as many starts as the server has slots."""

    exploration_decay: Fraction = 0.95
    least_exploration: Fraction = 0.2
    percentile: float = Field(10.0, ge=0, le=100)
    penalty: NonNegativeFloat = 2.0
    pacer_rounds: Count = 20
    pacer_step: float = Field(5.0, ge=0, le=100)

    _round: int = 0
    _places: int = 0
    _percentile: float
    _last_rounds: Values
    _durations_s: Values
    _started_in: dict[int, int] = PrivateAttr(default_factory=dict)
    _exploited: list[int] = PrivateAttr(default_factory=list)
    _to_exploit: deque[int] = PrivateAttr(default_factory=deque)
    _exploited_rewards: list[float] = PrivateAttr(default_factory=list)

    def on_start(self, server: Server) -> None:
        super().on_start(server)
        self._percentile = self.percentile
        self._last_rounds, self._durations_s = np.ones(server.client_count), np.zeros(server.client_count)

    def on_job_end(self, server: Server, job: Job) -> None:
        super().on_job_end(server, job)
        row = self._rows[job.client]
        self._last_rounds[row] = max(1, self._started_in.pop(job.client, self._round))
        at_least_s = self._durations_s[row] if job.outcome in ("cancelled", "failed") else 0.0  # It would have gone on.
        self._durations_s[row] = max(at_least_s, server.now_s - job.start_s, _INSTANT_S)

    def select(self, server: Server, count: int) -> list[int]:
        if self._places < count:
            self._begin_round(server, max(count, server.concurrency))
        picks: list[int] = []
        while self._to_exploit and len(picks) < count:
            picks += filter(server.is_free, [self._to_exploit.popleft()])
        picks += islice(self.free_untried(server), count - len(picks))
        picks += server.draw_clients(count - len(picks), without=picks)
        self._places -= len(picks)
        self._started_in |= dict.fromkeys(picks, self._round)
        return picks

    def _begin_round(self, server: Server, places: int) -> None:
        tried, rewards = self.rewards(server)
        if self._round:
            self._pace(rewards[[self._rows[client] for client in self._exploited]])
        self._round, self._places = self._round + 1, places
        exploration = max(self.exploration * self.exploration_decay**self._round, self.least_exploration)
        count = math.floor(places * (1 - exploration) + _ROUNDING)
        self._exploited = self._draw(server, tried, rewards, count) if count and len(tried) else []
        self._to_exploit = deque(self._exploited)

    def _draw(self, server: Server, tried: Indices, rewards: Values, count: int) -> list[int]:
        """In proportion to score, among the best `count` and those that come near them."""
        durations_s = self._durations_s[: len(tried)]
        scores = scores_of(
            rewards,
            self._last_rounds[: len(tried)],
            durations_s,
            this_round=self._round,
            preferred_s=at_rank(durations_s, int(self._percentile * len(tried) / 100)),
            penalty=self.penalty,
        )
        scores *= self._trusts[: len(tried)]
        if not (best := list(islice(best_first(server, tried, scores), count + 1))):
            return []
        near = np.flatnonzero(scores >= _NEAR_THE_CUT * best[-1][1])
        # The order of score over an exponential variate is that of draws without replacement.
        keys = scores[near] / server.random("oort", self._round).exponential(size=len(near))
        return [client for client, _ in islice(best_first(server, tried[near], keys), count)]

    def _pace(self, exploited_rewards: Values) -> None:
        history, window = self._exploited_rewards, self.pacer_rounds
        history.append(float(exploited_rewards.mean()) if len(exploited_rewards) else 0.0)
        if len(history) == 2 * window:
            self._percentile = paced(self._percentile, self.pacer_step, sum(history[:window]), sum(history[window:]))
            del history[:window]
