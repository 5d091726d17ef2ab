"""The graph of a real run. It journals what the timeline learns, so that a replay learns the same."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any
from weakref import WeakSet
from zlib import crc32

from simfl.training.lazy import Graph, Lazy, Node, T, leaves, map_leaves, node_of
from simfl.training.pool import Pool
from simfl.training.scheduler import Scheduler
from simfl.training.store import Checkpoint, ValueStore, from_json, to_json

_LOOKAHEAD_PER_WORKER = 12


class CheckFailed(Exception):
    """A check failed after the timeline had gone on as if it held. Replay with `cautious=True`."""


class JournalledGraph(Graph):
    """The timeline runs a bounded way ahead of the workers, taking for granted that checks hold.

    So it knows which updates are dropped before any is trained. A checkpoint is written only when
    the workers have caught up, and so never rests on a guess.
    """

    def __init__(self, pool: Pool, values: ValueStore, checkpoint_every_s: float, cautious: bool) -> None:
        super().__init__()
        self._scheduler = Scheduler(pool, values)
        self._values = values
        self._saved = values.saved
        self._saved_pending = set(self._saved.pending)
        self._journal = dict(self._saved.journal)
        self._cautious = cautious
        self._alive: WeakSet[Node] = WeakSet()
        self._node_count = 0
        self._trail = 0
        self._unconfirmed: deque[tuple[Node, Callable[[Any], None] | None]] = deque()
        """Watched values with their receivers, and checks, which have none."""
        self._lookahead = _LOOKAHEAD_PER_WORKER * pool.size
        self._checkpoint_every_s = checkpoint_every_s
        self._checkpointed_at_s = time.monotonic()

    @property
    def is_replaying(self) -> bool:
        return self._node_count < self._saved.node_count

    def read(self, value: Lazy[T], default: T, decides_timing: bool = True) -> T:
        result: T = self._learn(node_of(value), self._wait_guessing)
        self._keep_pace()
        return result

    def holds(self, check: Callable[..., bool], *arguments: Any) -> bool:
        verdict = node_of(self.compute(check, *arguments))
        key = str(verdict.number)
        if verdict.number < self._saved.node_count:
            holds = key not in self._journal  # Only failures are journalled.
        elif self._cautious:
            holds = self._wait_guessing(verdict)
        else:
            holds = True
            self._follow(verdict, receive=None)
        if not holds:
            self._journal[key] = False
            self._cautious = True  # A run that has diverged once tends to do so again.
        self._keep_pace()
        return holds

    def watch(self, value: Lazy[T], receive: Callable[[T], None]) -> None:
        self._follow(node_of(value), receive)
        self._keep_pace()

    def start(self, value: Lazy[Any]) -> None:
        self._scheduler.want(node_of(value))

    def finish(self) -> None:
        """Wait until every check is confirmed and every watched value is received."""
        if self.is_replaying:
            raise self._departed()
        self._confirm(leaving=0)

    def fetch(self, value: Lazy[T]) -> T:
        """A value of any size, for use outside the timeline."""
        result: T = self._scheduler.wait_for(node_of(value))
        return result

    def _add(self, function: Callable[..., Any], arguments: tuple[Any, ...], on_worker: bool) -> Node:
        arguments = map_leaves(arguments, lambda leaf: node_of(leaf) if isinstance(leaf, Lazy) else leaf)
        node = Node(self._node_count, function, arguments, on_worker)
        self._node_count += 1
        self._alive.add(node)
        self._trail = crc32(repr([*map(_trail_mark, [function, *leaves(arguments)])]).encode(), self._trail)
        if node.number < self._saved.node_count and node.number not in self._saved_pending:
            node.drop_inputs()
        if self._node_count == self._saved.node_count and self._trail != self._saved.trail:
            raise self._departed()
        return node

    def _follow(self, node: Node, receive: Callable[[Any], None] | None) -> None:
        self._scheduler.want(node)
        self._unconfirmed.append((node, receive))

    def _wait_guessing(self, node: Node) -> Any:
        return self._scheduler.wait_for(node, lambda: map(node_of, self.upcoming()))

    def _learn(self, node: Node, wait_for: Callable[[Node], Any]) -> Any:
        key = str(node.number)
        if key not in self._journal:
            self._journal[key] = to_json(wait_for(node))
        return from_json(self._journal[key])

    def _confirm(self, leaving: int) -> None:
        waiting = self._unconfirmed
        while len(waiting) > leaving or (waiting and waiting[0][0].function is None):
            node, receive = waiting.popleft()
            if receive is not None:
                receive(self._learn(node, self._scheduler.wait_for))
            elif not self._scheduler.wait_for(node):
                raise CheckFailed

    def _keep_pace(self) -> None:
        self._confirm(leaving=self._lookahead)
        is_due = time.monotonic() - self._checkpointed_at_s >= self._checkpoint_every_s
        if is_due and self._node_count > self._saved.node_count:
            self._confirm(leaving=0)
            self._save()

    def _save(self) -> None:
        alive = list(self._alive)
        computed = sorted(node.number for node in alive if node in self._values)
        pending = sorted(node.number for node in alive if node.function is not None)
        self._values.save(Checkpoint(self._node_count, self._trail, computed, pending, self._journal))
        self._checkpointed_at_s = time.monotonic()

    def _departed(self) -> Exception:
        return self._values.unusable(
            "the replay departs from its journal. The algorithm has changed, or uses randomness that is "
            "not keyed from the seed"
        )


def _trail_mark(argument: Any) -> Any:
    """What is sure to be the same about an argument in every process."""
    if isinstance(argument, Node):
        return argument.number
    if isinstance(argument, int | float | str):
        return argument
    return getattr(argument, "fingerprint", None) or getattr(argument, "__name__", type(argument).__name__)
