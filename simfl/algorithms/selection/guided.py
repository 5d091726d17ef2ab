"""What Oort and Pisces share. They know only what a real server would: past jobs, shard sizes and who is online."""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from simfl.parts import Fraction, Indices, Job, Lazy, Selector, Server, Update

Values = NDArray[np.float64]

_SAMPLE_SIZE = 512
_SAMPLE_RANKS = (2, 16, 128)


class Guided(Selector):
    """Explores untried clients, and exploits those with a high reward:  n_i sqrt(mean squared training loss)."""

    exploration: Fraction = 0.9

    _rows: dict[int, int]
    """Each tried client's place in the arrays. These fill from the front, so that a large fleet needs no gathering."""
    _tried: Indices
    _rewards: Values
    """NaN until a client has reported a loss."""
    _trusts: Values
    """A factor on the score. Each failure in a row halves it, or a client that never delivers would keep its place."""
    _unread: dict[int, tuple[int, Lazy[float]]]
    _untried: deque[int]

    def on_start(self, server: Server) -> None:
        self._rows, self._tried = {}, np.zeros(server.client_count, np.int64)
        self._rewards = np.full(server.client_count, math.nan)
        self._trusts, self._unread = np.ones(server.client_count), {}
        self._untried = deque(server.random("untried clients").permutation(server.client_count).tolist())
        if server.concurrency >= server.client_count:
            server.warn("selection has no effect, since there is a slot for every client.")

    def on_arrival(self, server: Server, update: Update) -> None:
        self._trusts[self._try(update.client)] = 1
        if update.rms_loss is not None:
            self._unread[update.client] = update.shard_size, update.rms_loss

    def on_job_end(self, server: Server, job: Job) -> None:
        row = self._try(job.client)
        if job.outcome == "failed":
            self._trusts[row] /= 2

    def _try(self, client: int) -> int:
        row = self._rows.setdefault(client, len(self._rows))
        self._tried[row] = client
        return row

    def rewards(self, server: Server) -> tuple[Indices, Values]:
        """The tried clients and their rewards. One that has never reported a loss has the others' mean."""
        for client, (shard_size, rms_loss) in self._unread.items():  # Only now, since reading waits for the training.
            reward = shard_size * server.graph.read(rms_loss, default=1.0)
            self._rewards[self._rows[client]] = reward if math.isfinite(reward) else 0.0
        self._unread.clear()
        tried, rewards = self._tried[: len(self._rows)], self._rewards[: len(self._rows)]
        if (is_unknown := np.isnan(rewards)).any():
            rewards = np.where(is_unknown, 0.0 if is_unknown.all() else rewards.mean(where=~is_unknown), rewards)
        return tried, rewards

    def free_untried(self, server: Server) -> Iterator[int]:
        """In random order. Those that it has gone through wait at the back, in case they do not get tried."""
        for _ in range(len(self._untried)):
            if (client := self._untried.popleft()) not in self._rows:
                self._untried.append(client)
                if server.is_free(client):
                    yield client


def best_first(server: Server, clients: Indices, scores: Values) -> Iterator[tuple[int, float]]:
    """The free ones of these clients with their scores. It sorts only as far as it is asked, for large fleets."""
    sample, done = np.sort(scores[:: 1 + len(scores) // _SAMPLE_SIZE])[::-1], 0
    for least in (*(sample[rank] for rank in _SAMPLE_RANKS if rank < len(sample)), -math.inf):
        best = np.flatnonzero(scores >= least)
        for position in best[np.argsort(-scores[best], kind="stable")][done:]:
            if server.is_free(client := int(clients[position])):
                yield client, float(scores[position])
        done = len(best)
