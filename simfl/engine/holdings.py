"""The parts of a model that stay on the clients, under a rule that sends only the rest."""

from simfl.engine.parts import ServerRule
from simfl.errors import InputError
from simfl.training.lazy import Graph
from simfl.training.weights import Weights
from simfl.training.workload import Workload


class Holdings:
    def __init__(self, rule: ServerRule, workload: Workload, graph: Graph) -> None:
        self._initial = workload.initial_models(graph)
        layouts = [model.layout.sizes_bytes for model in self._initial]
        sent = [{name: size for name, size in layout.items() if rule.travels(name)} for layout in layouts]
        if any(each != sent[0] for each in sent):
            raise InputError("the clients' models differ in a part that travels, so the server cannot aggregate it.")
        self.keeps_any = sent != layouts
        self._travelling = frozenset(sent[0])
        self._own: dict[int, Weights] = {}

    @property
    def initial_model(self) -> Weights:
        """What the server holds at first."""
        return self.sent_part(self._initial[0])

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
