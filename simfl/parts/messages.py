"""What crosses the network between the server and a client."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from simfl.training.weights import UNSET, Weights, as_model

Cell = float | str | None
"""A value in updates.csv."""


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
