"""How amounts of work and their costs make a step's time. Profiles and their fit share this one formula."""

from typing import get_args

import numpy as np
from numpy.typing import NDArray

from simfl.devices.work import TERMS, TERMS_BY_KIND, Work
from simfl.scenario.fleet import Loading

Array = NDArray[np.float64]

LOADINGS: tuple[Loading, ...] = get_args(Loading)
COLUMNS = [(name, second) for name in (*TERMS, *LOADINGS) for second in (False, True)]
"""What has a cost: each term forward and backward, and each way of loading by the sample and by the byte."""
KINDS = [*TERMS_BY_KIND, "loading"]
_KIND_OF = {term: kind for kind, terms in TERMS_BY_KIND.items() for term in terms} | dict.fromkeys(LOADINGS, "loading")
IN_KIND = np.array([[_KIND_OF[name] == kind for kind in KINDS] for name, _ in COLUMNS], float)
"""A matrix that adds up columns by their kind of work."""
LAUNCH_TERMS = ("operators", "recurrent_operators")
_IS_LAUNCH = np.array([name in LAUNCH_TERMS for name, _ in COLUMNS])
IS_KERNEL = np.array([name in TERMS for name, _ in COLUMNS]) & ~_IS_LAUNCH


def amounts_in(work: Work, loading: Loading | None) -> Array:
    """Each way of loading does all that the lighter ways do, and more."""
    stages = LOADINGS[: LOADINGS.index(loading) + 1] if loading else ()
    sizes = work.amounts["samples", False], work.amounts["input_bytes", False]
    loaded: dict[tuple[str, bool], int] = {
        (stage, by_byte): sizes[by_byte] for stage in stages for by_byte in (False, True)
    }
    return np.array([loaded.get(column, work.amounts[column]) for column in COLUMNS], float)


def felt_shares(seconds: Array, overlaps: bool | NDArray[np.bool_]) -> Array:
    """How much of each column adds to the step.

    A GPU runs kernels while the next are launched. The two times join as the root of their squares'
    sum, which is near the longer of them.
    """
    launch_s, kernel_s = (seconds[..., part].sum(-1, keepdims=True) + 1e-30 for part in (_IS_LAUNCH, IS_KERNEL))
    order = np.where(overlaps, 2, 1)
    joint_s = (launch_s**order + kernel_s**order) ** (1 / order)
    return np.asarray((np.select([_IS_LAUNCH, IS_KERNEL], [launch_s, kernel_s], joint_s) / joint_s) ** (order - 1))
