"""What passes between the server and its jobs, and which entries of a model stay on the clients."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, is_dataclass
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol, TypeGuard

from simfl import limits
from simfl.data.client_data import Task
from simfl.data.partition import Indices
from simfl.engine.clock import Clock
from simfl.engine.hooks import Hooks
from simfl.engine.steps import StepCatalogue
from simfl.errors import InputError
from simfl.parts.base import Algorithm, Codec, Part, ServerRule
from simfl.parts.views import Job, Numerics, Payload, Reply, Server, Update
from simfl.randomness import stream
from simfl.scenario.schema import InjectedStaleness, Train
from simfl.training.counting import ArithmeticCounter
from simfl.training.lazy import Graph, Lazy
from simfl.training.models import ClientModels
from simfl.training.weights import Weights, as_model, lacks_statistics, size_bytes_of
from simfl.usercode.reach import is_users


class LocalParameters:
    """The entries of a model that stay on the clients, under a rule that sends only the rest."""

    def __init__(self, rule: ServerRule, initial: list[Weights]) -> None:
        """`initial` has one model for each architecture."""
        self._initial = initial
        layouts = [model.layout.sizes_bytes for model in initial]
        sent = [{name: size for name, size in layout.items() if rule.travels(name)} for layout in layouts]
        if any(each != sent[0] for each in sent):
            raise InputError("the clients' models differ in a part that travels, so the server cannot aggregate it.")
        self.keeps_any = sent != layouts
        self._travelling = frozenset(sent[0])
        self._own: dict[int, Weights] = {}

    def sent_part(self, whole: Weights) -> Weights:
        return whole.only(self._travelling) if self.keeps_any else whole

    def whole(self, client: int, received: Weights, own: Weights | None = None) -> Weights:
        """The model that a client has once it has received this from the server."""
        if not self.keeps_any:
            return received
        own = own or self._own.get(client, self._initial[client % len(self._initial)])
        return own.taking(self._travelling, received)

    def keep(self, client: int, whole: Weights) -> None:
        if self.keeps_any:
            self._own[client] = whole


class Downloads:
    """The model that the rule has for a client, or under injected staleness an earlier version."""

    def __init__(self, server: Server, rule: ServerRule, injected: InjectedStaleness | None, seed: int) -> None:
        self._server = server
        self._rule = rule
        self._injected = injected
        self._seed = seed
        self._history = deque[Weights](maxlen=1 + (injected.bounds[1] if injected else 0))
        self._last_uploads: dict[int, Weights] = {}
        """A client's own model gets its statistics from here, if the rule's arithmetic has left them out."""

    def add_version(self, model: Weights) -> None:
        self._history.append(model)

    def add_upload(self, update: Update) -> None:
        if self._rule.personal and update.model.layout.statistics:
            self._last_uploads[update.client] = update.model

    def latest(self, client: int) -> Weights:
        model = self._rule.model_for(self._server, client)
        if not isinstance(model, Weights):
            raise InputError(f"{type(self._rule).__name__}.model_for must return weights.")
        return as_model(model, self._last_uploads.get(client, self._server.model)) if lacks_statistics(model) else model

    def for_new_job(self, client: int, jobs_started: int) -> tuple[int, Weights]:
        """The version and the model that it starts from."""
        version = self._server.version
        if not self._injected:
            return version, self.latest(client)
        low, high = self._injected.bounds
        lag = min(int(stream(self._seed, "injected staleness", client, jobs_started).integers(low, high + 1)), version)
        return version - lag, self._history[-1 - lag]


class Assignment(NamedTuple):
    """What the server asks of a client."""

    version: int
    model: Weights
    frozen: frozenset[str]
    """The parameters that are frozen for good."""
    lr: float
    steps: int | None
    """None asks for so many epochs."""
    epochs: int
    schedule_version: int
    """The version whose scheduled settings apply. Injected staleness does not set it back."""
    shard: Indices
    tasks: Sequence[Task]


class Port(Protocol):
    """All that a job can do to the server."""

    def ask(self, answer: Callable[[], None]) -> None:
        """A request has arrived. The server calls `answer` once it has handled this instant's uploads."""

    def newer_model(self, client: int, version: int) -> Reply | None:
        """The server's model for the client, unless that is still this version."""

    def deliver(self, update: Update) -> None:
        """An upload has arrived."""


