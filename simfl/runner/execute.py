"""Carrying out runs or their plans on this machine's cores, each into its own folder."""

import os
import platform
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from simfl import __version__
from simfl.charts import charts_of
from simfl.engine.board import Board
from simfl.engine.fleet import Experiment
from simfl.engine.timeline import Timeline
from simfl.errors import describe, is_full_disk
from simfl.files import write_json, write_text
from simfl.models.seeding import seeded_globals
from simfl.parts.base import Algorithm
from simfl.randomness import torch_seed
from simfl.reading.yaml import format_yaml
from simfl.results import folder as files
from simfl.results.recorder import Columns, Recorder, finite_or_none, record_data, record_fleet, recording
from simfl.runner import identity
from simfl.runner.collector import rare_collections
from simfl.runner.expand import Run
from simfl.runner.export import model_keys, save_models
from simfl.runner.options import Options
from simfl.runner.progress import Progress, Relay, Standing
from simfl.training.cache import ProcessCache
from simfl.training.host import repeatable_torch
from simfl.training.journal import CheckFailed, JournalledGraph
from simfl.training.lazy import Graph
from simfl.training.pool import InProcess, Pool, WorkerDied
from simfl.training.store import DamagedCheckpoint, ValueStore, discard_checkpoint
from simfl.usercode.memento import Memento
from simfl.usercode.source import PACKAGE_NAME

Outcomes = Iterator[tuple[Path, dict[str, Any]]]
Host = Callable[[dict[Path, Run]], Outcomes]
"""Fills each run's folder, and yields its outcome when it has ended."""

_ERROR_FILE = "error.txt"
_RUNS_PER_CORE = 4
_WATCH_INTERVAL_S = 1.0


