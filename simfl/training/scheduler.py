"""Computing the nodes that are wanted, on whichever workers are idle."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from simfl.training.lazy import Node, leaves, map_leaves
from simfl.training.pool import Pool
from simfl.training.store import ValueStore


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
