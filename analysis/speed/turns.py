"""A selector under which every client takes part, for `plans.py million`."""

from simfl.parts import Selector, Server


class InTurn(Selector):
    _started: int = 0

    def select(self, server: Server, count: int) -> list[int]:
        first, self._started = self._started, self._started + count
        return [number % server.client_count for number in range(first, self._started)]