@dataclass
class CodecMemory:
    """The most that any client has needed so far."""

    held_bytes: int = 0
    """Also while it trains: the model that a change is taken from, and what the codec keeps between jobs."""
    working_bytes: int = 0
    """For one operation on weights, with its operands."""


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    """What all the jobs of a run share."""

    env: Clock
    graph: Graph
    numerics: Numerics
    """The graph as parts see it."""
    algorithm: Algorithm
    models: ClientModels
    hooks: Hooks
    steps: StepCatalogue
    train: Train
    local: LocalParameters
    arithmetic: ArithmeticCounter = field(default_factory=ArithmeticCounter)
    codec_memory: CodecMemory = field(default_factory=CodecMemory)


def is_whole(number: object) -> TypeGuard[int]:
    return isinstance(number, (int, Integral))  # The abstract class alone is ten times slower.


def check_steps(steps: object, caller: str) -> None:
    if steps is None:
        return
    if not is_whole(steps):
        raise InputError(f"{caller} takes a whole number of steps, not {steps!r}. Divide with //.")
    if not 0 <= int(steps) <= limits.STEPS:
        raise InputError(f"{caller} takes 0 to {limits.STEPS:,} steps, not {steps}. With none, it does all the rest.")


def cargo(notes: Mapping[str, Any]) -> dict[int, tuple[object, int]]:
    """The weights, tensors and arrays in a job's notes, with their bytes, by identity. All else counts as a header."""
    found: dict[int, tuple[object, int]] = {}
    waiting, seen = [*notes.values()], set()
    while waiting:
        if isinstance(item := waiting.pop(), int | float | str) or id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, Payload):
            found[id(item)] = item, math.ceil(item.size_bytes)
        elif isinstance(item, Lazy):
            found[id(item)] = item, size_bytes_of(item)
        elif hasattr(item, "nbytes") and getattr(item, "shape", None):
            found[id(item)] = item, item.nbytes
        elif isinstance(item, Mapping):
            waiting += item.values()
        elif isinstance(item, list | tuple | set | deque):
            waiting += item
        elif (
            is_dataclass(item)
            or isinstance(item, SimpleNamespace)
            or (is_users(type(item)) and not isinstance(item, Part))
        ):
            waiting += getattr(item, "__dict__", {}).values()
    return found


def encoded(
    codec: Codec,
    job: Job,
    model: Weights,
    frozen: frozenset[str],
    metered: Callable[[bool], AbstractContextManager[None]],
    base: Weights | None = None,
) -> tuple[Weights, int]:
    """The model as its receiver will have it, and the bytes that the codec saves.

    An upload has a `base`, and the change from that is encoded. The client is charged for
    its own end. Statistics and frozen parameters travel as they are.
    """
    names = frozenset(model.layout.entries) - model.layout.statistics - frozen
    if not names:
        return model, 0
    with metered(base is not None):
        exact = model.only(names) - base if base else model.only(names)
        payload, name = codec.encode(job, exact), type(codec).__name__
    if not (isinstance(payload, Payload) and isinstance(payload.weights, Weights)):
        raise InputError(f"{name}.encode must return Payload(weights, size_bytes), not {type(payload).__name__}.")
    if not (isinstance(payload.size_bytes, Real) and 0 <= payload.size_bytes < math.inf):
        raise InputError(f"{name}.encode must give size_bytes as a number of 0 or more that needs no training.")
    with metered(base is None):
        decoded = codec.decode(job, payload)
    if not isinstance(decoded, Weights):
        raise InputError(f"{name}.decode must return weights, not {type(decoded).__name__}.")
    # Adding a change back would round, so a codec that has lost nothing gives the very model.
    received = model if decoded is exact else model.taking(names, decoded + base if base else decoded)
    return Weights(received, model.layout), exact.layout.size_bytes() - math.ceil(payload.size_bytes)
