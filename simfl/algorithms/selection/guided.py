"""What Oort and Pisces share. They know only what a real server would: past jobs, shard sizes and who is online."""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from simfl.parts import Fraction, Indices, Job, Lazy, Selector, Server, Update

Values = NDArray[np.float64]

_FIRST_RANKS = 64


class Guided(Selector):
    """Explores untried clients, and exploits those with a high reward:  n_i sqrt(mean squared training loss)."""

    exploration: Fraction = 0.9

    _is_tried: NDArray[np.bool_]
    _rewards: Values
    """NaN until a client has reported a loss."""
    _unread: dict[int, tuple[int, Lazy[float]]]
    _untried: deque[int]

    def on_start(self, server: Server) -> None:
        self._is_tried = np.zeros(server.client_count, bool)
        self._rewards = np.full(server.client_count, math.nan)
        self._unread = {}
        self._untried = deque(server.random("untried clients").permutation(server.client_count).tolist())
        if server.concurrency >= server.client_count:
            server.warn("selection has no effect, since there is a slot for every client.")

    def on_arrival(self, server: Server, update: Update) -> None:
        if update.rms_loss is not None:
            self._unread[update.client] = update.shard_size, update.rms_loss

    def on_job_end(self, server: Server, job: Job) -> None:
        self._is_tried[job.client] |= job.outcome != "failed"  # A failure says nothing of its speed or its data.

    def rewards(self, server: Server) -> tuple[Indices, Values]:
        """The tried clients and their rewards. One whose every job was cancelled or dropped has the others' mean."""
        for client, (shard_size, rms_loss) in self._unread.items():  # Only now, since reading waits for the training.
            reward = shard_size * server.graph.read(rms_loss, default=1.0)
            self._rewards[client] = reward if math.isfinite(reward) else 0.0
        self._unread.clear()
        tried = np.flatnonzero(self._is_tried)
        rewards = self._rewards[tried]
        if (is_unknown := np.isnan(rewards)).any():
            rewards[is_unknown] = 0.0 if is_unknown.all() else rewards[~is_unknown].mean()
        return tried, rewards

    def free_untried(self, server: Server) -> Iterator[int]:
        """In random order. Those that it has gone through wait at the back, in case they do not get tried."""
        for _ in range(len(self._untried)):
            if not self._is_tried[client := self._untried.popleft()]:
                self._untried.append(client)
                if server.is_free(client):
                    yield client


def best_first(server: Server, clients: Indices, scores: Values) -> Iterator[tuple[int, float]]:
    """The free ones of these clients with their scores. It sorts only as far as it is asked, for large fleets."""
    done, count = 0, _FIRST_RANKS
    while done < len(scores):
        best = np.flatnonzero(scores >= at_rank(scores, max(0, len(scores) - count)))
        for position in best[np.argsort(-scores[best], kind="stable")][done:]:
            if server.is_free(client := int(clients[position])):
                yield client, float(scores[position])
        done, count = len(best), 8 * len(best)


def at_rank(values: Values, rank: int) -> float:
    """The value that has so many below it, or else the greatest."""
    rank = min(rank, len(values) - 1)
    return float(np.partition(values, rank)[rank])
