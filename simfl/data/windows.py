"""Windows over the steps of series, and which of them are held out.

A window is known by its first step. Its span is its own steps, and those up to its label's.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl.data.holdout import Split
from simfl.errors import InputError


def cut(is_first: NDArray[np.bool_], span: int, stride: int) -> NDArray[np.int64]:
    """The windows of each unbroken stretch, from its first step on."""
    firsts, stretch = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    steps, stops = np.arange(len(is_first)), np.append(firsts[1:], len(is_first))
    return np.flatnonzero(((steps - firsts[stretch]) % stride == 0) & (steps + span <= stops[stretch]))


def covered(starts: NDArray[np.int64], length: int, step_count: int) -> NDArray[np.bool_]:
    """Whether each step is among the first `length` of any of these windows."""
    opened, closed = (np.bincount(edges, minlength=step_count + 1) for edges in (starts, starts + length))
    return np.cumsum(opened - closed)[:step_count] > 0


def split_in_time(
    starts: NDArray[np.int64],
    span: int,
    clock: NDArray[Any],
    clients: NDArray[np.int64],
    classes: NDArray[np.int64],
    shares: dict[str, float],
) -> Split:
    """Hold out each client's latest windows by `clock`, and drop the training windows that share a step with them."""
    train = np.lexsort((clock, clients))
    held_out = {"test": train[:0], "validation": train[:0]}
    for name, share in shares.items():
        held, kept, seen = [], [], np.zeros(classes.max() + 1, np.int64)
        for own in np.split(train, np.flatnonzero(np.diff(clients[train])) + 1):
            counts = np.bincount(classes[own], minlength=len(seen))
            # Rounded over all clients so far, or those with few windows would all round the same way.
            wanted = (np.rint(share * (seen + counts)) - np.rint(share * seen)).astype(np.int64)
            seen += counts
            is_held, is_kept = _apart(starts[own], span, classes[own], _latest(classes[own], counts, wanted, share))
            held.append(own[is_held])
            kept.append(own[is_kept])
        train, held_out[name] = np.concatenate(kept), np.sort(np.concatenate(held))
        if not len(held_out[name]):
            raise InputError(
                f"no client has enough windows to hold some out as a {name} set, and keep others that share no row "
                f"with them. Lower window or stride, or change {name}_share. "
                "If the label is a quantity, set data.task to regression."
            )
    return Split(train=np.sort(train), test=held_out["test"], validation=held_out["validation"])


def _latest(
    classes: NDArray[np.int64], counts: NDArray[np.int64], wanted: NDArray[np.int64], share: float
) -> NDArray[np.bool_]:
    """One client's latest windows, or the latest of each class if either side would get under half its due of one."""
    is_late: NDArray[np.bool_] = np.arange(len(classes)) >= len(classes) - wanted.sum()
    late = np.bincount(classes[is_late], minlength=len(counts))
    if ((2 * late >= share * counts) & (2 * (counts - late) >= (1 - share) * counts)).all():
        return is_late
    order = np.argsort(classes, kind="stable")
    is_late[order] = np.arange(len(order)) >= (np.cumsum(counts) - wanted)[classes[order]]
    return is_late


def _apart(
    starts: NDArray[np.int64], span: int, classes: NDArray[np.int64], is_held: NDArray[np.bool_]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which of a client's windows are held out, and which stay. Of each class, one stays at least."""
    is_kept = ~_overlap(starts, starts[is_held], span)
    names, earliest = np.unique(classes, return_index=True)
    is_held = is_held & ~_overlap(starts, starts[earliest[~np.isin(names, classes[is_kept])]], span)
    return is_held, ~_overlap(starts, starts[is_held], span)


def _overlap(starts: NDArray[np.int64], others: NDArray[np.int64], span: int) -> NDArray[np.bool_]:
    """Whether each window shares a step with any of the others."""
    others = np.sort(others)
    return np.searchsorted(others, starts - span, side="right") < np.searchsorted(others, starts + span)
