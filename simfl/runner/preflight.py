"""The checks that need the data and the model. They run before anything is written."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from textwrap import shorten

from simfl.data.sources import DataSpec
from simfl.devices.profiles import DataSheet
from simfl.engine.board import Board
from simfl.engine.clock import INSTANT_S
from simfl.engine.events import Observer
from simfl.engine.timeline import Timeline
from simfl.errors import InputError, describe
from simfl.runner.boards import groups_at_work
from simfl.runner.expand import Run
from simfl.runner.isolation import outside_state
from simfl.runner.memory import check_memory
from simfl.runner.progress import Progress
from simfl.scenario.fleet import Device, Group
from simfl.scenario.schedules import Schedule
from simfl.scenario.schema import Server, Stop, Train
from simfl.training.host import find_device
from simfl.training.lazy import Graph
from simfl.training.steps import Recipe
from simfl.training.workload import Workload
from simfl.training.workspace import Workspace

_LEAST_CREDIBLE_BYTES_PER_S = 25  # A slower link is more likely a mistaken unit.


def check(run: Run, workspace: Workspace, will_train: bool, progress: Progress) -> None:
    scenario, document = run.scenario, run.document
    is_given = scenario.partition.kind in ("natural", "file")
    with document.blame("data"):
        workspace.dataset(DataSpec.of(scenario, run.inputs))
    with document.blame("tasks" if scenario.tasks else "partition" if is_given else "fleet"):
        workload = run.workload(workspace)
    if columns := workload.dataset.columns:  # So that an identifier among them is seen.
        classes = workload.dataset.class_names
        progress.note(f"Inputs: {shorten(', '.join(columns), 200)}. Classes: {shorten(', '.join(classes), 200)}")
    if workload.dataset.owners is not None and "partition" not in scenario.model_fields_set and not scenario.tasks:
        progress.note("The data has clients of its own, but the split is IID. To keep them: 'partition: natural'")
    if is_given and (unused := len(workload.dataset.y_train) - sum(map(len, workload.shards))):
        progress.note(f"{scenario.partition.path} gives {unused} of the training samples to no client")
    plain = Recipe.of(workload.setup.model, scenario.train)
    with document.blame("model"):
        _check_model(workload, plain, scenario.train)
    for message in [
        *run.warnings,
        *workload.warnings,
        *_target_warnings(run, workload),
        *_network_hints(run, workload),
    ]:
        progress.warn(message)
    if scenario.train.augment and len(workload.setup.model.input_shape) != 3:
        raise document.error(("train", "augment"), "crops and flips need images, and this data holds none.")
    if will_train:
        with document.blame("accelerator"):
            find_device(scenario.accelerator)
        with document.blame("data"):
            workspace.samples(workload.setup)  # Now, so that forked workers share them.
    with document.blame("algorithms"):
        recipes = _rehearse(run, workload, progress) or [plain]
    for index, (group, clients, batch_size) in enumerate(groups_at_work(scenario, workload)):
        board = Board(group, run.profiles, workload)
        least_slowdown = group.slowdown.factor or min(group.slowdown.uniform or [1])
        with document.blame("fleet", str(index)):
            if board.step_s(plain, batch_size) * least_slowdown <= INSTANT_S:
                raise InputError("a job here would take no time. Raise seconds_per_sample or slowdown.")
            for message in _link_hints(group, index, workload):
                progress.warn(message)
            sheet = run.profiles[group.device.name] if group.device.name else DataSheet(name=board.name)
            if group.device.memory_bytes:
                sheet = sheet.with_memory(group.device.memory_bytes)
            if sheet.memory_bytes:
                models = {workload.setup_of(client).model for client in clients[:1000]}
                own = [recipe for recipe in recipes if recipe.model in models] or recipes
                check_memory(workload, own, batch_size, sheet)


def _check_model(workload: Workload, plain: Recipe, train: Train) -> None:
    with _explaining("a training step fails"):
        workload.work(plain, min(train.batch_size, len(workload.shards[0])))
        workload.specimen(plain.model).layout  # noqa: B018 (finding it examines the model)
    shards = [task.shard for tasks in workload.streams for task in tasks] or workload.shards
    sizes = {
        size for count in set(map(len, shards)) for size in (min(count, train.batch_size), count % train.batch_size)
    }
    for size in sorted(sizes - {0}):
        if size == 1 or (size - 1) % math.ceil(size / train.accumulate) == 0:  # Its last piece has one sample.
            advice = " Keep the batch's axis, as squeeze() does not, or change train.batch_size."
            with _explaining("some steps here have a single sample, and such a step fails", advice):
                workload.work(plain, size)
            break


@contextmanager
def _explaining(fault: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{fault}: {describe(error)}.{advice}") from error


def _target_warnings(run: Run, workload: Workload) -> Iterator[str]:
    target, share = run.scenario.target, workload.dataset.commonest_class_share
    if target and share >= target:
        yield (
            f"Always answering the commonest class scores {share:.1%}, which meets the target of {target:.1%}. "
            "So reaching the target shows nothing: raise it, or balance the test set."
        )


def _link_hints(group: Group, index: int, workload: Workload) -> Iterator[str]:
    for direction, link in [("up", group.link.up), ("down", group.link.down)]:
        if link:
            rates = link.markov.states if link.markov else (link.percentiles or {}).values()
            yield from _rate_hints(f"fleet.{index}.link.{direction}", max(rates, default=link.bytes_per_s), workload)


def _network_hints(run: Run, workload: Workload) -> Iterator[str]:
    in_use = set(run.scenario.networks_in_use)
    for name, network in (run.scenario.networks or {}).items():
        if name in in_use:
            yield from _rate_hints(f"networks.{name}", network.bytes_per_s, workload)
        else:
            yield f"networks.{name} has no effect, since no group's link has 'network: {name}'."


def _rate_hints(key: str, bytes_per_s: float | None, workload: Workload) -> Iterator[str]:
    """A slip in a rate's unit makes a run that seems to hang, or in which nothing arrives."""
    if bytes_per_s and bytes_per_s < _LEAST_CREDIBLE_BYTES_PER_S:
        size_bytes = workload.specimen(workload.setup.model).layout.size_bytes()
        yield (
            f"{key} carries {8 * bytes_per_s:g} bit/s, so one transfer of the model takes "
            f"{size_bytes / bytes_per_s / 3600:.3g} h. Check the unit."
        )


