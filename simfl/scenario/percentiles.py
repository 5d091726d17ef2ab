"""A quantity that differs between clients, given by some of its percentiles."""

import re
from itertools import pairwise
from typing import Annotated, TypeVar

import numpy as np
from pydantic import AfterValidator

from simfl.errors import InputError

T = TypeVar("T")


def _in_order(percentiles: dict[str, float]) -> dict[str, float]:
    for key in percentiles:
        if not re.fullmatch(r"\d+(\.\d+)?", key) or float(key) > 100:
            raise InputError(f"{key!r} is not a percentile. Write a number from 0 to 100.")
    if len(percentiles) < 2:
        raise InputError("give at least two percentiles, such as 10 and 90.")
    keys = sorted(percentiles, key=float)
    for lower, higher in pairwise(keys):
        if percentiles[higher] < percentiles[lower]:
            raise InputError(f"percentile {higher} is below percentile {lower}.")
    return {key: percentiles[key] for key in keys}


Percentiles = Annotated[dict[str, T], AfterValidator(_in_order)]


def at_rank(percentiles: dict[str, float], rank: float) -> float:
    """The value at a rank from 0 to 100: geometric between two percentiles, and the outermost one beyond them."""
    return float(np.exp(np.interp(rank, list(map(float, percentiles)), np.log(list(percentiles.values())))))