@dataclass(frozen=True)
class Executor:
    cache: ProcessCache
    progress: Progress
    pool: Pool | None
    """None makes plans."""
    options: Options

    def carry_out(self, runs: dict[Path, Run]) -> Outcomes:
        """While many are left, each worker takes whole runs. The last few each get all the workers."""
        waiting, pool = deque(runs), self.pool
        if pool and pool.size > 1:
            # One run has no use for more workers than it has jobs in flight.
            is_wide = len(runs) > 1 and all(run.scenario.concurrency < pool.size for run in runs.values())
            if is_wide or len(runs) >= _RUNS_PER_CORE * pool.size:
                yield from self._side_by_side(pool, runs, waiting, leave=0 if is_wide else 1)
        for path in waiting:
            yield path, self.execute(runs[path], path)

    def _side_by_side(self, pool: Pool, runs: dict[Path, Run], waiting: deque[Path], leave: int) -> Outcomes:
        pool.reset()
        while len(waiting) > leave or pool.idle_count < pool.size:
            while len(waiting) > leave and pool.idle_count:
                path = waiting.popleft()
                pool.submit(path, execute_alone, (runs[path], path, self.options))
            while not pool.can_collect(_WATCH_INTERVAL_S):
                self.progress.wait_for(pool.size - pool.idle_count)
            try:
                yield pool.collect()
            except WorkerDied as death:
                yield death.ticket, record_failure(runs[death.ticket], death.ticket, death)

    def execute(self, run: Run, folder: Path) -> dict[str, Any]:
        """Return the run's outcome. A failure is an outcome too, so that other runs can go on."""
        started_s = time.monotonic()
        begin_folder(run, folder)
        files.write_charts(folder, [chart for part in run.algorithm.parts for chart in charts_of(part)])
        try:
            experiment = run.experiment(self.cache)
            record_data(folder, experiment.dataset, experiment.data, model_keys(run, experiment) if self.pool else {})
            with repeatable_torch(run.scenario.accelerator if self.pool else "cpu"):
                outcome = self._train(run, experiment, folder) if self.pool else self._plan(run, experiment, folder)
                outcome["warnings"] = [*run.warnings, *experiment.warnings, *outcome["warnings"]]
                outcome["clock"] = _trust_in_steps(run, experiment)
        except (Exception, SystemExit) as error:
            if is_full_disk(error):  # The other runs would fail alike.
                raise
            return record_failure(run, folder, error)
        self._write_host_file(run, folder, time.monotonic() - started_s)
        # Models are left out: people delete them to save space, and no table needs them.
        needed = [files.UPDATES_FILE, files.CLIENTS_FILE, *(_score_tables(run) if self.pool else [])]
        needed += [] if run.scenario.data.is_regression else [files.LABELS_FILE]
        outcome |= {"files": needed, "columns": run.algorithm.columns, "concurrency": run.scenario.concurrency}
        return complete_folder(run, folder, outcome)

    def _plan(self, run: Run, experiment: Experiment, folder: Path) -> dict[str, Any]:
        graph = Graph()
        with rare_collections(), isolated(run.algorithm, run.seed), _recording(run, experiment, folder) as recorder:
            relay = Relay(recorder, self.progress, Standing(run.title), run.scenario.stop)
            ending = (timeline := Timeline(run.scenario, run.algorithm, experiment, graph, relay)).run()
        groups = record_fleet(folder, run.scenario, timeline.server.fleet.device_names, experiment.data, recorder)
        return asdict(ending) | recorder.totals | {"approximate": graph.used_defaults, "groups": groups}

    def _train(self, run: Run, experiment: Experiment, folder: Path) -> dict[str, Any]:
        try:
            return self._resume(run, experiment, folder)
        except DamagedCheckpoint as error:
            self.progress.note(f"{run.title}: cannot go on from the checkpoint, so it starts again: {error}")
            discard_checkpoint(folder / files.CHECKPOINT_FOLDER)
            return self._resume(run, experiment, folder)

    def _resume(self, run: Run, experiment: Experiment, folder: Path) -> dict[str, Any]:
        try:
            return self._attempt(run, experiment, folder, cautious=False)
        except CheckFailed:
            return self._attempt(run, experiment, folder, cautious=True)

    def _attempt(self, run: Run, experiment: Experiment, folder: Path, cautious: bool) -> dict[str, Any]:
        assert self.pool
        self.pool.reset()
        checkpoint = folder / files.CHECKPOINT_FOLDER
        values = ValueStore(checkpoint, self.options.memory_budget_bytes, run.scenario.accelerator)
        if values.saved.node_count and not cautious:
            self.progress.note(f"{run.title}: resuming from its checkpoint")
        tables = _score_tables(run)
        graph = JournalledGraph(self.pool, values, self.options.checkpoint_every_s, cautious)
        with isolated(run.algorithm, run.seed), _recording(run, experiment, folder, tables) as recorder:
            standing = Standing(run.title, run.scenario.target_metric)
            relay = Relay(recorder, self.progress, standing, run.scenario.stop, lambda: graph.is_replaying)
            timeline = Timeline(run.scenario, run.algorithm, experiment, graph, relay)
            ending = timeline.run()
            graph.finish()
            save_models(timeline.server, graph, folder)
        scorer, devices = experiment.scorer, timeline.server.fleet.device_names
        scores_of = scorer.by_holder([graph.fetch(each) for each in timeline.evaluator.last_passes])
        tasks = {"clients": run.scenario.client_count, "tasks": run.scenario.tasks.count} if run.scenario.tasks else {}
        facts = {
            **self._kernel_facts(run, experiment, graph),
            "groups": record_fleet(folder, run.scenario, devices, experiment.data, recorder, scores_of),
            "has_own_test_samples": scorer.has_own_samples,
            "constant_scores": finite_or_none(scorer.judge.constant_scores()),
        }
        return asdict(ending) | recorder.totals | tasks | facts

    def _kernel_facts(self, run: Run, experiment: Experiment, graph: JournalledGraph) -> dict[str, str]:
        """Asked of a worker, which has tried the tuned kernels on the model and may have had to do without."""
        paths = [graph.fetch(graph.delegate(ProcessCache.kernel_path, setup)) for setup in experiment.models.setups]
        names, reasons = ("; ".join(filter(None, dict.fromkeys(column))) for column in zip(*paths, strict=True))
        if not reasons:
            return {"kernel_path": names}
        self.progress.note(f"{run.title}: the model trained on the slower kernel path {names}, since {reasons}.")
        return {"kernel_path": names, "kernel_fallback": reasons}

    def _write_host_file(self, run: Run, folder: Path, elapsed_s: float) -> None:
        host = {
            "last_command_s": round(elapsed_s, 3),
            "workers": self.pool.size if self.pool else 0,
            "cores": os.cpu_count(),
            "platform": platform.platform(),
            "instruction_set": torch.backends.cpu.get_cpu_capability(),
            "gpu": torch.cuda.get_device_name() if self.pool and run.scenario.accelerator == "cuda" else None,
            "python": platform.python_version(),
            "simfl": __version__,
        }
        write_json(folder / files.HOST_FILE, host | {name: version(name) for name in ("torch", "numpy", "simpy")})


