"""The graph of a real run. It computes what is wanted, and journals what the timeline learns for a replay."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakSet
from zlib import crc32

from simfl.training.lazy import Graph, Lazy, Node, T, leaves, map_leaves, node_of
from simfl.training.pool import Pool
from simfl.training.store import Checkpoint, ValueStore, from_json, to_json


class Scheduler:
    def __init__(self, pool: Pool, values: ValueStore) -> None:
        self._pool = pool
        self._values = values
        self._ready: deque[Node] = deque()

    def want(self, wanted: Node) -> None:
        """Begin on a node, and on all that it depends on."""
        ready, stack = [], [wanted]
        if wanted.dependents is not None or wanted.function is None:
            return
        wanted.dependents = []
        while stack:
            node = stack.pop()
            for source in leaves(node.arguments):
                if isinstance(source, Node) and source.function is not None:
                    if source.dependents is None:
                        source.dependents = []
                        stack.append(source)
                    source.dependents.append(node)
                    node.missing += 1
            if not node.missing:
                ready.append(node)
        self._advance(sorted(ready, key=lambda node: node.number))

    def wait_for(self, node: Node, guesses: Callable[[], Iterable[Node]] = tuple) -> Any:
        """The node's value. Workers that would be idle meanwhile begin on `guesses`."""
        self.want(node)
        while node.function is not None:
            if self._pool.idle_count:
                for guess in guesses():
                    self.want(guess)
                    if not self._pool.idle_count:
                        break
            finished, value = self._pool.collect()
            self._advance(self._finish(finished, value))
        return self._value(node)

    def _advance(self, ready: Iterable[Node]) -> None:
        """Do the light nodes here and now, and hand heavy ones to the workers."""
        self._hand_out()
        queue = deque(ready)
        while queue:
            node = queue.popleft()
            if node.on_worker:
                self._ready.append(node)
                self._hand_out()
            else:
                assert node.function
                queue.extend(self._finish(node, node.function(*map_leaves(node.arguments, self._value))))

    def _hand_out(self) -> None:
        # A task waits behind a running one only while enough others are left to keep every worker busy.
        while self._ready and (self._pool.has_room if len(self._ready) >= self._pool.size else self._pool.idle_count):
            node = self._ready.popleft()
            assert node.function
            self._pool.submit(node, node.function, map_leaves(node.arguments, self._value))

    def _finish(self, node: Node, value: Any) -> list[Node]:
        """Keep the value, and return the nodes that waited for nothing else."""
        dependents = node.dependents or []
        self._values[node] = value
        node.drop_inputs()
        ready = []
        for dependent in dependents:
            dependent.missing -= 1
            if not dependent.missing:
                ready.append(dependent)
        return ready

    def _value(self, argument: Any) -> Any:
        if not isinstance(argument, Node):
            return argument
        if argument not in self._values:
            raise self._values.unusable("the replay needs a value that the first attempt had let go of")
        return self._values[argument]


_LOOKAHEAD_PER_WORKER = 24
"""Checks and watched values. An update has one of each."""


class CheckFailed(Exception):
    """A check failed after the timeline had gone on as if it held. Replay with `cautious=True`."""


class JournalledGraph(Graph):
    """The timeline runs a bounded way ahead of the workers, taking for granted that checks hold.

    So it knows which updates are dropped before any is trained. A checkpoint is written only when
    the workers have caught up, and so never rests on a guess.
    """

    is_plan = False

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
        self._has_just_started = False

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
        self._has_just_started = True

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
        # In mid-round, all the round's models so far would be held and written. So a checkpoint waits a while for
        # something to be started, such as the next version, which takes them in.
        wait_s = self._checkpoint_every_s * (1 if self._has_just_started else 2)
        self._has_just_started = False
        if time.monotonic() - self._checkpointed_at_s >= wait_s and self._node_count > self._saved.node_count:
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
