"""The checks that need the data and the model. They run before anything is written."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from textwrap import shorten

import numpy as np

from simfl.data.client_data import TaskStreams
from simfl.data.sources import DataSpec
from simfl.devices.profiles import DataSheet, load_profile, shipped_profiles
from simfl.engine.board import Board
from simfl.engine.boundary import CodecMemory
from simfl.engine.clock import INSTANT_S
from simfl.engine.events import Observer
from simfl.engine.fleet import Experiment
from simfl.engine.timeline import Timeline
from simfl.errors import InputError, describe
from simfl.models.layers import all_but_last
from simfl.randomness import stream
from simfl.results.recorder import curve_columns
from simfl.runner.expand import Run
from simfl.runner.progress import Progress
from simfl.scenario.fleet import Device, Group
from simfl.scenario.metrics import METRICS, find_metric, too_easy
from simfl.scenario.schema import Server, Train
from simfl.scenario.settings import Schedule
from simfl.scenario.stopping import Stop
from simfl.scenario.units import approximate_size
from simfl.training.cache import ProcessCache
from simfl.training.host import find_device
from simfl.training.lazy import Graph
from simfl.training.models import ClientModels
from simfl.training.problem import training_problem
from simfl.training.steps import StepSpec
from simfl.usercode.memento import Memento

_LEAST_CREDIBLE_BYTES_PER_S = 25  # A slower link is more likely a mistaken unit.


def check(run: Run, cache: ProcessCache, will_train: bool, progress: Progress) -> None:
    scenario, document = run.scenario, run.document
    is_given = scenario.partition.kind in ("natural", "file")
    with document.blame("data"):
        dataset = cache.dataset(DataSpec.of(scenario, run.inputs))
    with document.blame("train"):
        training_problem(dataset, scenario.train)
    with document.blame("tasks" if scenario.tasks else "fleet" if scenario.partition.is_even else "partition"):
        experiment = run.experiment(cache)
    if columns := experiment.dataset.columns:  # So that an identifier among them is seen.
        kind, labels = ("Targets", dataset.target_names) if dataset.is_regression else ("Classes", dataset.class_names)
        progress.note_once(f"Inputs: {shorten(', '.join(columns), 200)}. {kind}: {shorten(', '.join(labels), 200)}")
    if experiment.dataset.owners is not None and "partition" not in scenario.model_fields_set and not scenario.tasks:
        progress.note_once("The data has clients of its own, but the split is IID. To keep them: 'partition: natural'")
    if is_given and (unused := len(experiment.dataset.y_train) - sum(map(len, experiment.data.shards))):
        progress.note_once(f"{scenario.partition.path} gives {unused} of the training samples to no client")
    _check_metrics(run, experiment)
    plain = experiment.models.step(experiment.models.setup.model)
    with document.blame("model"):
        _check_model(experiment, plain, scenario.train)
    for message in [*run.warnings, *experiment.warnings, *_scenario_hints(run, experiment)]:
        progress.warn(message)
    if scenario.train.augment:
        with document.blame("train", "augment"):
            scenario.train.augment.check_fits(experiment.models.setup.model.input_shape)
    if will_train:
        with document.blame("accelerator"):
            find_device(scenario.accelerator)
        with document.blame("data"):
            cache.samples(experiment.models.setup)  # Now, so that forked workers share them.
    with document.blame("algorithms"):
        codec_memory = _rehearse(run, experiment, progress)
    specs = list(experiment.models.specs) or [plain]
    for index, (group, clients, batch_size) in enumerate(run.groups_at_work(experiment)):
        board = Board(group, run.profiles, experiment.models)
        least_slowdown = group.slowdown.least
        with document.blame("fleet", str(index)):
            if board.step_price(plain, batch_size).seconds * least_slowdown <= INSTANT_S:
                raise InputError("a job here would take no time. Raise seconds_per_sample or slowdown.")
            for message in _link_hints(group, index, experiment):
                progress.warn(message)
            sheet = run.profiles[group.device.name] if group.device.name else DataSheet(name=board.name)
            if group.device.memory_bytes:
                sheet = sheet.with_memory(group.device.memory_bytes)
            if sheet.memory_bytes:
                models = {experiment.models.setup_of(client).model for client in clients[:1000]}
                own = [spec for spec in specs if spec.model in models] or specs
                _check_codec_memory(codec_memory, sheet)
                _check_memory(experiment.models, own, batch_size, sheet, codec_memory.held_bytes)


def _check_metrics(run: Run, experiment: Experiment) -> None:
    scorer, dataset = experiment.scorer, experiment.dataset
    names = [*curve_columns(scorer.names), *scorer.judge.names_by_class]
    for index, own in enumerate(scorer.own_metrics):
        with run.document.blame("metrics", str(index)):
            if own.label in METRICS or names.count(own.label) > 1:
                raise InputError(f"simfl has a column {own.label} of its own. Give this another 'label'.")
            outputs = stream(0, "metric check").standard_normal((len(dataset.y_test), dataset.outputs), np.float32)
            own.score(scorer.judge.test_labels, scorer.judge.in_own_units(outputs))
    if metric := run.scenario.target_metric:
        with run.document.blame("target"):
            find_metric(metric.name, names)


def _check_model(experiment: Experiment, plain: StepSpec, train: Train) -> None:
    with _explaining("a training step fails"):
        experiment.models.counts(plain, min(train.batch_size, len(experiment.data.shards[0])))
        experiment.models.specimen().layout  # noqa: B018 (finding it examines the model)
    data = experiment.data
    shards = [task.shard for tasks in data.streams for task in tasks] if isinstance(data, TaskStreams) else data.shards
    sizes = {
        size for count in set(map(len, shards)) for size in (min(count, train.batch_size), count % train.batch_size)
    }
    for size in sorted(sizes - {0}):
        if size == 1 or (size - 1) % math.ceil(size / train.accumulate) == 0:  # Its last piece has one sample.
            advice = " Keep the batch's axis, as squeeze() does not, or change train.batch_size."
            with _explaining("some steps here have a single sample, and such a step fails", advice):
                experiment.models.counts(plain, size)
            break


@contextmanager
def _explaining(fault: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{fault}: {describe(error)}.{advice}") from error


def _scenario_hints(run: Run, experiment: Experiment) -> Iterator[str]:
    target, metric = run.scenario.target, run.scenario.target_metric
    if target and metric and (fact := too_easy(metric, target.value, experiment.scorer.judge.constant_scores())):
        remedy = "raise it, or balance the test set" if metric.name == "accuracy" else "choose a harder one"
        yield f"{fact} So reaching the target shows nothing: {remedy}."
    in_use = set(run.scenario.networks_in_use)
    for name, network in (run.scenario.networks or {}).items():
        if name in in_use:
            yield from _rate_hints(f"networks.{name}", network.bytes_per_s, experiment)
        else:
            yield f"networks.{name} has no effect, since no group's link has 'network: {name}'."


def _link_hints(group: Group, index: int, experiment: Experiment) -> Iterator[str]:
    for direction, link in [("up", group.link.up), ("down", group.link.down)]:
        if link:
            rates = link.markov.states if link.markov else (link.percentiles or {}).values()
            yield from _rate_hints(f"fleet.{index}.link.{direction}", max(rates, default=link.bytes_per_s), experiment)


def _rate_hints(key: str, bytes_per_s: float | None, experiment: Experiment) -> Iterator[str]:
    """A slip in a rate's unit makes a run that seems to hang, or in which nothing arrives."""
    if bytes_per_s and bytes_per_s < _LEAST_CREDIBLE_BYTES_PER_S:
        size_bytes = experiment.models.specimen().layout.size_bytes()
        yield (
            f"{key} carries {8 * bytes_per_s:g} bit/s, so one transfer of the model takes "
            f"{size_bytes / bytes_per_s / 3600:.3g} h. Check the unit."
        )


