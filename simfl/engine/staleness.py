"""What a staleness bound does, and how tight one could have been without doing anything."""

from dataclasses import dataclass

from simfl.parts.views import Policy


@dataclass
class StalenessBound:
    limit: int | None
    policy: Policy
    has_acted: bool = False
    _stalest_arrival: int = 0
    _stalest_in_flight: int = -1

    def would_drop(self, staleness: int) -> bool:
        return self.policy == "drop" and self.limit is not None and staleness > self.limit

    def drops(self, staleness: int) -> bool:
        """Judge an arrival."""
        self._stalest_arrival = max(self._stalest_arrival, staleness)
        self.has_acted |= self.would_drop(staleness)
        return self.would_drop(staleness)

    def is_reached_by(self, staleness: int) -> bool:
        """Whether a job in flight that is this stale holds back the next version."""
        self._stalest_in_flight = max(self._stalest_in_flight, staleness)
        is_reached = self.policy != "drop" and self.limit is not None and staleness >= self.limit
        self.has_acted |= is_reached
        return is_reached

    @property
    def idle_limits(self) -> dict[Policy, int] | None:
        """For each policy, the least limit that gives this very run. None if this bound has shaped it."""
        if self.has_acted:
            return None
        holding = self._stalest_in_flight + 1
        return {"drop": self._stalest_arrival, "wait": holding, "interrupt": holding}
