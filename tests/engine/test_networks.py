"""Networks, the server's links and clients' own, against a reference in exact fractions that knows no levels."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from simfl.devices.traces.rates import Looped, Trace
from simfl.engine.clock import Clock
from simfl.engine.network import Direction, Routes, Transfer
from simfl.engine.sharing import joint_levels
from tests.support import clients, tiny

TICK_S = Fraction(3, 10)  # No float holds it, so every edge is rounded.
NETWORKS = ["a", "b", "c"]
RATES = st.sampled_from([20, 30, 60, 100, 1000])


@dataclass
class Case:
    start_tick: int
    size_bytes: int
    caps: list[int]
    """Bytes per second in each tick, looping."""
    network: str | None
    is_upload: bool
    lasts_ticks: float


CASE = st.builds(
    Case,
    st.integers(0, 4),
    st.integers(1, 30).map(lambda n: 3 * n),
    st.lists(st.sampled_from([0, 10, 20, 50, 70, 400]), min_size=1, max_size=3).filter(any),
    st.sampled_from([*NETWORKS, None]),
    st.booleans(),
    st.just(math.inf) | st.integers(1, 9),
)


def water_fill(flows, limits):
    """Raise all rates together. `limits` pairs a capacity with its flows, which stop rising once it is full."""
    rates, rising = dict.fromkeys(flows, Fraction(0)), set(flows)
    while rising:
        spare = [(Fraction(capacity) - sum(rates[f] for f in users), users & rising) for capacity, users in limits]
        rise = min(left / len(users) for left, users in spare if users)
        for flow in rising:
            rates[flow] += rise
        rising -= {flow for left, users in spare if left == rise * len(users) for flow in users}
    return rates


def reference(cases, networks, server):
    left = {index: Fraction(case.size_bytes) for index, case in enumerate(cases)}
    ends_s, moved, now_s = {}, {}, Fraction(0)
    while left:
        tick = now_s // TICK_S
        for index in [i for i in left if cases[i].start_tick + cases[i].lasts_ticks <= tick]:
            moved[index] = math.floor(cases[index].size_bytes - left.pop(index) + 1e-3)
        flows = {index: cases[index] for index in left if cases[index].start_tick <= tick}
        limits = [(case.caps[tick % len(case.caps)], {index}) for index, case in flows.items()]
        limits += [(rate, {i for i in flows if flows[i].network == name}) for name, rate in networks.items()]
        limits += [(rate, {i for i in flows if flows[i].is_upload == up}) for up, rate in enumerate(server) if rate]
        rates = water_fill(flows, limits)
        span_s = min([(tick + 1) * TICK_S - now_s, *(left[index] / rate for index, rate in rates.items() if rate)])
        now_s += span_s
        for index, rate in rates.items():
            left[index] -= rate * span_s
            if not left[index]:
                del left[index]
                ends_s[index] = float(now_s)
    return ends_s, moved


@given(st.lists(CASE, min_size=2, max_size=9), st.tuples(RATES, RATES, RATES), st.tuples(*[RATES | st.none()] * 2))
def test_transfers_end_when_the_reference_says(cases, network_rates, server):
    env, ends_s, moved = Clock(), {}, {}
    networks = dict(zip(NETWORKS, network_rates, strict=True))
    scenario = SimpleNamespace(
        networks={name: SimpleNamespace(bytes_per_s=rate) for name, rate in networks.items()},
        networks_in_use=NETWORKS,
        server=SimpleNamespace(egress_bytes_per_s=server[0], ingress_bytes_per_s=server[1]),
    )
    routes = Routes(env, scenario, lambda resource: 1.0, common_rates={})

    def cancel(index, transfer):
        if index not in ends_s:
            moved[index] = transfer.cancel()

    for index, case in enumerate(cases):
        rate = Looped(Trace((float((tick + 1) * TICK_S), cap) for tick, cap in enumerate(case.caps)))
        done = partial(lambda index: ends_s.update({index: env.now}), index)
        route = routes.of(case.network, case.is_upload)
        transfer = Transfer(
            env, case.size_bytes, Direction(rate=rate, latency_s=float(case.start_tick * TICK_S), route=route), done
        )
        if case.lasts_ticks < math.inf:
            env.call_at(float((case.start_tick + case.lasts_ticks) * TICK_S) + 1e-10, partial(cancel, index, transfer))
    env.run()
    expected_ends_s, expected_moved = reference(cases, networks, server)
    assert ends_s == approx(expected_ends_s, abs=1e-6)
    assert moved == expected_moved


@pytest.mark.parametrize("seed", range(4))
def test_many_flows_get_the_references_rates_whichever_links_are_full(seed):
    random = np.random.default_rng(seed)
    for _ in range(25):
        caps, networks, directions = random.integers(0, [[60], [5], [2]], (3, 24))
        network_rates, server_rates = random.integers(10, 200, 5), random.integers(10, 300, 2)
        limits = [(int(cap), {flow}) for flow, cap in enumerate(caps)]
        for places, rates in [(networks, network_rates), (directions, server_rates)]:
            limits += [(int(rate), set(np.flatnonzero(places == at).tolist())) for at, rate in enumerate(rates)]
        levels = joint_levels(caps * 1.0, networks, network_rates * 1.0, directions, server_rates * 1.0)
        assert np.minimum(caps, levels) == approx([*map(float, water_fill(range(24), limits).values())])


def test_an_upload_and_a_download_share_one_network(simulate):
    """Each moves 1 MB at 1 MB/s in all. The second client's latency of 1.6 s puts its download beside that upload."""
    fleet = [*clients(0.01, link={"network": "Lab"}), *clients(1, link={"network": "lab", "latency": "1.6 s"})]
    settings = {"networks": {"lab": "1 MB/s"}, "algorithms": ["fedavg"], "stop": {"time": "5 s"}}
    jobs = simulate(plan=True, model=tiny("megabyte"), fleet=fleet, **settings).updates
    assert list(jobs["downloaded_s"]) == approx([1, 3.6])
    assert jobs["arrival_s"][0] == approx(3.6)