def _rehearse(run: Run, workload: Workload, progress: Progress) -> list[Recipe]:
    """The kinds of step that the algorithm asks for, in a plan of two jobs for each architecture."""
    count, tasks = min(len(workload.setups), run.scenario.client_count), run.scenario.tasks
    alone = {
        "fleet": [Group(count=count, device=Device(seconds_per_sample=1.0))],
        "server": Server(),
        "stop": Stop(uploads=3 * count - 1),
        "tasks": tasks and tasks.model_copy(update={"rounds": 1}),
    }
    scenario = run.scenario.model_copy(update=alone)
    objective = run.algorithm.objective
    schedules = [value for part in objective.members for value in vars(part).values() if isinstance(value, Schedule)]
    outside = outside_state(run.algorithm)
    try:
        for version in {0, *(version for schedule in schedules for version in schedule.versions)}:
            algorithm = replace(run.algorithm, objective=objective.at_version(version))
            Timeline(scenario, algorithm, run.profiles, run.traces, workload, Graph(), Observer()).run()
    except InputError as error:
        raise InputError(f"{run.label}: {error}") from None
    except Exception:  # The run itself reports a faulty algorithm, with its traceback.
        return []
    finally:
        if changes := outside.changes():
            progress.warn(
                f"{run.label} changes {changes[0].name}, which is no attribute of its parts. If results depend on it, "
                "they may depend on other runs and on the cores too. Keep state in attributes that begin with _."
            )
        outside.restore()
    return list(workload.recipes)
