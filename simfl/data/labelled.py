"""Samples as a reader finds them, before any check."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Labelled:
    inputs: NDArray[Any]
    """Numbers, or one text for each sample."""
    labels: NDArray[Any]
    """Class numbers, names, or a regression's targets."""
    clients: NDArray[Any] | None = None

    def __getitem__(self, chosen: NDArray[Any]) -> "Labelled":
        return Labelled(
            self.inputs[chosen], self.labels[chosen], None if self.clients is None else self.clients[chosen]
        )


class Parts(NamedTuple):
    """The sets that a source has, and what its reader has to say about them."""

    train: Labelled
    test: Labelled | None = None
    validation: Labelled | None = None
    warnings: tuple[str, ...] = ()
