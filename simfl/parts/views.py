"""What a part sees of a run: its messages, and views that the engine implements. docs/reference.md lists them."""

from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import numpy as np
from simpy import Event

from simfl.data.client_data import Task
from simfl.data.partition import Indices
from simfl.errors import InputError
from simfl.models.layers import Layers
from simfl.scenario.schema import Train
from simfl.scenario.stopping import Stop
from simfl.training.lazy import Lazy
from simfl.training.steps import ProbeFunction
from simfl.training.weights import UNSET, Weights, as_model

T = TypeVar("T")
Cell = float | str | None
"""A value in updates.csv."""
Course = Generator[Event, Any, None]
"""What `Routine.run` returns: a generator of the things that its job waits for."""
Outcome = Literal["applied", "dropped", "failed", "cancelled", "unfinished"]
Policy = Literal["drop", "wait", "interrupt"]


class Payload(NamedTuple):
    """What a codec sends: the weights that `decode` will get, and their size on the wire."""

    weights: Weights
    size_bytes: int


class Reply(NamedTuple):
    """The server's answer to a request in mid-job."""

    version: int
    model: Weights


@dataclass(eq=False, kw_only=True)
class Update:
    """A job's result, as the server receives it."""

    client: int
    model: Weights
    start_model: Weights
    """What the job started from, moved by whatever it merged in. So `model` less this is the client's own change."""
    received: Weights | None = None
    """The model that the job started from, if it has merged in another since."""
    start_version: int
    staleness: int = 0
    """How many versions were published between the job's start and this arrival."""
    shard_size: int
    steps: int
    lr: float
    duration_s: float = 0.0
    """From the job's start to this arrival."""
    train_loss: Lazy[float] | None = None
    """The mean loss of the samples, each as it was trained on. None if the job did no step."""
    rms_loss: Lazy[float] | None = None
    """The root mean square of those losses."""
    notes: dict[str, Any] = field(default_factory=dict)
    attachments: dict[str, Weights] = field(default_factory=dict)
    weight: float = UNSET
    """Its coefficient in the aggregate, which the rule sets."""
    log: Callable[..., None] = field(default=lambda **values: None, repr=False)
    """Fills in columns of the job's row in updates.csv, as `Job.log` does."""
    _row: Any = None
    _delta: tuple[tuple[Weights, Weights], Weights] | None = None

    @property
    def delta(self) -> Weights:
        """The change that the client's own steps made."""
        ends = self.model, self.start_model
        if self._delta is None or self._delta[0] != ends:  # A part may have replaced either.
            self._delta = ends, self.model - self.start_model
        return self._delta[1]

    @delta.setter
    def delta(self, delta: Weights) -> None:
        self.model = as_model(self.start_model + delta, self.model)
        self._delta = (self.model, self.start_model), delta


def row_of(update: Update) -> Any:
    """The engine's record of its job. An update that a part has made up has none."""
    return update._row


class Numerics(Protocol):
    """Values that depend on training. They are lazy: each is computed only if it is needed."""

    def compute(self, function: Callable[..., T], *arguments: Any) -> Lazy[T]:
        """Call `function` later. Weights among the arguments reach it as dicts of tensors."""

    def read(self, value: Lazy[T], default: T, decides_timing: bool = True) -> T:
        """Wait for a small value. A plan gets `default`, and is marked as approximate if that decides timing."""

    def start(self, value: Lazy[Any]) -> None:
        """Compute a value soon, so that keeping it does not keep all that it is made from."""


class Network(Protocol):
    """The neural network that the clients train."""

    class_count: int
    """0 in a regression."""

    @property
    def layers(self) -> Layers:
        """The names of each layer's parameters, in forward order."""

    @property
    def head_layer(self) -> str:
        """The layer whose input stands for a sample: the first of a pretrained model's head, or else the last."""

    def layers_of(self, client: int) -> Layers:
        """The layers of one client, where the clients' models differ."""


class Job(Protocol):
    """One download, local training and upload of one client."""

    client: int
    start_s: float
    download_s: float
    """How long the job's download took. It is 0 until that has ended."""
    start_version: int
    start_model: Weights
    shard_size: int
    tasks: Sequence[Task]
    """The tasks that the client has met, the current one last. It is empty if the scenario has none."""
    lr: float
    total_steps: int
    frozen: frozenset[str]
    """The parameters that neither train nor merge in this job."""
    state: dict[str, Any]
    """What the client remembers between jobs. Changes are kept once the job's upload begins."""
    notes: dict[str, Any]
    """What travels with the job, both ways. Weights and arrays in it are charged."""
    attachments: dict[str, Weights]
    """What is uploaded beside the model."""
    precedence: float
    """Uploads that arrive in one instant are handled in order of this number, and then of their clients."""
    is_interrupted: bool
    """Whether the server has cut it short. It then trains no more, and a request gives None."""
    outcome: Outcome | None
    """How the job ended. It is None until then."""
    graph: Numerics

    @property
    def model(self) -> Weights:
        """The local model. A routine may replace it while the job is not training."""

    @model.setter
    def model(self, model: Weights) -> None: ...

    @property
    def steps_done(self) -> int:
        """The steps that are finished."""

    @property
    def epochs(self) -> int:
        """How often the job goes through its shard, rounded up. Setting this sets `total_steps`."""

    @epochs.setter
    def epochs(self, epochs: int) -> None: ...

    @property
    def now_s(self) -> float:
        """The simulated time."""

    def train(self, steps: int | None = None, *, until: Event | None = None, frozen: Collection[str] = ()) -> Event:
        """Train that many more steps, or by default all that are left. The step under way at `until` is the last."""

    def request_model(self) -> Event:
        """Ask for the server's model. The event's value is a `Reply`, or None if the job already has that version."""

    def merge(self, other: Weights, share: float) -> None:
        """Mix another model into the local one, leaving the frozen parameters as they are."""

    def trained_change(self) -> Weights:
        """How far the job's own steps have moved the local model, which leaves merges out."""

    def steps_of(self, name: str) -> int:
        """In how many of the finished steps this parameter was not frozen."""

    def probe(self, function: ProbeFunction, models: Sequence[Weights], numbers: Sequence[float] = ()) -> Event:
        """Run `function(probe, *models, *numbers)` on one local batch. The value is a lazy list of what it returns."""

    def embed(self, function: Callable[[Any, Any], Any], samples: Indices) -> Event:
        """Run `function(module, inputs)` on some training samples. The value holds the results as its entry `rows`."""

    def random(self, purpose: str) -> np.random.Generator:
        """A random stream of this job's own. The same purpose gives the same numbers."""

    def log(self, **values: Cell) -> None:
        """Fill in columns of updates.csv that a part declares."""


