"""Plans of a scenario's first run, with some keys changed, and their times beside a log's."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from statistics import median
from typing import Any

from simfl.checking.log import PHASES, JobLog, Phase, Target
from simfl.engine.events import JobRecord, Observer
from simfl.engine.timeline import Timeline
from simfl.errors import InputError
from simfl.runner import preflight
from simfl.runner.execute import isolated
from simfl.runner.expand import Run
from simfl.runner.identity import Lookups
from simfl.runner.progress import Progress
from simfl.scenario.document import Document
from simfl.scenario.fleet import Group
from simfl.scenario.opening import override
from simfl.scenario.schema import Scenario
from simfl.scenario.settings import Schedule
from simfl.scenario.stopping import Evaluate, Stop
from simfl.training.cache import ProcessCache
from simfl.training.lazy import Graph

Edits = Mapping[str, Any]
"""New values by their dotted keys, as a scenario file would write them."""

_USUAL_JOBS, _USUAL_MOST_JOBS, _MOST_JOBS = 400, 1000, 50_000
_LEAST_DRAWS = 20
"""Of one client's jobs, if they differ by chance. With fewer, those of its whole group stand for it."""
SHORTEST_S = 1e-3  # A transfer may be logged as 0.


def edited(document: Document, edits: Edits) -> Document:
    for key, value in edits.items():
        document = override(document, key, value, "the correction")
    return document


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
        return (self.predicted_s - self.measured_s) / max(self.measured_s, SHORTEST_S)


Comparisons = dict[Target, Comparison]


class Plan(Observer):
    """The jobs that went through all three phases, as those of a log have."""

    def __init__(self, scenario: Scenario, shard_sizes: list[int], log: JobLog) -> None:
        self._log = log
        self._scenario = scenario
        self._shard_sizes = shard_sizes
        self._group_ends = list(accumulate(group.count for group in scenario.fleet))
        self._of_client: dict[int, list[JobRecord]] = defaultdict(list)
        self._medians_s: dict[Target, float] = {}
        """Of a transfer, or of training on one sample."""
        self.of_group: dict[int, list[JobRecord]] = defaultdict(list)
        self.cut_groups: set[int] = set()
        """Those of which a job failed, or was cancelled or interrupted."""

    def job_ended(self, record: JobRecord) -> None:
        group = bisect_right(self._group_ends, record.client)
        if record.interrupted or record.outcome in ("failed", "cancelled"):
            self.cut_groups.add(group)
        elif record.arrival_s is not None:
            self._of_client[record.client].append(record)
            self.of_group[group].append(record)

    @cached_property
    def comparisons(self) -> Comparisons:
        """With the log, in the order of the fleet, and then of a job's phases."""
        comparisons = {}
        for target in sorted(self._log.times_s, key=lambda target: (target.group, PHASES.index(target.phase))):
            logged = self._log.times_s[target]
            clients = {each: (median(own), self._predicted_s(target, each, len(own))) for each, own in logged.items()}
            comparisons[target] = Comparison(sum(map(len, logged.values())), clients)
        return comparisons

    def _predicted_s(self, target: Target, client: int | None, count: int) -> float:
        """The median time that stands for `count` logged jobs of a client, or of any client of the group."""
        scenario, group = self._scenario, self._scenario.fleet[target.group]
        # Jobs may change as a run goes on, so the first are compared. But a few draws of chance must not be.
        takes_first = is_steady(group) or isinstance(scenario.train.steps or scenario.train.epochs, Schedule)
        has_few_draws = not takes_first and (scenario.stop.uploads or 0) < _LEAST_DRAWS * scenario.client_count
        if client is None:
            jobs, count = self.of_group[target.group], max(count, group.count)
        elif has_few_draws or not (jobs := self._of_client[client]):
            return self._time_like_group_s(target, client)
        return median(_time_s(job, target.phase) for job in (jobs[:count] if takes_first else jobs))

    def overhead_s(self, group: int) -> float:
        return self.of_group[group][0].overhead_s

    def size_bytes(self, target: Target) -> float:
        jobs = self.of_group[target.group]
        return max(1.0, median(job.bytes_up if target.phase == "upload" else job.bytes_down for job in jobs))

    def _time_like_group_s(self, target: Target, client: int) -> float:
        """In a large fleet, a client gets few jobs or none. It is like its group, but for the size of its shard."""
        jobs, sizes, is_training = self.of_group[target.group], self._shard_sizes, target.phase == "train"
        if target not in self._medians_s:
            self._medians_s[target] = median(
                (_time_s(job, "train") - job.overhead_s) / sizes[job.client]
                if is_training
                else _time_s(job, target.phase)
                for job in jobs
            )
        median_s = self._medians_s[target]
        return self.overhead_s(target.group) + median_s * sizes[client] if is_training else median_s


