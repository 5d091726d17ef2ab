"""The parts that make an algorithm. Their fields are its settings; they never compute a time."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Generator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from simpy import Event

from simfl.engine.events import JobRecord
from simfl.errors import InputError
from simfl.scenario.settings import Settings
from simfl.training.arithmetic import Tensors
from simfl.training.weights import UNSET, Weights
from simfl.usercode.reach import names_reached

if TYPE_CHECKING:
    from torch import Tensor

    from simfl.data.partition import Indices
    from simfl.engine.job import Job
    from simfl.engine.server import Server
    from simfl.models.zoo import Adaptation
    from simfl.training.steps import Step

Course = Generator[Event, Any, None]
_ON_WORKER = "on a worker"
_STATEFUL_HOOKS = ("on_start", "on_dispatch", "on_arrival", "on_version", "on_trained", "references", "replay")
_NO_STATE = (
    "but it runs on a worker, which keeps no state. Keep state in the other hooks, and give the loss what it needs "
    "as settings or through `references`."
)


@dataclass(eq=False)
class Update:
    """A job's result, as the server rule receives it."""

    client: int
    model: Weights
    start_model: Weights
    """What the job started from, moved by whatever it merged in. So `model` less this is the client's own change."""
    start_version: int
    staleness: int
    shard_size: int
    steps: int
    lr: float
    notes: dict[str, Any]
    """Its job's."""
    record: JobRecord
    attachments: dict[str, Weights] = field(default_factory=dict)
    """What else was uploaded."""
    weight: float = UNSET
    """Its coefficient in the aggregate, which the rule sets."""
    received: Weights | None = None
    """The model that the job started from, if it has merged in another since."""
    _delta: tuple[tuple[Weights, Weights], Weights] | None = None

    @property
    def delta(self) -> Weights:
        ends = self.model, self.start_model
        if self._delta is None or self._delta[0] != ends:  # A part may have replaced either.
            self._delta = ends, self.model - self.start_model
        return self._delta[1]

    @delta.setter
    def delta(self, delta: Weights) -> None:
        self.model = (self.start_model + delta).as_model(self.model)
        self._delta = (self.model, self.start_model), delta


class Part(Settings):
    """Each run gets a fresh copy, so a part may keep its state in private attributes.

    That state is never saved: a resumed run rebuilds it by replaying the timeline.
    """

    columns: ClassVar[tuple[str, ...]] = ()
    """The columns that this part adds to updates.csv, through `job.log`."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise InputError(f"{type(self).__name__} sets self.{name}. Settings are fixed, so name state _{name}.")
        super().__setattr__(name, value)

    def adaptations(self) -> list[Adaptation]:
        """Ways to make the clients' model out of the scenario's. They are dealt to the clients in turn."""
        return []

    def on_start(self, server: Server) -> None:
        """Before the first job."""

    def on_dispatch(self, server: Server, job: Job) -> None:
        """The server's last word to a new job: it may set `job.lr`, or leave something in `job.notes`."""

    def on_arrival(self, server: Server, update: Update) -> None:
        """An update has been accepted, and is not yet aggregated."""

    def on_version(self, server: Server) -> None:
        """A version has been published."""

    def artefacts(self) -> dict[str, Tensors]:
        """What the part has learnt. Each is saved as NAME.safetensors when the run ends."""
        return {}


class ServerRule(Part):
    """Decides when jobs start and how their results are aggregated. The defaults are fully asynchronous."""

    personal: ClassVar[bool] = False
    """Whether clients have models of their own, which `model_for` returns."""

    is_synchronous: ClassVar[bool] = False
    """Whether each version is a round."""

    holds_arrivals: ClassVar[bool] = False
    """Whether an update keeps its slot and its client until it is part of a version."""

    def trigger_period_s(self) -> float | None:
        """If given, jobs start only at multiples of this, and not as soon as there is a vacancy."""
        return None

    def travels(self, name: str) -> bool:
        """Whether this entry of the model is sent. Each client keeps the others, and the server never sees them."""
        return True

    def vacancies(self, server: Server) -> int:
        """How many jobs to start now."""
        return server.concurrency - len(server.in_flight)

    def model_for(self, server: Server, client: int) -> Weights:
        """The model that a client downloads, and is evaluated with."""
        return server.model

    def is_ready(self, server: Server) -> bool:
        """Whether `server.buffer`, which is not empty, should now become a version."""
        return True

    @abstractmethod
    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        """Set each update's weight, and return the next global model."""


