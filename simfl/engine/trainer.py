"""A job's local model, and the steps and passes that it computes with it."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from typing import Any

from simpy import Event

from simfl.data.partition import Indices
from simfl.engine.boundary import Assignment, Surroundings, check_steps
from simfl.engine.computing import Processor
from simfl.engine.fleet import Client
from simfl.engine.steps import tally
from simfl.errors import InputError, RunError
from simfl.parts.views import Job
from simfl.randomness import stream
from simfl.training import local
from simfl.training.batches import Batches, Extra
from simfl.training.lazy import Form, Lazy
from simfl.training.local import StepRange, TrainingState
from simfl.training.losses import mean_loss, rms_loss
from simfl.training.steps import Embedding, ProbeFunction, ProbeSpec, StepSpec
from simfl.training.weights import Layout, Weights


@dataclass(slots=True)
class _Range:
    """Consecutive steps that are running."""

    spec: StepSpec
    lr: float
    first_step: int
    stop_step: int
    result: tuple[Weights, TrainingState] = field(init=False)
    """What they will give, unless they are cut."""


@dataclass(slots=True)
class _Training:
    """One call of `job.train`. It is done in ranges of steps, between which the freezer has a say."""

    stop_step: int
    until: Event | None
    frozen: Collection[str]
    done: Callable[[], object]
    under_way: _Range | None = None


class Trainer:
    def __init__(self, job: Job, view: Job, assignment: Assignment, device: Client, run: Surroundings) -> None:
        self._job = job
        self._view = view
        self._run = run
        self._env = run.env
        self._board = device.board
        self._shard = assignment.shard
        self._setup = run.models.setup_of(device.number)
        self.job_key = (device.number, device.jobs_started)
        self.processor = Processor(run.env, device.speed, device.next_slowdown(self._setup.seed))
        self._shard_size, self._batch_size = len(assignment.shard), run.train.batch_size
        self.steps_per_epoch = -(-self._shard_size // self._batch_size)
        self.objectives = run.algorithm.objectives
        if run.hooks.has_schedule:
            self.objectives = tuple(each.at_version(assignment.schedule_version) for each in self.objectives)
        self.model = assignment.model
        self._state: TrainingState | None = None
        self.steps_done = self.samples = 0
        self.steps_by_frozen: dict[frozenset[str], int] = {}
        """The finished steps, by the parameters that rested in them."""
        self._review_at: int | None = None
        self._references: dict[str, Weights] | None = None if run.hooks.has_step_inputs else {}
        self._extras: tuple[Extra, ...] = ()
        self._training: _Training | None = None
        self._is_probing = self._is_halted = False

    @property
    def is_training(self) -> bool:
        return self._training is not None

    @property
    def is_busy(self) -> bool:
        return self._training is not None or self._is_probing

    def train(self, steps: int | None, until: Event | None, frozen: Collection[str]) -> Event:
        self._require_idle_processor()
        if self._job.is_interrupted:
            return Event(self._env).succeed()
        check_steps(self._job.total_steps if steps is None else steps, "job.train")
        stop_step = self._job.total_steps if steps is None else self.steps_done + steps
        done = Event(self._env)
        self._training = training = _Training(stop_step, until, frozen, done.succeed)
        if until is not None and not until.triggered:
            until.callbacks.append(partial(self._cut_short, training))
        self._train_on(training)
        return done

    def train_all(self, then: Callable[[], None]) -> None:
        """All that the default routine does, without the cost of following one."""
        check_steps(self._job.total_steps, "job.train")
        self._training = _Training(self._job.total_steps, None, (), partial(self._env.call_in, 0.0, then))
        self._train_on(self._training)

    def probe(self, function: ProbeFunction, models: Sequence[Weights], numbers: Sequence[float]) -> Event:
        self._require_idle_processor()
        setup = self._setup
        spec = ProbeSpec(setup.model, function, len(models), len(numbers), self._job.frozen, setup.problem)
        random = stream(setup.seed, "probe", *self.job_key, self.steps_done)
        batch = random.permutation(self._shard)[: self._batch_size]
        result = self._run.graph.delegate(local.probe, setup, spec, batch, *models, *numbers)
        return self._pass_over([batch], spec, result)

    def embed(self, function: Callable[[Any, Any], Any], samples: Indices) -> Event:
        self._require_idle_processor()
        setup, size = self._setup, self._batch_size
        embedding = Embedding(setup.model, function, setup.problem)
        batches = [samples[first : first + size] for first in range(0, len(samples), size)]
        row = self._run.models.specimen(setup.model).row(embedding)
        rows = self._run.graph.delegate(local.embed, setup, embedding, self.model, batches)
        layout = Layout({"rows": row._replace(shape=(len(samples), *row.shape))})
        return self._pass_over(batches, embedding, Weights(rows, layout))

    @property
    def outlook(self) -> tuple[float, Weights]:
        """When this job will have its next model, and that model."""
        if self._training and self._training.under_way and self.processor.running:
            return self.processor.running.end_s, self._training.under_way.result[0]
        return self._env.now, self.model

    def losses(self) -> tuple[Lazy[float], Lazy[float]] | tuple[None, None]:
        """The mean and the root mean square of the samples' losses, unless no step is done."""
        if self._state is None:
            return None, None
        if (graph := self._run.graph).is_plan:
            return graph.unknown(), graph.unknown()
        sums = graph.compute(itemgetter("losses"), self._state)
        return graph.compute(mean_loss, sums), graph.compute(rms_loss, sums)

    def interrupt(self) -> None:
        """End the job's training with the steps that are finished."""
        if training := self._training:
            training.stop_step = 0
            if training.under_way:
                self._count_steps(training, self.processor.stop())
                self._train_on(training)
        self._job.total_steps = self.steps_done

    def halt(self) -> None:
        """Stop computing for good, and count the steps that are finished."""
        steps = self.processor.stop()
        if self._training and self._training.under_way:
            self._count_steps(self._training, steps)
        self._training, self._is_probing, self._is_halted = None, False, True
        self._state = None  # A part may keep an ended job, and this holds a whole model.
        del self._job, self._view  # With no circle of references, a job is freed as soon as it is forgotten.

    def metered(self, is_charged: bool = True) -> AbstractContextManager[None]:
        """Count the arithmetic on weights that parts ask for in this block, and charge it to the client."""
        return self._run.graph.metered(partial(self._meter, is_charged))

    def review(self) -> None:
        if not self._run.hooks.has_review:
            return
        training, self._training = self._training, None  # So that the freezer may replace the model.
        with self.metered():
            self._review_at = self._run.algorithm.freezer.review(self._view)
        self._training = training

    def _meter(self, is_charged: bool, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Form | None:
        counts, form = self._run.arithmetic.count(function, arguments)
        if is_charged:
            self.processor.owe(*self._board.arithmetic_price(counts))
            if self._run.algorithm.upload or self._run.algorithm.download:
                memory = self._run.codec_memory
                memory.working_bytes = max(memory.working_bytes, counts.peak_bytes)
        return form

    def _require_idle_processor(self) -> None:
        if self._is_halted:
            raise RunError("this job has ended, so it computes no more.")
        if self.is_busy:
            raise RunError("a job computes one thing at a time: yield what job.train() or job.probe() returns.")

    def _pass_over(self, batches: list[Indices], spec: ProbeSpec | Embedding, result: object) -> Event:
        board, done, self._is_probing = self._board, Event(self._env), True

        def finish(_steps: int) -> None:
            self._is_probing = False
            done.succeed(result)

        cost_s = sum(board.step_price(spec, len(batch)).seconds for batch in batches)
        power_w = board.step_price(spec, len(batches[0])).power_w if batches else 0.0
        self.processor.after_catching_up(partial(self.processor.run, 1, lambda steps: steps * cost_s, power_w, finish))
        return done

    def _train_on(self, training: _Training) -> None:
        if self.steps_done >= training.stop_step or (training.until is not None and training.until.triggered):
            self._training = None
            training.done()
            return
        if self._references is None:
            with self.metered():
                self._references, extras = self._gather("references"), self._gather("batch_extras").items()
            self._extras = tuple(Extra.of(name, value, self._batch_size) for name, value in extras)
        if self.processor.is_behind:
            self.processor.after_catching_up(partial(self._train_on, training))
            return
        first, stop_step = self.steps_done, training.stop_step
        if self._review_at:
            stop_step = max(first + 1, min(stop_step, self._review_at))
        step = self._run.steps.find(
            self._board,
            self.job_key[0],
            self.model.layout,
            objectives=self.objectives,
            references=tuple(self._references),
            frozen=self._job.frozen.union(training.frozen),
            extras=self._extras,
        )
        steps = _Range(step.spec, self._job.lr, first, stop_step)
        power_w = step[min(self._batch_size, self._shard_size)].power_w
        cost_s = partial(step.cost_s, self._shard_size, self._batch_size, first)
        self.processor.run(stop_step - first, cost_s, power_w, partial(self._end_range, training))
        steps.result, training.under_way = self._result(steps, stop_step), steps

    def _end_range(self, training: _Training, count: int) -> None:
        self._count_steps(training, count)
        self.review()
        self._train_on(training)

    def _cut_short(self, training: _Training, _until: Event) -> None:
        if training.under_way and self.processor.running:
            self.processor.running.end_after_current_step()

    def _gather(self, hook: str) -> dict[str, Any]:
        """What all the objectives answer to a hook, by name."""
        gathered: dict[str, Any] = {}
        for objective in reversed(self.objectives):
            for name, value in getattr(objective, hook)(self._view).items():
                if gathered.setdefault(name, value) is not value:
                    owners = " and ".join(type(each).__name__ for each in self.objectives)
                    raise InputError(f"{owners} each give {name!r} in `{hook}`. Rename yours.")
        return gathered

    def _result(self, steps: _Range, stop_step: int) -> tuple[Weights, TrainingState]:
        if (graph := self._run.graph).is_plan:
            return Weights(unknown := graph.unknown(), self.model.layout), unknown
        work = StepRange(
            setup=self._setup,
            spec=steps.spec,
            lr=steps.lr,
            augment=self._run.train.augment,
            job_key=self.job_key,
            shard=self._shard,
            batches=Batches(self._shard_size, self._batch_size),
            first_step=steps.first_step,
            stop_step=stop_step,
        )
        with graph.metered(None):
            return work.result(graph, self.model, self._state, self._references or {})

    def _count_steps(self, training: _Training, count: int) -> None:
        assert training.under_way
        steps, training.under_way = training.under_way, None
        self.steps_done += count
        self.steps_by_frozen[steps.spec.frozen] = self.steps_by_frozen.get(steps.spec.frozen, 0) + count
        if self.steps_done > self._job.total_steps:
            self._job.total_steps = self.steps_done
        self.samples += tally(self._shard_size, self._batch_size, steps.first_step, self.steps_done).samples
        if self.steps_done == steps.stop_step:
            self.model, self._state = steps.result
        elif count:
            self.model, self._state = self._result(steps, self.steps_done)
