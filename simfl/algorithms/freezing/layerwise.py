"""What the freezers share (the model's layers, rounds under any rule, and the log), and the simplest of them."""

from collections.abc import Iterable
from typing import Any

from pydantic import PrivateAttr

from simfl.algorithms.dispatch import Rounds
from simfl.parts import Freezer, Heatmap, InputError, Job, Natural, Numerics, Server, Tensors, Update, Weights

TINY = 1e-12
_FROZEN_LAYERS = Heatmap(
    name="frozen_layers",
    caption="The share of a job's steps for which each layer was frozen, by the time at which the job started.",
    column="frozen_after",
    value="frozen_share",
    share_left_of="steps",
    legend_title="Frozen for",
    shades=("never", "half", "all steps"),
)


class LayerFreezer(Freezer):
    """Layers are numbered from 0 in forward order. The last never freezes."""

    columns = ("steps", "frozen_after")
    charts = (_FROZEN_LAYERS,)

    _layers: list[tuple[str, ...]] = PrivateAttr(default_factory=list)
    _frozen_for_good: set[int] = PrivateAttr(default_factory=set)
    _arrivals: int = 0
    _round_start: Weights

    def on_start(self, server: Server) -> None:
        if server.is_personal:
            raise InputError("freezing layers needs one global model, and this rule keeps a model for each client.")
        self._layers = list(server.workload.layers.values())
        self._round_start = server.model

    def on_dispatch(self, server: Server, job: Job) -> None:
        job.notes["frozen_after"] = dict.fromkeys(self._frozen_for_good, 0)
        self._log(job)

    def on_arrival(self, server: Server, update: Update) -> None:
        self._arrivals += 1

    def on_version(self, server: Server) -> None:
        if isinstance(server.rule, Rounds) or self._arrivals >= server.concurrency:
            self._arrivals %= server.concurrency
            self.on_round(server, server.model - self._round_start)
            self._round_start = server.model

    def on_round(self, server: Server, change: Weights) -> None:
        """A round has moved the global model by `change`."""

    def active_layers(self) -> list[int]:
        return [layer for layer in range(len(self._layers)) if layer not in self._frozen_for_good]

    def freeze_for_good(self, server: Server, layers: Iterable[int]) -> None:
        for layer in layers:
            if layer < len(self._layers) - 1:
                self._frozen_for_good.add(layer)
                server.frozen |= set(self._layers[layer])

    def freeze_for_job(self, job: Job, layer: int) -> None:
        job.frozen |= set(self._layers[layer])
        job.notes["frozen_after"][layer] = job.steps_done
        self._log(job)

    def mean_sizes(self, graph: Numerics, weights: Weights) -> list[float]:
        """The mean absolute element of each layer. A plan takes them all for 1, so it freezes little."""
        sizes = graph.compute(_mean_sizes, weights, self._layers)
        return graph.read(sizes, default=[1.0] * len(self._layers))

    def _log(self, job: Job) -> None:
        after: dict[int, Any] = job.notes["frozen_after"]
        job.log(steps=job.total_steps, frozen_after=" ".join(str(after.get(n, "x")) for n in range(len(self._layers))))


def _mean_sizes(tensors: Tensors, layers: list[tuple[str, ...]]) -> list[float]:
    return [
        sum(float(tensors[name].abs().sum()) for name in names) / sum(tensors[name].numel() for name in names)
        for names in layers
    ]


class Prefix(LayerFreezer):
    layers: Natural

    def on_start(self, server: Server) -> None:
        super().on_start(server)
        if self.layers >= (count := len(server.workload.layers)):
            raise InputError(f"the model has {count} layers and the last must train, so freeze at most {count - 1}.")
        self.freeze_for_good(server, range(self.layers))
