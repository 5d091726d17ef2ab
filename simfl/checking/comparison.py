"""A plan's times beside a log's."""

from dataclasses import dataclass
from functools import cached_property
from statistics import median

from simfl.checking.log import PHASES, JobLog, Target
from simfl.checking.planner import Plan

_SHORTEST_S = 1e-3  # A transfer may be logged as 0.


@dataclass(frozen=True)
class Comparison:
    """Of one phase of one group. Its times are medians over clients of each client's median job."""

    job_count: int
    clients: dict[int | None, tuple[float, float]]
    """The measured and the predicted time of each."""

    @cached_property
    def measured_s(self) -> float:
        return median(measured_s for measured_s, _ in self.clients.values())

    @cached_property
    def predicted_s(self) -> float:
        return median(predicted_s for _, predicted_s in self.clients.values())

    @property
    def error(self) -> float:
        """As a share of the measured time. It is negative if the scenario is too fast."""
        return (self.predicted_s - self.measured_s) / max(self.measured_s, _SHORTEST_S)


Comparisons = dict[Target, Comparison]


def compare(log: JobLog, plan: Plan) -> Comparisons:
    """In the order of the fleet, and then of a job's phases."""
    comparisons = {}
    for target in sorted(log.times_s, key=lambda target: (target.group, PHASES.index(target.phase))):
        logged = log.times_s[target]
        clients = {each: (median(times), plan.time_s(target, each, len(times))) for each, times in logged.items()}
        comparisons[target] = Comparison(sum(map(len, logged.values())), clients)
    return comparisons
