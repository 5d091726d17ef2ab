"""Max-min fair rates. A link's level is the rate of each of its flows that nothing else holds back."""

import math

import numpy as np
from numpy.typing import NDArray

Rates = NDArray[np.float64]
Places = NDArray[np.intp]


def fair_level(caps: Rates, capacity: float) -> float:
    """Of one link. The caps must be finite."""
    ordered = np.sort(caps)
    # With the k smallest at their caps, the rest split what is left. The true k gives the most.
    return float(((capacity - ordered.cumsum() + ordered) / np.arange(len(caps), 0, -1)).max())


def joint_levels(caps: Rates, networks: Places, network_rates: Rates, directions: Places, server_rates: Rates) -> Rates:
    """For each flow, the lower of the levels of its network and of its direction at the server.

    As all rates rise together, only the networks matter until one of the server's two links is full. That link's level
    is then one more cap on its flows, and the same goes for the other link. So two passes are exact.
    """
    by_network = _separate_levels(caps, networks, network_rates)[networks]
    server_levels = _separate_levels(np.minimum(caps, by_network), directions, server_rates)
    first = int(server_levels.argmin())
    if server_levels[first] == math.inf:
        return by_network
    first_level, server_levels[1 - first] = server_levels[first], math.inf
    caps = np.minimum(caps, server_levels[directions])
    by_network = _separate_levels(caps, networks, network_rates)[networks]
    if server_rates[1 - first] < math.inf:
        others = np.minimum(caps, by_network)[directions != first]
        if others.sum() > server_rates[1 - first]:
            server_levels[1 - first] = max(first_level, fair_level(others, server_rates[1 - first]))
    return np.minimum(by_network, server_levels[directions])


def _separate_levels(caps: Rates, links: Places, capacities: Rates) -> Rates:
    """Of links that have no flow in common, all at once. One that its flows cannot fill has no limit."""
    count = len(capacities)
    flows = np.bincount(links, minlength=count)
    levels = capacities / np.maximum(flows, 1)
    held = 0
    # Flows that are held below the level leave more for the rest, until no further one is.
    while (now_held := int(np.count_nonzero(is_held := caps < levels[links]))) > held:
        held = now_held
        spare = capacities - np.bincount(links, caps * is_held, count)
        rest = flows - np.bincount(links, is_held, count)
        levels = np.maximum(levels, np.divide(spare, rest, out=np.full(count, math.inf), where=rest > 0))
    return levels