def execute_alone(cache: ProcessCache, run: Run, path: Path, options: Options) -> dict[str, Any]:
    """A whole run in this process."""
    return Executor(cache, Progress(), InProcess(cache), options).execute(run, path)


@contextmanager
def isolated(algorithm: Algorithm, seed: int) -> Iterator[None]:
    """Keep what one timeline's parts do to their classes and globals from reaching the next timeline.

    A notebook's variables are left as the run leaves them, since their owner may look at them.
    """
    in_files = {kind.__name__: kind for kind in map(type, algorithm.parts) if PACKAGE_NAME.match(kind.__module__)}
    with Memento(in_files).restoring(), seeded_globals(torch_seed(seed, "parts")):
        yield


def begin_folder(run: Run, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in (files.OUTCOME_FILE, files.CHARTS_FILE, files.GAINS_FILE, _ERROR_FILE):
        (folder / name).unlink(missing_ok=True)
    settings = format_yaml(run.scenario.model_dump(mode="json"))
    write_text(folder / files.SCENARIO_FILE, f"{files.REVISION_COMMENT}{identity.NUMERICS_REVISION}\n{settings}")


def complete_folder(run: Run, folder: Path, outcome: dict[str, Any]) -> dict[str, Any]:
    has_ended = outcome["status"] != "failed"
    added = {
        "diverged": has_ended and bool(files.why_diverged(folder, outcome)),
        "family": run.identity.family,
        "work": run.identity.work,
        "numerics_revision": identity.NUMERICS_REVISION,
    }
    outcome = files.write_outcome(folder, outcome | added)
    if has_ended:
        discard_checkpoint(folder / files.CHECKPOINT_FOLDER)
    return outcome


def record_failure(run: Run, folder: Path, error: BaseException) -> dict[str, Any]:
    folder.mkdir(parents=True, exist_ok=True)
    write_text(folder / _ERROR_FILE, "".join(traceback.format_exception(error)))
    return complete_folder(run, folder, {"status": "failed", "cause": describe(error)})


def _score_tables(run: Run) -> list[str]:
    by_class = [] if run.scenario.data.is_regression else [files.CLASSES_FILE]
    return [files.CURVE_FILE, *by_class, *([files.TASKS_FILE] if run.scenario.tasks else [])]


def _recording(
    run: Run, experiment: Experiment, folder: Path, tables: Sequence[str] = ()
) -> AbstractContextManager[Recorder]:
    scorer = experiment.scorer
    columns = Columns(of_parts=run.algorithm.columns, metrics=scorer.names, classes=scorer.judge.classes)
    return recording(folder, columns, run.scenario.client_count, tables)


def _trust_in_steps(run: Run, experiment: Experiment) -> list[dict[str, Any]]:
    """Of a plain step on each profiled board. Groups that are priced alike count once."""
    scenario, steps = run.scenario, []
    for group, clients, batch_size in run.groups_at_work(experiment):
        board = Board(group, run.profiles, experiment.models, scenario.clock == "uncertain")
        step = board.trust(experiment.models.step(experiment.models.setup_of(clients[0]).model), batch_size)
        if step and step not in steps:
            steps.append(step)
    return steps
