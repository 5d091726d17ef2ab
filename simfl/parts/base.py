"""The parts that make an algorithm. Their fields are its settings; they never compute a time."""

import operator
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

from torch import Tensor

from simfl.charts import PartChart
from simfl.data.partition import Indices
from simfl.errors import InputError
from simfl.models.zoo import Adaptation, ModelSpec
from simfl.parts.views import Course, Job, Payload, Server, Update
from simfl.scenario.settings import HUB_PREFIX, SettingError, Settings
from simfl.training.arithmetic import Tensors
from simfl.training.batches import DrawnFrom
from simfl.training.steps import Step
from simfl.training.weights import Weights
from simfl.usercode import OBJECT_PREFIX, split_reference
from simfl.usercode.reach import names_reached
from simfl.usercode.source import Source

_ON_WORKER = "on a worker"
_STATEFUL_HOOKS = (
    *("on_start", "on_dispatch", "on_arrival", "on_job_end", "on_version"),
    *("on_trained", "references", "batch_extras", "replay"),
)
_NO_STATE = (
    "but it runs on a worker, which keeps no state. Keep state in the other hooks, and give the loss what it needs "
    "as settings or through `references`."
)


class Part(Settings):
    """Each run gets a fresh copy, so a part may keep its state in private attributes.

    That state is never saved: a resumed run rebuilds it by replaying the timeline.
    """

    columns: ClassVar[tuple[str, ...]] = ()
    """The columns that this part adds to updates.csv, through `job.log`."""

    charts: ClassVar[tuple[PartChart, ...]]
    """What the report draws from those columns. It has no default, since an older part may have such a setting."""

    needs_classes: ClassVar[bool] = False
    """Whether it is to be refused for a regression."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise InputError(f"{type(self).__name__} sets self.{name}. Settings are fixed, so name state _{name}.")
        super().__setattr__(name, value)

    def adaptations(self) -> list[Adaptation]:
        """Ways to make the clients' model out of the scenario's. They are dealt to the clients in turn."""
        return []

    def on_start(self, server: Server) -> None:
        """Before the first job."""

    def extra_starts(self, server: Server, count: int) -> int:
        """How many jobs to start beside the `count` that the rule wants now. They may exceed the concurrency."""
        return 0

    def on_dispatch(self, server: Server, job: Job) -> None:
        """The server's last word to a new job: it may set `job.lr`, or leave something in `job.notes`."""

    def on_arrival(self, server: Server, update: Update) -> None:
        """An update has been accepted, and is not yet aggregated."""

    def on_job_end(self, server: Server, job: Job) -> None:
        """A job has arrived, failed or been cancelled. `job.outcome` says what became of it."""

    def on_version(self, server: Server) -> None:
        """A version has been published."""

    def artefacts(self) -> dict[str, Tensors]:
        """What the part has learnt. Each is saved as NAME.safetensors when the run ends."""
        return {}


class ServerRule(Part):
    """Decides when jobs start and how their results are aggregated. The defaults are fully asynchronous."""

    personal: ClassVar[bool] = False
    """Whether clients have models of their own, which `model_for` returns."""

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

    def updates_to_publish(self, server: Server) -> list[Update]:
        """Those of `server.buffer` that make the version. The others stay in it."""
        return server.buffer

    def jobs_left_behind(self, server: Server) -> Iterable[Job]:
        """The jobs that the next version may not wait for, the oldest first. The staleness bound watches these."""
        return server.in_flight.values()

    @abstractmethod
    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        """Set each update's weight, and return the next global model."""


class Selector(Part):
    """Decides which clients start. The default draws them uniformly."""

    def select(self, server: Server, count: int) -> Iterable[int]:
        """Up to `count` different free clients."""
        return server.draw_clients(count)


class Codec(Part):
    """Decides how parameters travel: the change in an upload, or the model in a download."""

    suits_downloads: ClassVar[bool] = True
    """Whether it can encode a whole model, and not only a change."""

    @abstractmethod
    def encode(self, job: Job, weights: Weights) -> Payload:
        """What is sent in place of these weights, with its size."""

    def decode(self, job: Job, payload: Payload) -> Weights:
        """The weights as the receiver has them."""
        return payload.weights


class Routine(Part):
    """Decides the course of a job between its download and its upload."""

    def run(self, job: Job) -> Course:
        """Yield each thing that the job is to wait for."""
        yield job.train()


