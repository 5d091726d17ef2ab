"""Which model each client has: what the server sends it, together with what it keeps to itself."""

from collections import deque

from simfl.errors import InputError
from simfl.parts.base import ServerRule
from simfl.parts.messages import Update
from simfl.parts.views import Server
from simfl.randomness import stream
from simfl.scenario.schema import InjectedStaleness
from simfl.training.weights import Weights, as_model, lacks_statistics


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
