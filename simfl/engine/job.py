"""One job: download, train, upload. Its public methods are what a client routine may ask for."""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from simpy import Event

from simfl.data.partition import Indices
from simfl.engine.checks import check_frozen, check_steps
from simfl.engine.clock import INSTANT_S
from simfl.engine.computing import Computation
from simfl.engine.events import JobRecord
from simfl.engine.fleet import Client
from simfl.engine.traffic import Traffic
from simfl.errors import InputError, RunError
from simfl.randomness import stream
from simfl.training.arithmetic import Tensors
from simfl.training.batches import Batches
from simfl.training.lazy import Lazy
from simfl.training.probes import Embedding, Inspection, ProbeFunction
from simfl.training.steps import Recipe
from simfl.training.tasks import Stretch, inspect
from simfl.training.weights import Weights

if TYPE_CHECKING:
    from simfl.engine.server import Server


@dataclass(frozen=True)
class Reply:
    """The server's answer to a request in mid-job."""

    version: int
    model: Weights


@dataclass(frozen=True)
class _Training:
    """A stretch under way, with the result that it will have unless it is cut."""

    stretch: Stretch
    computation: Computation
    result: tuple[Weights, Lazy[dict[str, Tensors]]]


class Job:
    def __init__(self, server: Server, client: Client, start_version: int, received: Weights) -> None:
        self._server = server
        self._env = server.env
        self._key = (client.number, client.jobs_started)
        self._slowdown = client.next_slowdown(server.seed)
        client.jobs_started += 1
        self.client = client
        self.graph = server.graph
        self.start_version = start_version
        self.received = self.sent = received
        """What travels each way."""
        self.start_model = server.holdings.whole(client.number, received)
        self._model = self.origin = self.start_model
        """`origin` follows the merges, so that the model less it is the client's own change."""
        self._known_version = start_version
        self.state = dict(client.state)
        """What the client remembers between jobs. Changes count once training has ended."""
        self.record = JobRecord(
            client.number, client.board.name, self._env.now, start_version=start_version, group=client.group
        )
        self.notes: dict[str, Any] = {}
        """Small things that the parts pass to each other. They travel with the job, both ways."""
        self.attachments: dict[str, Weights] = {}
        """What is uploaded, and charged, beside the model."""
        self.tasks = server.curriculum.tasks_met(client.number)
        """The client's tasks so far, the current one last. Empty if the scenario has none."""
        self._shard = self.tasks[-1].shard if self.tasks else server.workload.shards[client.number]
        self._setup = server.workload.setup_of(client.number)
        self.frozen = self._frozen_for_good = server.frozen
        """The parameters that neither train nor merge."""
        self.lr = server.lr
        self.batches = Batches(len(self._shard), server.train.batch_size)
        self.epochs = server.train.at_version(server.version).epochs
        self.steps_done = 0
        self._objective = server.algorithm.objective.at_version(server.version)
        self._review_at: int | None = None
        self._training_state: Lazy[dict[str, Tensors]] | None = None
        self._replay: Indices | None = None
        self._references: dict[str, Weights] | None = None
        self._training: _Training | None = None
        self._probing: Computation | None = None
        self._power_w: float | None = None
        """What the board draws for the computation under way."""
        self._compute_j = 0.0
        self._traffic = Traffic(self._env, client, self.record, server.routes)
        self._course = self._live()
        self._env.process(self._course)

    @property
    def model(self) -> Weights:
        """The local model. A routine may replace it between stretches."""
        return self._model

    @model.setter
    def model(self, model: Weights) -> None:
        if not isinstance(model, Weights) or self._training:
            raise InputError(
                "job.model takes weights, and only while the job is not training. Yield job.train() first."
            )
        before, self._model = self._model, model.as_model(self._model)
        if model.is_from_reply:
            self.origin += self._model - before

    @property
    def epochs(self) -> int:
        return self._epochs

    @epochs.setter
    def epochs(self, epochs: int) -> None:
        self._epochs, self.total_steps = epochs, epochs * self.batches.steps_per_epoch

    def train(self, steps: int | None = None, *, until: Event | None = None, frozen: Collection[str] = ()) -> Event:
        """Train that many more steps (by default, all that are left), or until an event.

        More steps than are left lengthen the job. The step that is running when `until` happens is finished.
        `frozen` names parameters.
        """
        self._require_idle_processor()
        check_steps(self.total_steps if steps is None else steps)
        stop_step = self.total_steps if steps is None else self.steps_done + steps
        done = self._env.event()

        def go_on() -> None:
            """A new stretch begins wherever the freezer wants a say."""
            if self.steps_done >= stop_step or (until is not None and until.triggered):
                done.succeed()
                return
            count = max(1, min(stop_step, self._review_at or stop_step) - self.steps_done)
            stretch = self._stretch(count, self.frozen.union(frozen))
            self._power_w = self.client.board.power_w(stretch.recipe, min(self.batches.batch_size, len(self._shard)))
            computation = Computation(self._env, self.client.speed, count, partial(self._cost_s, stretch), finish)
            self._training = _Training(stretch, computation, self._result(stretch))

        def finish(count: int) -> None:
            self._end_training(count)
            self._review_at = self._server.algorithm.freezer.review(self)
            go_on()

        def cut_short(_: Event) -> None:
            if self._training and not done.triggered:
                self._training.computation.end_after_current_step()

        if until is not None and not until.triggered:
            until.callbacks.append(cut_short)
        go_on()
        return done

    def request_model(self) -> Event:
        """Ask the server for its model. The event's value is a `Reply`, or None if the job has that version.

        The server answers with what it holds when the request reaches it.
        """
        replied = self._env.event()

        def answer() -> None:
            if self.record.end_s is not None or self.record.trained_s is not None:
                return
            server = self._server
            reply = None
            if server.version > self._known_version:
                model, self._known_version = server.model_for(self.client.number), server.version
                reply = Reply(server.version, Weights(model, model.layout))
                reply.model.is_from_reply = True
            download = self._traffic.send(
                reply.model.layout.size_bytes(without=self._frozen_for_good) if reply else 0, is_upload=False
            )
            download.callbacks.append(partial(_pass_on, replied, reply))

        self._traffic.send(0, is_upload=True).callbacks.append(lambda _: self._server.questions.append(answer))
        return replied

    def probe(self, function: ProbeFunction, models: Sequence[Weights], numbers: Sequence[float] = ()) -> Event:
        """Run `function(probe, *models, *numbers)` on one local batch, and pay for what it executes.

        The event's value is a lazy list of the numbers that it returns.
        """
        inspection = Inspection(self._setup.model, function, len(models), len(numbers), self.frozen)
        random = stream(self._server.seed, "probe", *self._key, self.steps_done)
        batch = random.permutation(self._shard)[: self.batches.batch_size]
        result = self.graph.delegate(inspect, self._setup, inspection, batch, *models, *numbers)
        return self._pay_for(inspection, [batch], result)

    def embed(self, function: Callable[[Any, Any], Any], samples: Indices) -> Event:
        """Run `function(module, inputs)` on some of the client's samples, in batches, and pay for it.

        The event's value holds the results as its entry `rows`, and may be attached to the upload.
        """
        embedding, size = Embedding(self._setup.model, function), self.batches.batch_size
        batches = [samples[first : first + size] for first in range(0, len(samples), size)]
        return self._pay_for(
            embedding, batches, self._server.workload.embed(self._setup, embedding, self.model, batches)
        )

    def merge(self, other: Weights, share: float) -> None:
        """Mix another model into the local one, leaving the frozen parameters as they are."""
        if not isinstance(other, Weights):
            raise InputError(f"job.merge takes weights, such as reply.model, not {type(other).__name__}.")
        other = self._server.holdings.whole(self.client.number, other, self.model)
        self.model = self.model.mix(other, share).taking(self.frozen, self.model)

    @property
    def trained_change(self) -> Weights:
        """How far its own steps have moved the local model, which leaves merges out."""
        return self.model - self.origin

    @property
    def now_s(self) -> float:
        """The simulated time, for the log."""
        return float(self._env.now)

    def random(self, purpose: str) -> np.random.Generator:
        """A random stream of this job's own. The same purpose gives the same numbers."""
        return stream(self._server.seed, f"job: {purpose}", *self._key)

    def log(self, **values: float | str | None) -> None:
        """Fill in columns of updates.csv that a part declares."""
        if undeclared := values.keys() - self._server.algorithm.columns:
            raise InputError(f"job.log needs {min(undeclared)!r} among the `columns` of a part.")
        self.record.extra.update(values)

    @property
    def outlook(self) -> tuple[float, Weights]:
        """The next model that this job will have, and when."""
        if self._training:
            return self._training.computation.end_s, self._training.result[0]
        return self._env.now, self.model

    def interrupt(self) -> bool:
        """Upload the steps that are finished, unless an upload has begun. Returns whether there are any."""
        if self.record.trained_s is not None:
            return True
        self.record.interrupted = 1
        self._course.close()
        self._halt()
        if self.steps_done:
            self._stop_training()
            self._course = self._upload()
            self._env.process(self._course)
        return self.steps_done > 0

    def end(self) -> None:
        """Stop whatever is under way, and account for the part of it that was done."""
        self._course.close()
        self._halt()
        self._training_state = None  # An ended job lingers until the collector comes, and this holds a whole model.
        record, board = self.record, self.client.board
        record.end_s = self._env.now
        if record.downloaded_s is not None:
            record.overhead_s = min(board.overhead_s, record.end_s - record.downloaded_s)
        other_s = record.end_s - record.start_s - record.compute_s
        record.energy_j = board.energy_j(self._compute_j, other_s)
        self.client.meter.add_job(record)

    def _live(self) -> Generator[Event, Any, None]:
        record = self.record
        yield self._traffic.send(self.received.layout.size_bytes(without=self.client.holds_frozen), is_upload=False)
        record.downloaded_s = self._env.now
        self.client.holds_frozen = self._frozen_for_good
        if overhead_s := self.client.board.overhead_s:
            yield self._env.timeout(overhead_s)
        self._review_at = self._server.algorithm.freezer.review(self)
        routine = self._server.algorithm.routine
        if not isinstance(course := routine.run(self), Generator):
            raise InputError(f"{type(routine).__name__}.run must yield what it asks for, like 'yield job.train()'.")
        yield from course
        if self._training or self._probing:
            raise InputError(f"{type(routine).__name__}.run ends while its job computes. Write 'yield job.train()'.")
        self._stop_training()
        yield from self._upload()

    def _stop_training(self) -> None:
        self._halt()
        self.record.trained_s = self._env.now
        self._objective.on_trained(self)
        self.client.state = self.state

    def _upload(self) -> Generator[Event, Any, None]:
        record = self.record
        self.sent = self._server.holdings.sent_part(self.model)
        attached_bytes = sum(each.layout.size_bytes() for each in self.attachments.values())
        yield self._traffic.send(
            self.sent.layout.size_bytes(without=self._frozen_for_good) + attached_bytes, is_upload=True
        )
        if self._env.now - record.start_s <= INSTANT_S:
            raise RunError(f"a job of client {record.client} took no time, so the clock cannot advance.")
        self._server.arrivals.append(self)

    def _require_idle_processor(self) -> None:
        if self._training or self._probing:
            raise RunError("a job computes one thing at a time: yield what job.train() or job.probe() returns.")

    def _pay_for(self, work: Inspection | Embedding, batches: list[Indices], result: object) -> Event:
        self._require_idle_processor()
        done = self._env.event()

        def finish(_steps: int) -> None:
            self._end_probing()
            done.succeed(result)

        cost_s = sum(self.client.board.step_s(work, len(batch)) for batch in batches) * self._slowdown
        self._power_w = self.client.board.power_w(work, len(batches[0])) if batches else None
        self._probing = Computation(self._env, self.client.speed, 1, lambda steps: steps * cost_s, finish)
        return done

    def _end_probing(self) -> None:
        if self._probing:
            self._probing.cancel()
            self._charge(self._probing)
            self._probing = None

    def _charge(self, computation: Computation) -> None:
        spent_s = self._env.now - computation.start_s
        self.record.compute_s += spent_s
        self._compute_j += spent_s * (self._power_w or 0.0)

    def _halt(self) -> None:
        self._end_probing()
        if self._training:
            self._end_training(self._training.computation.cancel())
        self._traffic.cancel()

    def _stretch(self, steps: int, frozen: frozenset[str]) -> Stretch:
        train, objective = self._server.train, self._objective
        check_frozen(frozen, self.model)
        if self._references is None:
            self._references, self._replay = objective.references(self), objective.replay(self)
        loss = self._server.algorithm.for_workers(objective)
        recipe = Recipe.of(self._setup.model, train, loss, tuple(self._references), frozen)
        if to_run := objective.references_to_run(recipe.references):
            recipe = replace(recipe, references_to_run=to_run, features_layer=self._server.workload.features_layer)
        if self.tasks or self._replay is not None:
            replayed = 0 if self._replay is None else min(len(self._replay), train.batch_size)
            recipe = replace(recipe, has_task=bool(self.tasks), replayed=replayed)
        place = (self._key, self._shard, self.batches, self.steps_done, self.steps_done + steps)
        classes = self.tasks[-1].classes if self.tasks else None
        return Stretch(self._setup, recipe, self.lr, train.augment, *place, classes, self._replay)

    def _cost_s(self, stretch: Stretch, steps: int) -> float:
        counts = self.batches.count_by_size(stretch.first_step, stretch.first_step + steps)
        board = self.client.board
        return sum(count * board.step_s(stretch.recipe, size) for size, count in counts) * self._slowdown

    def _result(self, stretch: Stretch) -> tuple[Weights, Lazy[dict[str, Tensors]]]:
        return self._server.workload.train(stretch, self.model, self._training_state, self._references or {})

    def _end_training(self, steps: int) -> None:
        assert self._training
        training, self._training = self._training, None
        stretch = training.stretch
        self.steps_done += steps
        self.total_steps = max(self.total_steps, self.steps_done)
        self.record.samples += self.batches.samples(stretch.first_step, self.steps_done)
        self._charge(training.computation)
        if self.steps_done == stretch.stop_step:
            self._model, self._training_state = training.result
        elif steps:
            self._model, self._training_state = self._result(replace(stretch, stop_step=self.steps_done))


def _pass_on(event: Event, value: object, _cause: Event) -> None:
    event.succeed(value)