class Objective(Part):
    """Decides the local loss and its gradients. The clock charges for whatever these execute."""

    def settings_alone(self) -> "Objective":
        """What goes to the workers. Its state stays behind, since `loss` could only see a stale copy."""
        copy = type(self).model_construct(**{name: getattr(self, name) for name in type(self).model_fields})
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
        """Those of the references that `loss` runs as models. Like `loss`, this sees the settings alone."""
        return ()

    def batch_extras(self, job: Job) -> dict[str, Any]:
        """What `step.extras` holds: arrays, numbers, text or `DrawnFrom` samples. Asked once for each job."""
        return {} if (samples := self.replay(job)) is None else {"replay": DrawnFrom(samples)}

    def replay(self, job: Job) -> Indices | None:
        """A shorthand for one extra: the samples from which `step.replayed` is drawn."""
        return None

    def on_trained(self, job: Job) -> None:
        """Training has ended, and `job.state` is about to be kept."""

    def loss(self, step: Step) -> Tensor:
        """Runs on a worker, so it may use the settings and `step`, but no state."""
        return step.cross_entropy()

    def adjust_gradients(self, step: Step) -> None:
        """Change `step.gradients` in place, before clipping and the optimiser. Like `loss`, it runs on a worker."""


class Freezer(Part):
    """Decides which parameters train and travel: for good in `server.frozen`, and for one job in `job.frozen`."""

    needs_current_model: ClassVar[bool] = True
    """Whether it relies on one global model, which every job starts from."""

    def review(self, job: Job) -> int | None:
        """Called before the job trains, and whenever it pauses. Returns the step at which to pause next."""
        return None


@dataclass(frozen=True)
class NamedModel:
    """A further model that a part's setting names. A file is read at once, so that it goes wherever the run goes."""

    name: str
    source: Source | None = None

    @classmethod
    def read(cls, setting: str, name: str) -> Self:
        if name.startswith((HUB_PREFIX, OBJECT_PREFIX)):
            raise SettingError(setting, "each is a shipped model, torchvision:NAME, timm:NAME or file.py:function.")
        return cls(name, Source.read(code[0]) if (code := split_reference(name)) else None)

    def spec(self, input_shape: tuple[int, ...], outputs: int) -> ModelSpec:
        return ModelSpec(self.name, input_shape, outputs, self.source)


@dataclass(frozen=True)
class Preset:
    """A named algorithm is a choice of parts."""

    rule: type[ServerRule]
    routine: type[Routine] = Routine
    objective: type[Objective] = Objective
    freezer: type[Freezer] = Freezer
    summary: str = ""
    train: Mapping[str, Any] = field(default_factory=dict)
    """Defaults of its own for keys of `train` that the scenario leaves out."""
    selector: type[Selector] = Selector
    scenario_changes: Callable[[dict[str, Any]], Mapping[str, Any]] | None = None
    """From the scenario as plain data to the dotted keys that change for this algorithm alone."""

    def __post_init__(self) -> None:
        for part, base in zip(self.parts, (ServerRule, Routine, Objective, Freezer, Selector), strict=True):
            if not (isinstance(part, type) and issubclass(part, base)):
                raise InputError(
                    f"a Preset takes a rule, routine, objective and freezer; {part} is no {base.__name__}."
                )

    @property
    def parts(self) -> tuple[type[Part], ...]:
        return self.rule, self.routine, self.objective, self.freezer, self.selector


@dataclass(frozen=True, kw_only=True)
class Algorithm:
    """The parts of one run, with their settings."""

    rule: ServerRule
    routine: Routine
    objectives: tuple[Objective, ...]
    """The first gives the loss."""
    freezer: Freezer
    selector: Selector
    upload: Codec | None = None
    download: Codec | None = None
    cutoff: Part | None = None
    """What closes a round before its last job has ended."""

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        optional = (part for part in (self.upload, self.download, self.cutoff) if part)
        return (self.rule, self.routine, *self.objectives, self.freezer, self.selector, *optional)

    @property
    def adaptations(self) -> list[Adaptation]:
        return [each for part in self.parts for each in part.adaptations()]

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for part in self.parts for column in part.columns))

    def for_workers(self, objectives: tuple[Objective, ...]) -> tuple[Objective, ...]:
        """The same copies for as long as no schedule changes the objectives, so that their price is found at once."""
        is_unchanged = all(map(operator.is_, objectives, self.objectives))
        return self._objective_settings if is_unchanged else _settings_alone(objectives)

    @cached_property
    def _objective_settings(self) -> tuple[Objective, ...]:
        return _settings_alone(self.objectives)


def _settings_alone(objectives: tuple[Objective, ...]) -> tuple[Objective, ...]:
    """None, if they leave a step as it is: the workers can then take shortcuts."""
    hooks = ("loss", "adjust_gradients", "references_to_run")
    is_plain = all(getattr(type(each), hook) is getattr(Objective, hook) for each in objectives for hook in hooks)
    return () if is_plain else tuple(each.settings_alone() for each in objectives)
