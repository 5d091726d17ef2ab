"""When a log speaks against a group's fixed overhead, and not only against its speed."""

import numpy as np
from scipy.stats import theilslopes

from simfl.checking.comparison import Comparison

_LEAST_SIZE_RATIO, _LEAST_TIME_RATIO = 1.5, 1.1
_MOST_SCATTER = 0.05
"""Around the line, as a share of the range of the measured times."""
_MOST_SHARE = 0.9
"""Of a measured job. A larger overhead would leave the steps next to no time."""


def corrected_overhead_s(training: Comparison, overhead_s: float, least_clients: int) -> float:
    """`least_clients` must lie on a line for that to be more than chance."""
    pairs = [pair for client, pair in training.clients.items() if client is not None]
    if len(pairs) >= least_clients and (intercept_s := _intercept_s(pairs, overhead_s)) is not None:
        return intercept_s
    if overhead_s > _MOST_SHARE * training.measured_s and training.error > 0.01:
        return overhead_s * training.measured_s / training.predicted_s  # Nothing tells them apart, so both shrink.
    return overhead_s


def _intercept_s(pairs: list[tuple[float, float]], overhead_s: float) -> float | None:
    """The time of a job with no steps, if jobs of different sizes show it and the given overhead fits much worse."""
    measured_s, steps_s = (np.array(pairs[:1000]) - [0, overhead_s]).T  # The fit looks at every pair of clients.
    if steps_s.max() < _LEAST_SIZE_RATIO * steps_s.min() or measured_s.max() < _LEAST_TIME_RATIO * measured_s.min():
        return None
    slope, intercept_s, *_ = theilslopes(measured_s, steps_s, method="joint")
    scatter_s = np.abs(intercept_s + slope * steps_s - measured_s).mean()
    given_slope = np.median((measured_s - overhead_s) / steps_s)
    given_scatter_s = np.abs(overhead_s + given_slope * steps_s - measured_s).mean()
    is_better = given_scatter_s > max(2 * scatter_s, 0.005 * np.median(measured_s))
    if slope > 0 and is_better and scatter_s < _MOST_SCATTER * np.ptp(measured_s):
        return max(0.0, round(float(intercept_s), 3))
    return None