class Server(Protocol):
    """The server holds the global model, starts jobs and publishes versions."""

    model: Weights
    version: int
    uploads: int
    buffer: list[Update]
    """The accepted updates that are not yet part of a version, in order of arrival."""
    in_flight: Mapping[int, Job]
    """The running jobs by their clients, the oldest first."""
    frozen: frozenset[str]
    """The parameters that never change again, whatever a job that began earlier brings."""
    concurrency: int
    client_count: int
    total_shard_size: int
    is_personal: bool
    """Whether the clients have models of their own."""
    rule: Any
    train: Train
    stop: Stop
    workload: Network
    graph: Numerics

    @property
    def now_s(self) -> float:
        """The simulated time."""

    @property
    def free_slots(self) -> int:
        """The concurrency less the jobs in flight and the held clients, or 0 while all idle clients are offline."""

    @property
    def held(self) -> list[int]:
        """The clients that `hold` keeps."""

    def start(self, client: int, steps: int | None = None) -> Job:
        """Start a job on a free client, with that many steps or by default with as many as `train` says."""

    def start_selected(self, count: int) -> None:
        """Start up to `count` jobs, on the clients that the selector picks."""

    def cancel(self, job: Job, cause: str = "cancelled", *, as_failure: bool = False) -> None:
        """End a job in flight. It is charged up to now, and its client is free at once."""

    def hold(self, client: int) -> None:
        """When the client's job ends, let it keep its slot and wait until it is released."""

    def release(self, client: int) -> None:
        """Let a held client be selected again."""

    def call_at(self, time_s: float, function: "Callable[[Server], None]") -> Callable[[], None]:
        """Call `function(server)` at a simulated time, after its arrivals. Returns a function that calls this off."""

    def is_free(self, client: int) -> bool:
        """Whether the client is online, has no job and is not held."""

    def free_clients(self) -> list[int]:
        """All the free clients. This looks at the whole fleet, which `draw_clients` need not."""

    def draw_clients(self, count: int, without: Collection[int] = ()) -> list[int]:
        """Up to `count` different free clients, drawn uniformly."""

    def group_of(self, client: int) -> str:
        """The name of the client's group in the fleet."""

    def shard_size(self, client: int) -> int:
        """How many samples the client trains on. With tasks, it is the size of its largest."""

    def step_s(self, client: int) -> float:
        """The time of one plain step, as a benchmark on the client's board would report it."""

    def staleness_bound(self) -> tuple[int | None, Policy]:
        """The limit on staleness, and what happens to a job that reaches it."""

    def set_staleness_bound(self, limit: int | None, policy: Policy) -> None:
        """Replace the scenario's bound."""

    def score_tasks(self, client: int, model: Weights, count: int) -> Lazy[list[dict[str, float]]]:
        """For the log alone: the test scores that a client would have on its first tasks, if it downloaded `model`."""

    def random(self, purpose: str, *keys: int) -> np.random.Generator:
        """A random stream of the server's. The same purpose and keys give the same numbers."""

    def warn(self, message: str) -> None:
        """Tell the user, once, of something that may make the results mean less than they seem to."""


_WRITABLE = {
    *("model", "frozen", "buffer", "concurrency"),
    *("lr", "epochs", "total_steps", "state", "notes", "attachments", "precedence"),
}


def members(view: type) -> list[str]:
    return [name for name in {**view.__annotations__, **vars(view)} if not name.startswith("_")]


def narrowed(implementation: Any, view: type) -> Any:
    """The engine's object as a part gets it, with no member that the view does not list."""
    return _proxy_class(view)(implementation)


@cache
def _proxy_class(view: type) -> type:
    names = members(view)

    class Proxy:
        def __init__(self, target: Any) -> None:
            self.__dict__["_target"] = target

        def __setattr__(self, name: str, value: Any) -> None:
            if name in names and name in _WRITABLE:
                setattr(self._target, name, value)
            elif name in names:
                raise InputError(f"a part cannot set {view.__name__.lower()}.{name}.")
            else:
                vars(self)[name] = value

        def __copy__(self) -> SimpleNamespace:
            """A function that runs later sees the values of now."""
            return SimpleNamespace(**vars(self), **{name: getattr(self, name) for name in names})

        _target: Any

    return type(view.__name__, (Proxy,), {name: property(attrgetter(f"_target.{name}")) for name in names})