class Planner:
    """It loads the data and prices the model once, so that each further plan costs only its events."""

    def __init__(self, run: Run, log: JobLog) -> None:
        """Every plan has a job of each group that the log names."""
        cache = ProcessCache()
        preflight.check(run, cache, False, Progress())
        self._run = run
        self._log = log
        self._groups = sorted({target.group for target in log.times_s})
        counts = {target: sum(map(len, clients.values())) for target, clients in log.times_s.items()}
        logged_jobs = sum(max(counts.get(Target(group, phase), 0) for phase in PHASES) for group in self._groups)
        self._experiment = run.experiment(cache)
        self._lookups = Lookups(run.inputs)
        is_all_steady = all(map(is_steady, run.scenario.fleet))
        wanted = max(2 * logged_jobs, min(_USUAL_JOBS, 5 * run.scenario.client_count) if is_all_steady else _USUAL_JOBS)
        self._job_count = max(min(wanted, _USUAL_MOST_JOBS), 2 * run.scenario.concurrency)
        self._is_lenient = False

    def plan(self, edits: Edits) -> Plan:
        while True:
            scenario = self._scenario(edits)
            plan, run = Plan(scenario, list(map(len, self._experiment.data.shards)), self._log), self._run
            algorithm = replace(run.algorithm, cutoff=None) if self._is_lenient else run.algorithm
            with isolated(algorithm, run.seed):
                ending = Timeline(scenario, algorithm, self._experiment, Graph(), plan).run()
            if not (missing := [group for group in self._groups if not plan.of_group[group]]):
                return plan
            may_come = ending.cause == "uploads" and missing[0] not in plan.cut_groups
            if may_come and self._job_count < (_MOST_JOBS if self._is_lenient else _USUAL_MOST_JOBS):
                self._job_count *= 4
            elif not self._is_lenient:
                self._is_lenient = True
            else:
                raise InputError(
                    f"under {run.label}, no client of {scenario.group_names[missing[0]]} finishes a job, so there is "
                    f"nothing to compare with its log. The plan ended after {ending.uploads:,} uploads: {ending.cause}."
                )

    def _scenario(self, edits: Edits) -> Scenario:
        """With a stop of its own, since the scenario's may come before a slow group's first job ends."""
        given, document = self._run.scenario, edited(self._run.document, edits)
        kept = {key: getattr(given, key) for key in ("data", "model", "train", "algorithms", "seeds")}
        scenario = document.validate(Scenario).with_defaults().model_copy(update=kept)
        scenario = self._lookups.write_out(scenario, document)
        count = self._job_count
        changes: dict[str, Any] = {"clock": None, "stop": Stop(uploads=count), "evaluate": Evaluate(uploads=count)}
        if self._is_lenient:  # The log shows that these jobs can finish, whatever cuts them short in the scenario.
            changes["fleet"] = [group.model_copy(update={"availability": None}) for group in scenario.fleet]
            changes["server"] = scenario.server.model_copy(update={"max_staleness": None})
        return scenario.model_copy(update=changes)


def is_steady(group: Group) -> bool:
    """Whether its speed and its link are the same from job to job."""
    rates = [rate for rate in (group.link.up, group.link.down) if rate]
    return not (group.jitter or group.speed or group.availability) and not any(
        rate.trace or rate.markov for rate in rates
    )


def _time_s(job: JobRecord, phase: Phase) -> float:
    start_s, end_s = {
        "download": (job.start_s, job.downloaded_s),
        "train": (job.downloaded_s, job.trained_s),
        "upload": (job.trained_s, job.arrival_s),
    }[phase]
    assert start_s is not None and end_s is not None
    return end_s - start_s
