"""Carrying out one run, or its plan, into its own folder."""

import os
import platform
import time
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from simfl import __version__
from simfl.engine.server import Coordinator
from simfl.engine.timeline import Experiment, Timeline
from simfl.errors import is_full_disk
from simfl.files import write_json, write_text
from simfl.models.hub.adapters import save_adapter
from simfl.results import folder as files
from simfl.results.keys import input_keys
from simfl.results.outcome import write_charts
from simfl.results.recorder import label_table, recording
from simfl.runner.boards import trust_in_steps
from simfl.runner.expand import Run
from simfl.runner.isolation import isolated
from simfl.runner.options import Options
from simfl.runner.progress import Progress, Relay
from simfl.runner.run_folder import begin_folder, complete_folder, record_failure
from simfl.training.cache import ProcessCache
from simfl.training.host import repeatable_torch
from simfl.training.journal import CheckFailed, JournalledGraph
from simfl.training.lazy import Graph
from simfl.training.pool import Pool
from simfl.training.resident import plain_copy
from simfl.training.store import DamagedCheckpoint, ValueStore, discard_checkpoint, save_tensors


@dataclass(frozen=True)
class Executor:
    cache: ProcessCache
    progress: Progress
    pool: Pool | None
    """None makes plans."""
    options: Options

    def execute(self, run: Run, folder: Path) -> dict[str, Any]:
        """Return the run's outcome. A failure is an outcome too, so that other runs can go on."""
        started_s = time.monotonic()
        begin_folder(run, folder)
        write_charts(folder, [chart for part in run.algorithm.parts for chart in part.charts])
        try:
            experiment = run.experiment(self.cache)
            write_text(folder / files.LABELS_FILE, label_table(experiment.data.label_counts(experiment.dataset)))
            for name, text in input_keys(experiment.dataset).items():
                write_text(folder / name, text)
            with repeatable_torch(run.scenario.accelerator if self.pool else "cpu"):
                outcome = self._train(run, experiment, folder) if self.pool else self._plan(run, experiment, folder)
                outcome["warnings"] = [*run.warnings, *experiment.warnings, *outcome["warnings"]]
                outcome["clock"] = trust_in_steps(run, experiment)
        except (Exception, SystemExit) as error:
            if is_full_disk(error):  # The other runs would fail alike.
                raise
            return record_failure(run, folder, error)
        self._write_host_file(folder, time.monotonic() - started_s)
        # Models are left out: people delete them to save space, and no table needs them.
        needed = [files.UPDATES_FILE, files.LABELS_FILE, *(_score_tables(run) if self.pool else [])]
        return complete_folder(
            run,
            folder,
            outcome | {"files": needed, "columns": run.algorithm.columns, "concurrency": run.scenario.concurrency},
        )

    def _plan(self, run: Run, experiment: Experiment, folder: Path) -> dict[str, Any]:
        graph = Graph()
        with isolated(run.algorithm, run.seed), recording(folder, run.algorithm.columns) as recorder:
            relay = Relay(recorder, self.progress, run.title, run.scenario.stop, lambda: False)
            ending = Timeline(run.scenario, run.algorithm, experiment, graph, relay).run()
        return asdict(ending) | recorder.totals | {"approximate": graph.used_defaults}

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
        values = ValueStore(
            folder / files.CHECKPOINT_FOLDER, self.options.memory_budget_bytes, run.scenario.accelerator
        )
        if values.saved.node_count and not cautious:
            self.progress.note(f"{run.title}: resuming from its checkpoint")
        graph = JournalledGraph(self.pool, values, self.options.checkpoint_every_s, cautious)
        with (
            isolated(run.algorithm, run.seed),
            recording(folder, run.algorithm.columns, _score_tables(run)) as recorder,
        ):
            relay = Relay(recorder, self.progress, run.title, run.scenario.stop, lambda: graph.is_replaying)
            timeline = Timeline(run.scenario, run.algorithm, experiment, graph, relay)
            ending = timeline.run()
            graph.finish()
            _save_models(timeline.server, graph, folder)
        tasks = {"clients": run.scenario.client_count, "tasks": run.scenario.tasks.count} if run.scenario.tasks else {}
        facts = {
            "kernel_path": _kernel_path(experiment, graph),
            "commonest_class_share": experiment.dataset.commonest_class_share,
        }
        return asdict(ending) | recorder.totals | tasks | facts

    def _write_host_file(self, folder: Path, elapsed_s: float) -> None:
        host = {
            "last_command_s": round(elapsed_s, 3),
            "workers": self.pool.size if self.pool else 0,
            "cores": os.cpu_count(),
            "platform": platform.platform(),
            "python": platform.python_version(),
            "simfl": __version__,
        }
        write_json(folder / files.HOST_FILE, host | {name: version(name) for name in ("torch", "numpy", "simpy")})


def _score_tables(run: Run) -> list[str]:
    return [files.CURVE_FILE, *([files.TASKS_FILE] if run.scenario.tasks else [])]


def _kernel_path(experiment: Experiment, graph: JournalledGraph) -> str:
    """Asked of a worker, which has tried the tuned kernels on the model and may have had to do without."""
    paths = (graph.fetch(graph.delegate(ProcessCache.kernel_path, setup)) for setup in experiment.models.setups)
    return "; ".join(dict.fromkeys(paths))


def _save_models(server: Coordinator, graph: JournalledGraph, folder: Path) -> None:
    for client, model in enumerate(server.served_models()):
        module, own = server.scorer.models.trained_module(client, graph.fetch(model)), server.is_personal
        path = folder / (f"{files.MODELS_FOLDER}/{client}.safetensors" if own else files.MODEL_FILE)
        path.parent.mkdir(exist_ok=True)
        save_tensors(path, {name: plain_copy(tensor) for name, tensor in module.state_dict().items()})
        save_adapter(module, path.with_suffix("") if own else folder / files.ADAPTER_FOLDER)
    for part in server.algorithm.parts:
        for name, tensors in part.artefacts().items():
            save_tensors(folder / f"{name}.safetensors", tensors)
