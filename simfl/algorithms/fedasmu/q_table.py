"""A client's own choice of request slot, by Q-learning over moves of one slot."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class QTable:
    slot: int
    """The state: the slot of the client's last job."""
    values: dict[tuple[int, int], float] = field(default_factory=dict)
    """H(slot, move)."""

    def choose(self, last_slot: int, epsilon: float, random: np.random.Generator) -> int:
        """The next slot. Ties are drawn at random, or a client would stay in a slot of which it knows nothing."""
        slot = min(self.slot, last_slot)
        moves = _moves(slot, last_slot)
        if random.random() >= epsilon:
            worth = {move: self.values.get((slot, move), 0.0) for move in moves}
            moves = [move for move in moves if worth[move] == max(worth.values())]
        return slot + moves[random.integers(len(moves))]

    def learned(self, new_slot: int, last_slot: int, reward: float, lr: float, discount: float) -> Self:
        slot = min(self.slot, last_slot)
        best_next = max(self.values.get((new_slot, move), 0.0) for move in _moves(new_slot, last_slot))
        value = self.values.get(key := (slot, new_slot - slot), 0.0)
        return replace(
            self, slot=new_slot, values=self.values | {key: value + lr * (reward + discount * best_next - value)}
        )


def _moves(slot: int, last_slot: int) -> list[int]:
    return [move for move in (0, 1, -1) if 1 <= slot + move <= last_slot]