def _rehearse(run: Run, experiment: Experiment, progress: Progress) -> CodecMemory:
    """Plan two jobs for each architecture, which also fills `experiment.models.specs` with their kinds of step."""
    count = min(len(experiment.models.setups), run.scenario.client_count)
    alone = {
        "fleet": [Group(count=count, device=Device(seconds_per_sample=1.0))],
        "server": Server(),
        "stop": Stop(uploads=3 * count - 1),
    }
    scenario = run.scenario.model_copy(update=alone)
    real = run.scenario.model_copy(update={"stop": Stop(uploads=2 * run.scenario.concurrency + count)})
    if isinstance(experiment.data, TaskStreams):
        experiment = replace(experiment, data=TaskStreams(experiment.data.streams, uploads_per_task=1))
    objectives = run.algorithm.objectives
    schedules = [value for part in objectives for value in vars(part).values() if isinstance(value, Schedule)]
    # What the parts' code holds outside the parts themselves, of which each run has its own copy.
    outside = Memento({type(part).__name__: type(part) for part in run.algorithm.parts})
    try:
        for version in {0, *(version for schedule in schedules for version in schedule.versions)}:
            at_version = tuple(each.at_version(version) for each in objectives)
            algorithm = replace(run.algorithm, objectives=at_version, cutoff=None)  # It would cut these jobs short.
            try:
                (timeline := Timeline(scenario, algorithm, experiment, Graph(), Observer())).run()
            except InputError:  # A part may be right to object to so small a fleet, and so the real one decides.
                (timeline := Timeline(real, algorithm, experiment, Graph(), Observer())).run()
    except InputError as error:
        raise InputError(f"{run.label}: {error}") from None
    except Exception:  # The run itself reports a faulty algorithm, with its traceback.
        experiment.models.specs.clear()
        return CodecMemory()
    finally:
        if changes := outside.changes():
            progress.warn(
                f"{run.label} changes {changes[0].name}, which is no attribute of its parts. If results depend on it, "
                "they may depend on other runs and on the cores too. Keep state in attributes that begin with _."
            )
        outside.restore()
    return timeline.server.shared.codec_memory


