"""Which samples of a source are held out, as a test set or a validation set."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfl.data.dataset import numbered
from simfl.errors import InputError
from simfl.randomness import stream
from simfl.scenario.data import Data

DEFAULT_TEST_SHARE = 0.2


class Split(NamedTuple):
    """The places of each set's samples, in rising order. A set that is not held out has none."""

    train: NDArray[np.int64]
    test: NDArray[np.int64]
    validation: NDArray[np.int64]


def split(labels: NDArray[Any], clients: NDArray[Any] | None, data: Data, has_test: bool) -> Split:
    """The test set is drawn first, so that a validation set leaves it as it is."""
    train = np.arange(len(labels))
    held_out = {"test": train[:0], "validation": train[:0]}
    for name, share in shares(data, has_test).items():
        classes = None if data.is_regression else labels[train]
        chosen = _held_out(len(train), classes, None if clients is None else clients[train], share, name)
        train, held_out[name] = train[~chosen], train[chosen]
    return Split(train=train, test=held_out["test"], validation=held_out["validation"])


def shares(data: Data, has_test: bool) -> dict[str, float]:
    """The sets to hold out, in order, each with its share of what is left by then."""
    if has_test and data.test_share:
        raise InputError("this data has a test set already. Leave test_share out.")
    wanted = {"test": None if has_test else data.test_share or DEFAULT_TEST_SHARE, "validation": data.validation_share}
    return {name: share for name, share in wanted.items() if share}


def _held_out(
    count: int, labels: NDArray[Any] | None, clients: NDArray[Any] | None, share: float, name: str
) -> NDArray[np.bool_]:
    """The same share of each class, and the same samples under every seed. Each client keeps at least one."""
    order = stream(0, f"{name} split").permutation(count)
    if clients is not None:
        order = np.delete(order, np.unique(numbered(clients)[1][order], return_index=True)[1])
    classes = np.zeros(count, np.int64) if labels is None else numbered(labels.reshape(count, -1)[:, 0])[1]
    counts = np.bincount(classes)
    wanted = np.minimum(np.rint(share * counts), counts - 1)
    order = order[np.argsort(classes[order], kind="stable")]
    ranks = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])  # Each within its class.
    is_held_out = np.zeros(count, bool)
    is_held_out[order[ranks < wanted[classes[order]]]] = True
    if is_held_out.any():
        return is_held_out
    if not len(order):
        raise InputError(f"each client has only one sample, so none is left for a {name} set. Is the client a client?")
    if labels is None:
        raise InputError(f"there are too few samples to hold out a {name} set. Raise {name}_share.")
    raise InputError(
        f"there are too few samples of each class to hold out a {name} set. Is the label a class? "
        f"If so, raise {name}_share. If it is a quantity, set data.task to regression."
    )