class Routine(Part):
    """Decides the course of a job between its download and its upload."""

    def run(self, job: Job) -> Course:
        yield job.train()


class Objective(Part):
    """Decides the local loss. The clock charges for whatever `loss` executes."""

    @property
    def members(self) -> tuple[Objective, ...]:
        """The objectives that this one is made of, whose hooks are all called."""
        return (self,)

    def settings_alone(self) -> Objective:
        """What goes to the workers. Its state stays behind, since `loss` could only see a stale copy."""
        copy = self.model_construct(**{name: getattr(self, name) for name in type(self).model_fields})
        object.__setattr__(copy, "__pydantic_private__", {_ON_WORKER: set()})
        return copy

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)  # type: ignore[misc]
        except AttributeError:
            if not name.startswith("_") or name.startswith("__") or (missed := self._missed_on_worker()) is None:
                raise
            missed.add(name)
            raise AttributeError(f"{type(self).__name__}.loss reads self.{name}, {_NO_STATE}") from None

    def __setattr__(self, name: str, value: Any) -> None:
        """On a worker, `loss` may cache something, but nothing may count on what it sets."""
        if (missed := self._missed_on_worker()) is not None:
            is_carried_on = name in missed and name in vars(self)
            if (
                is_carried_on
                or name in self.__private_attributes__
                or name in names_reached(type(self), _STATEFUL_HOOKS)
            ):
                raise InputError(f"{type(self).__name__}.loss sets self.{name}, {_NO_STATE}")
        super().__setattr__(name, value)

    def _missed_on_worker(self) -> set[str] | None:
        """The state that `loss` has looked for in vain. None if this is not a worker's copy."""
        missed: set[str] | None = (getattr(self, "__pydantic_private__", None) or {}).get(_ON_WORKER)
        return missed

    def references(self, job: Job) -> dict[str, Weights]:
        """The fixed weights that `loss` needs. Asked once for each job."""
        return {}

    def references_to_run(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """Those of the references that `loss` runs as models, through `step.reference_features`."""
        return ()

    def replay(self, job: Job) -> Indices | None:
        """Samples that the client has kept, from which `step.replayed` is drawn. Asked once for each job."""
        return None

    def on_trained(self, job: Job) -> None:
        """Training has ended, and `job.state` is about to be kept."""

    def loss(self, step: Step) -> Tensor:
        """Runs on a worker, so it may use the settings and `step`, but no state."""
        return step.cross_entropy()


class Freezer(Part):
    """Decides which parameters train and travel: for good in `server.frozen`, and for one job in `job.frozen`."""

    needs_current_model: ClassVar[bool] = True
    """Whether it relies on one global model, which every job starts from."""

    def review(self, job: Job) -> int | None:
        """Called between stretches. Returns after how many of the job's steps it must next be called."""
        return None


@dataclass(frozen=True)
class Algorithm:
    rule: ServerRule
    routine: Routine
    objective: Objective
    freezer: Freezer

    @property
    def parts(self) -> tuple[Part, ...]:
        return (self.rule, self.routine, *self.objective.members, self.freezer)

    @property
    def adaptations(self) -> list[Adaptation]:
        return [each for part in self.parts for each in part.adaptations()]

    def for_workers(self, objective: Objective) -> Objective:
        """The same copy for as long as no schedule changes the objective, so that its price is found at once."""
        return self._objective_settings if objective is self.objective else objective.settings_alone()

    @cached_property
    def _objective_settings(self) -> Objective:
        return self.objective.settings_alone()

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for part in self.parts for column in part.columns))
