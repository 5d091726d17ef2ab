"""What holds a plan back: its rate of applied updates, with each resource in turn made twice as fast."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from simfl.engine.board import Board
from simfl.engine.events import JobRecord, Observer
from simfl.engine.fleet import Boost, Experiment
from simfl.engine.timeline import Timeline
from simfl.results import folder as files
from simfl.results.gains import OF_A_GROUP, WHOLE_FLEET
from simfl.runner.execute import isolated
from simfl.runner.expand import Run
from simfl.runner.progress import Progress
from simfl.scenario.fleet import Group
from simfl.training.cache import ProcessCache
from simfl.training.lazy import Graph
from simfl.training.pool import Pool

FACTOR = 2.0
_UPLOADS, _UPLOADS_PER_SLOT = 500, 25
"""A plan is cut after the larger of these, so that a dozen plans take seconds."""


@dataclass
class _Throughput(Observer):
    updates: int = 0
    latest_s: float = 0.0
    """Of the last version. Counting up to the stop would charge rounds for the one that it cuts short."""

    def job_ended(self, record: JobRecord) -> None:
        if record.applied_s is not None:
            self.updates += 1
            self.latest_s = max(self.latest_s, record.applied_s)

    def gain_over(self, plain: "_Throughput") -> float | None:
        is_known = self.updates and plain.updates
        return (self.updates * plain.latest_s) / (plain.updates * self.latest_s) if is_known else None


def record_gains(runs: dict[Path, Run], cache: ProcessCache, pool: Pool, progress: Progress) -> None:
    """Add its gains to each finished plan that lacks them."""
    alike: dict[str, dict[Path, Run]] = {}
    for path, run in runs.items():
        if (files.read_outcome_alone(path) or {}).get("status") in ("done", "stalled") and not files.read_gains(path):
            alike.setdefault(run.identity.work, {})[path] = run
    for number, twins in enumerate(alike.values(), 1):
        gains = _gains(run := next(iter(twins.values())), cache, pool)
        for path in twins:
            files.write_gains(path, gains)
        progress.note(f"[{number}/{len(alike)}] {run.title}: sensitivity done")


def _gains(run: Run, cache: ProcessCache, pool: Pool) -> list[dict[str, Any]]:
    boosts = dict(_boosts(run, run.experiment(cache)))
    waiting, found = deque([Boost(), *(boost for boost, may_matter in boosts.items() if may_matter)]), {}
    while waiting or pool.idle_count < pool.size:
        while waiting and pool.has_room:
            pool.submit(boost := waiting.popleft(), _throughput, (run, boost))
        boost, found[boost] = pool.collect()
    plain = found[Boost()]
    return [
        {
            "group": boost.group or WHOLE_FLEET,
            "resource": boost.resource,
            "gain": found.get(boost, plain).gain_over(plain),
            "plan_s": plain.latest_s,
        }
        for boost in boosts
    ]


def _boosts(run: Run, experiment: Experiment) -> Iterator[tuple[Boost, bool]]:
    """Each with whether it can make a difference."""
    scenario = run.scenario
    for name, group in zip(scenario.group_names, scenario.fleet, strict=True):
        yield from ((Boost(resource, name, FACTOR), _takes_time(group, resource)) for resource in OF_A_GROUP)
    # A round waits for its slowest client, so no single group need be what holds it back.
    of_all = [each for each in OF_A_GROUP if sum(_takes_time(group, each) for group in scenario.fleet) > 1]
    present = {
        "overhead": any(Board(group, run.profiles, experiment.models).overhead_s for group in scenario.fleet),
        "latency": any(group.link.latency_s for group in scenario.fleet),
        "ingress": scenario.server.ingress_bytes_per_s,
        "egress": scenario.server.egress_bytes_per_s,
    }
    shared = [*of_all, *filter(present.get, present), *(f"networks.{name}" for name in scenario.networks_in_use)]
    yield from ((Boost(resource, None, FACTOR), True) for resource in shared)


def _takes_time(group: Group, resource: str) -> bool:
    return resource == "compute" or bool(getattr(group.link, resource) or group.device.fedscale)


def _throughput(cache: ProcessCache, run: Run, boost: Boost) -> _Throughput:
    experiment, throughput = replace(run.experiment(cache), boost=boost), _Throughput()
    most_uploads, stop = max(_UPLOADS, _UPLOADS_PER_SLOT * run.scenario.concurrency), run.scenario.stop
    stop = stop.model_copy(update={"uploads": min(stop.uploads or most_uploads, most_uploads)})
    with isolated(run.algorithm, run.seed):
        Timeline(run.scenario.model_copy(update={"stop": stop}), run.algorithm, experiment, Graph(), throughput).run()
    return throughput
