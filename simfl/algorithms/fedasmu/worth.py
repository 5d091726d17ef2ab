"""Our rule `request: timed`: ask only if a merge gains more in a second than the job's own training does."""

from collections import defaultdict
from collections.abc import Sequence


class MergeWorths:
    """The server's record of what merges have gained, slot by slot. That does not depend on a client's link."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._rewards: defaultdict[int, float] = defaultdict(float)
        self._trained: defaultdict[int, float] = defaultdict(float)

    def add(self, slot: int, reward: float, trained: float) -> None:
        """How far the merge lowered the loss, and how far the job's training had lowered it by then."""
        self._rewards[slot] += self._rate * (reward - self._rewards[slot])
        self._trained[slot] += self._rate * (trained - self._trained[slot])

    def up_to(self, last_slot: int) -> list[float]:
        """For each slot, a merge's gain as a share of the training's. It is 0 where nothing is known."""
        slots = range(1, last_slot + 1)
        return [self._rewards[slot] / self._trained[slot] if self._trained[slot] > 0 else 0.0 for slot in slots]


def pays(worths: Sequence[float], slot: int, elapsed_s: float, cost_s: float) -> bool:
    """Whether this slot saves the most time, and more than asking costs. A job's time grows with its slot."""
    best = max(range(1, len(worths) + 1), key=lambda each: worths[each - 1] * each)
    return slot == best and worths[slot - 1] * elapsed_s > cost_s