def _check_codec_memory(codec: CodecMemory, sheet: DataSheet) -> None:
    needed_bytes = sheet.runtime_bytes + codec.held_bytes + codec.working_bytes
    if codec.working_bytes and sheet.runtime_bytes < (sheet.memory_bytes or 0) < needed_bytes:
        raise InputError(
            f"the codec needs about {approximate_size(needed_bytes)} ({approximate_size(sheet.runtime_bytes)} of it "
            f"for the system and PyTorch), and this board has {approximate_size(sheet.memory_bytes or 0)}. "
            "Use another codec, or a smaller model."
        )


def _check_memory(
    models: ClientModels, specs: Iterable[StepSpec], batch_size: int, sheet: DataSheet, codec_bytes: int
) -> None:
    """Refuse a step that the board could not hold, and say what it could."""
    memory_bytes = sheet.memory_bytes
    assert memory_bytes

    def needed_bytes(spec: StepSpec, size: int = batch_size) -> float:
        return sheet.needed_bytes(models.counts(spec, size)) + codec_bytes

    spec = max(specs, key=needed_bytes)
    if needed_bytes(spec) <= memory_bytes:
        return
    layers, counts = models.layers, models.counts(spec, batch_size)
    remedies = []
    if size := next((size for size in _halves(batch_size) if needed_bytes(spec, size) <= memory_bytes), None):
        remedies.append(f"train.batch_size: {size}")
    for pieces in (math.ceil(batch_size / size) for size in _halves(batch_size)):
        if needed_bytes(replace(spec, accumulate=pieces)) <= memory_bytes:
            remedies.append(f"train.accumulate: {pieces}, which keeps the batch")
            break
    for kept in _halves(0 if spec.model.adaptation else len(layers)):
        if needed_bytes(replace(spec, frozen=spec.frozen | all_but_last(layers, kept))) <= memory_bytes:
            remedies.append(f"'freezing: {{name: prefix, layers: {len(layers) - kept}}}' in the algorithm")
            break
    if needed_bytes(spec) - codec_bytes <= memory_bytes:
        remedies.append(f"no upload codec, which holds {approximate_size(codec_bytes)}")
    if remedies:
        advice = f"It would fit with {'; or '.join(remedies)}."
    elif sheet.runtime_bytes >= memory_bytes:
        advice = "No model fits."
    else:
        advice = "No batch size or freezing fits. Use a smaller model."
    others = (profile for profile in map(load_profile, shipped_profiles()) if profile.name != sheet.name)
    fitting = (other for other in others if other.needed_bytes(counts) + codec_bytes <= (other.memory_bytes or 0))
    boards = ", ".join(other.name for other in fitting)
    elsewhere = f"Boards that hold it as it is: {boards}." if boards else "No other shipped board holds it as it is."
    raise InputError(
        f"a step needs about {approximate_size(needed_bytes(spec))} ({approximate_size(sheet.runtime_bytes)} of it "
        f"for the system and PyTorch), and this board has {approximate_size(memory_bytes)}. {advice} {elsewhere}"
    )


def _halves(number: int) -> Iterator[int]:
    while number := number // 2:
        yield number
