"""A client's side of a run: one job, from its download to its upload."""

import math
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np
from simpy import Event
from simpy.events import URGENT

from simfl.data.partition import Indices
from simfl.engine.boundary import Assignment, Port, Surroundings, cargo, encoded
from simfl.engine.clock import INSTANT_S
from simfl.engine.events import JobRecord
from simfl.engine.fleet import Client
from simfl.engine.network import Traffic
from simfl.engine.trainer import Trainer
from simfl.errors import InputError, RunError
from simfl.parts.views import Cell, Course, Job, Outcome, Reply, Update, narrowed
from simfl.randomness import stream
from simfl.training.steps import ProbeFunction
from simfl.training.weights import Weights, as_model, as_reply, is_from_reply

_SPARE_WAITS = 1000
"""An interrupted routine that waits so many more times than its job had steps is taken to have no end."""


class _ClientNumber(int):
    """Parts for simfl 0.1 write `job.client.number`."""

    number = property(int)


class ClientJob(Job):
    """Parts get its `view`."""

    # Most jobs change none of these.
    download_s = 0.0
    precedence = 0.0
    is_interrupted = False
    _replies: tuple[Event, ...] = ()
    _cargo: Mapping[int, tuple[object, int]] = MappingProxyType({})
    _replied_version: int | None = None
    _course: Course | None = None
    _spare_waits = 0
    _at_interrupt: tuple[Weights, Weights, dict[str, Any]] | None = None

    def __init__(self, assignment: Assignment, device: Client, port: Port, run: Surroundings) -> None:
        self._assignment = assignment
        self._device = device
        self._port = port
        self._run = run
        self._env = env = run.env
        self.view: Job = narrowed(self, Job)
        self.trainer = Trainer(self, self.view, assignment, device, run)
        device.jobs_started += 1
        self.record = JobRecord(
            device.number, device.board.name, start_s=env.now, start_version=assignment.version, group=device.group
        )
        self._traffic = Traffic(env, device.up, device.down, device.radio, self.record)
        self._is_leaving = False

        self.client = _ClientNumber(device.number)
        self.start_s = float(env.now)
        self.start_version = assignment.version
        self.shard_size = len(assignment.shard)
        self.tasks = assignment.tasks
        self.lr = assignment.lr
        if assignment.steps is None:
            self.epochs = assignment.epochs
        else:
            self.total_steps = assignment.steps
        self.frozen = assignment.frozen
        self.state = dict(device.state)
        self.notes = {}
        self.attachments = {}
        self.outcome: Outcome | None = None
        self.graph = run.numerics

        self.start_model = assignment.model  # What a download codec sees.
        self._received, self._download_bytes = self._as_downloaded(assignment.model, without=device.holds_frozen)
        self.start_model = run.local.whole(device.number, self._received)
        self.trainer.model = self._origin = self.start_model
        """The origin follows the merges, so that the model less it is the client's own change."""
        env.call_in(0.0, self._begin_download, URGENT)

    # What parts may use. `Job` describes each.

    @property
    def model(self) -> Weights:
        return self.trainer.model

    @model.setter
    def model(self, model: Weights) -> None:
        if not isinstance(model, Weights) or self.trainer.is_training:
            raise InputError(
                "job.model takes weights, and only while the job is not training. Yield job.train() first."
            )
        before, self.trainer.model = self.trainer.model, as_model(model, self.trainer.model)
        if is_from_reply(model):
            with self._run.graph.metered(None):  # No real client would keep these books.
                self._origin += self.trainer.model - before

    @property
    def steps_done(self) -> int:
        return self.trainer.steps_done

    @property
    def epochs(self) -> int:
        return math.ceil(self.total_steps / self.trainer.steps_per_epoch)

    @epochs.setter
    def epochs(self, epochs: int) -> None:
        self.total_steps = epochs * self.trainer.steps_per_epoch

    @property
    def now_s(self) -> float:
        return float(self._env.now)

    def train(self, steps: int | None = None, *, until: Event | None = None, frozen: Collection[str] = ()) -> Event:
        return self.trainer.train(steps, until, frozen)

    def probe(self, function: ProbeFunction, models: Sequence[Weights], numbers: Sequence[float] = ()) -> Event:
        return self.trainer.probe(function, models, numbers)

    def embed(self, function: Callable[[Any, Any], Any], samples: Indices) -> Event:
        return self.trainer.embed(function, samples)

    def request_model(self) -> Event:
        replied = self._env.event()
        if self.is_interrupted:
            return replied.succeed(None)

        def answer() -> None:
            if self.outcome or self.is_interrupted or self._is_leaving:
                return
            size_bytes = 0
            if reply := self._port.newer_model(self._device.number, self._replied_version or self.start_version):
                model, size_bytes = self._as_downloaded(reply.model, without=self._assignment.frozen)
                reply, self._replied_version = Reply(reply.version, as_reply(model)), reply.version
            self._traffic.send(size_bytes, is_upload=False, then=partial(_settle, replied, reply))

        def send() -> None:
            if not (self.is_interrupted or self._is_leaving):
                self._traffic.send(0, is_upload=True, then=partial(self._port.ask, answer))

        self._replies += (replied,)
        self.trainer.processor.after_catching_up(send)
        return replied

    def merge(self, other: Weights, share: float) -> None:
        if not isinstance(other, Weights):
            raise InputError(f"job.merge takes weights, such as reply.model, not {type(other).__name__}.")
        other = self._run.local.whole(self._device.number, other, self.model)
        self.model = self.model.mix(other, share).taking(self.frozen, self.model)

    def trained_change(self) -> Weights:
        return self.model - self._origin

    def steps_of(self, name: str) -> int:
        return sum(steps for frozen, steps in self.trainer.steps_by_frozen.items() if name not in frozen)

    def random(self, purpose: str) -> np.random.Generator:
        return stream(self._run.models.setup.seed, f"job: {purpose}", *self.trainer.job_key)

    def log(self, **values: Cell) -> None:
        _log(self.record, self._run.algorithm.columns, **values)

    # What the server may use.

    def interrupt(self) -> bool:
        """End its training with the steps that are finished, and return whether there are any to upload."""
        if self.is_interrupted or self._is_leaving:
            return True
        self.record.interrupted, self.is_interrupted = 1, True
        self._traffic.cancel()
        self.trainer.interrupt()
        for replied in self._replies:
            _settle(replied, None)
        return self.steps_done > 0

    def end(self, outcome: Outcome, failure: str | None = None) -> None:
        """Stop whatever is under way, and account for the part of it that was done."""
        if self._course:
            self._course.close()
        self.trainer.halt()
        self._traffic.cancel()
        record, board, processor = self.record, self._device.board, self.trainer.processor
        self.outcome = record.outcome = outcome
        record.failure, record.end_s, record.compute_s = failure, self._env.now, processor.spent_s
        record.samples = self.trainer.samples
        if record.downloaded_s is not None:
            record.overhead_s = min(board.overhead_s, record.end_s - record.downloaded_s)
        record.energy_j = board.energy_j(processor.spent_j, record.end_s - record.start_s - record.compute_s)
        self._device.meter.add_job(record)
        del self.view  # With no circle of references, a job is freed as soon as it is forgotten.

    # The job's life, in order. It may end while it waits for any of these stages.

    def _begin_download(self) -> None:
        if not self.outcome:
            size_bytes = self._download_bytes + self._notes_bytes()
            self._traffic.send(size_bytes, is_upload=False, then=self._spend_overhead)

    def _spend_overhead(self) -> None:
        if self.outcome:
            return
        self.record.downloaded_s = self._env.now
        self.download_s = self._env.now - self.record.start_s
        self._device.holds_frozen = self._assignment.frozen
        if overhead_s := self._device.board.overhead_s:
            self._env.call_in(overhead_s, self._begin_routine)
        else:
            self._begin_routine()

    def _begin_routine(self) -> None:
        if self.outcome:
            return
        self.trainer.review()
        if not self._run.hooks.has_routine:
            self.trainer.train_all(then=self._leave)
            return
        routine = self._run.algorithm.routine
        if not isinstance(course := routine.run(self.view), Generator):
            raise InputError(f"{type(routine).__name__}.run must yield what it asks for, like 'yield job.train()'.")
        self._course, self._spare_waits = course, self.total_steps + _SPARE_WAITS
        self._follow_routine(None)

    def _follow_routine(self, awaited: Event | None) -> None:
        """An interrupted routine runs on to its end. If it has none, its job is put back to the interrupt."""
        if self.outcome:
            return
        assert self._course
        while self._spare_waits:
            if self.is_interrupted:
                self._at_interrupt = self._at_interrupt or (self.model, self._origin, dict(self.state))
                self._spare_waits -= 1
            try:
                with self.trainer.metered():
                    awaited = self._course.send(awaited and awaited.value)
            except StopIteration:
                break
            if not isinstance(awaited, Event):
                name = type(self._run.algorithm.routine).__name__
                raise RunError(f"{name}.run yields {awaited!r}, for which no job can wait. Write 'yield job.train()'.")
            if awaited.callbacks is not None:  # Or it has happened already.
                awaited.callbacks.append(self._follow_routine)
                return
        else:
            assert self._at_interrupt
            self.trainer.processor.forgive()
            self.trainer.model, self._origin, self.state = self._at_interrupt
            self._course.close()
        self._course = None
        if self.trainer.is_busy:
            name = type(self._run.algorithm.routine).__name__
            raise InputError(f"{name}.run ends while its job computes. Write 'yield job.train()'.")
        self._leave()

    def _leave(self) -> None:
        """Every upload takes this path."""
        if self.outcome:
            return
        self._is_leaving = True
        self._traffic.cancel()
        if self._run.hooks.has_on_trained:
            with self.trainer.metered():
                for objective in self.trainer.objectives:
                    objective.on_trained(self.view)
        update, size_bytes = self._pack()
        if (processor := self.trainer.processor).is_behind:
            upload = partial(self._begin_upload, update, size_bytes)
            processor.after_catching_up(partial(self._env.call_in, 0.0, upload))
        else:
            self._begin_upload(update, size_bytes)

    def _begin_upload(self, update: Update, size_bytes: int) -> None:
        if not self.outcome:
            self.record.trained_s = self._env.now
            self._device.state = self.state
            self._traffic.send(size_bytes, is_upload=True, then=partial(self._arrive, update))

    def _arrive(self, update: Update) -> None:
        if self.outcome:
            return
        if self._env.now - self.record.start_s <= INSTANT_S:
            raise RunError(f"a job of client {self.client} took no time, so the clock cannot advance.")
        self._port.deliver(update)

    def _as_downloaded(self, model: Weights, without: frozenset[str]) -> tuple[Weights, int]:
        """A model of the server's as this client gets it, and its bytes. The client has the parameters in `without`."""
        if not (codec := self._run.algorithm.download):
            return model, model.layout.size_bytes(without)
        decoded, saved_bytes = encoded(codec, self.view, model, self._assignment.frozen, self.trainer.metered)
        return decoded, model.layout.size_bytes(without) - saved_bytes

    def _pack(self) -> tuple[Update, int]:
        """The update as the server will have it, and the size of the upload."""
        sent_part, frozen, received = self._run.local.sent_part, self._assignment.frozen, self._received
        model = sent_part(self.trainer.model)
        size_bytes = model.layout.size_bytes(without=frozen)
        has_merged = self._origin is not self.start_model
        start_model = Weights(sent_part(self._origin), model.layout) if has_merged else received
        if codec := self._run.algorithm.upload:
            before, memory = cargo(self.state), self._run.codec_memory
            model, saved_bytes = encoded(codec, self.view, model, frozen, self.trainer.metered, base=start_model)
            kept_bytes = sum(size for key, (_, size) in cargo(self.state).items() if key not in before)
            memory.held_bytes = max(memory.held_bytes, size_bytes + kept_bytes)
            size_bytes -= saved_bytes
        train_loss, rms_loss = self.trainer.losses()
        update = Update(
            client=self._device.number,
            model=model,
            start_model=start_model,
            received=received if has_merged else None,
            start_version=self.start_version,
            shard_size=self.shard_size,
            steps=self.trainer.steps_done,
            lr=self.lr,
            train_loss=train_loss,
            rms_loss=rms_loss,
            notes=self.notes,
            attachments=self.attachments,
            _row=self.record,
            log=partial(_log, self.record, self._run.algorithm.columns),
        )
        if self.attachments:
            size_bytes += sum(size for _, size in cargo(self.attachments).values())
        return update, size_bytes + self._notes_bytes()

    def _notes_bytes(self) -> int:
        """The size of what the notes hold and the other side does not have yet."""
        if not (self.notes or self._cargo):
            return 0
        before, self._cargo = self._cargo, cargo(self.notes)
        known = {*before, id(self._received)}
        return sum(size_bytes for key, (_, size_bytes) in self._cargo.items() if key not in known)


def _settle(event: Event, value: object) -> None:
    if not event.triggered:
        event.succeed(value)


def _log(record: JobRecord, columns: Collection[str], /, **values: Cell) -> None:
    if undeclared := values.keys() - columns:
        raise InputError(f"job.log needs {min(undeclared)!r} among the `columns` of a part.")
    record.extra.update(values)
