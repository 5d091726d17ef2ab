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
    rates = np.minimum(caps, by_network)
    server_levels = np.array([_level_if_full(rates[directions == way], server_rates[way]) for way in (0, 1)])
    first = int(server_levels.argmin())
    if server_levels[first] == math.inf:
        return by_network
    is_second = directions != first
    caps = np.where(is_second, caps, np.minimum(caps, server_levels[first]))
    by_network = _separate_levels(caps, networks, network_rates)[networks]
    server_levels[1 - first] = _level_if_full(np.minimum(caps, by_network)[is_second], server_rates[1 - first])
    levels: Rates = np.minimum(by_network, server_levels[directions])
    return levels


def _level_if_full(caps: Rates, capacity: float) -> float:
    return fair_level(caps, capacity) if caps.sum() > capacity else math.inf


def _separate_levels(caps: Rates, links: Places, capacities: Rates) -> Rates:
    """`fair_level` for many links that have no flow in common, without a loop over them."""
    order = caps.argsort()
    order = order[links[order].astype(np.min_scalar_type(len(capacities))).argsort(kind="stable")]  # A radix sort.
    caps, links = caps[order], links[order]
    flows = np.bincount(links, minlength=len(capacities))
    ends = flows.cumsum()
    starts, is_used = ends - flows, flows > 0
    before = caps.cumsum() - caps
    spare = (capacities + before.take(starts, mode="clip"))[links] - before
    levels = np.full(len(capacities), math.inf)
    levels[is_used] = np.maximum.reduceat(spare / (ends[links] - np.arange(len(caps))), starts[is_used])
    return levels
