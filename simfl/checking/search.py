"""Finding the value at which an error is zero, one guess at a time.

A guess costs a plan, and one plan can try a guess for each group. SciPy's solvers cannot take turns like that.
"""

import math
from collections.abc import Generator

WITHIN_REACH = 0.005
"""An error at the bound that still counts as none."""
_TOLERANCE = 0.001
_NARROWEST = 0.01
_MOST_GUESSES = 14

Search = Generator[float, float, float | None]
"""It yields guesses, is sent their errors, and returns the best. None means that the bound is not far enough."""


def search(start: float, start_error: float, bound: float) -> Search:
    """By secants, or by halving where one leads outside what is known to hold the answer."""
    sign = 1 if start_error > 0 else -1
    bound_error = sign * (yield bound)
    if bound_error > WITHIN_REACH:
        return None
    # Past some rate, a faster one changes nothing. Aiming just short of the bound's error finds where that begins.
    aim = max(0.0, bound_error + 2 * _TOLERANCE)
    short, beyond = [(start, sign * start_error - aim)], [(bound, bound_error - aim)]
    guesses = [_secant(short[0], beyond[0])]
    for _ in range(_MOST_GUESSES):
        low, high = sorted([short[-1][0], beyond[-1][0]])
        if high - low < _NARROWEST * high:  # The error jumps here, as when jobs change their order.
            break
        guess = next((each for each in guesses if low < each < high), (low + high) / 2)
        error = sign * (yield guess) - aim
        if abs(error) <= _TOLERANCE:
            return guess
        (short if error > 0 else beyond).append((guess, error))
        # The error bends where another limit takes over, so only guesses on one side lie on a line.
        guesses = [_secant(*side[-2:]) for side in (short, beyond) if len(side) > 1]
    return min(short + beyond, key=lambda pair: abs(pair[1]))[0]


def _secant(one: tuple[float, float], other: tuple[float, float]) -> float:
    """Where the line through two guesses and their errors has no error."""
    change = other[1] - one[1]
    return other[0] - other[1] * (other[0] - one[0]) / change if change else math.inf
