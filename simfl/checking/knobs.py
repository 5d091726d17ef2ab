"""The keys that a correction may change, and the search for their values."""

import math
from collections.abc import Callable, Collection, Generator, Iterator
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean, median
from typing import Any

from simfl.checking.log import Target
from simfl.scenario.fleet import Bandwidth, BandwidthMarkov, DrawnLatency, Group
from simfl.scenario.schema import Scenario
from simfl.scenario.units import RATE, TIME

FASTEST_S_PER_BYTE = 1 / RATE.parse("1000 Gbit/s")
WITHIN_REACH = 0.005
"""An error at the bound that still counts as none."""
_TOLERANCE = 0.001
_NARROWEST = 0.01
_MOST_GUESSES = 14

Search = Generator[float, float, float | None]
"""It yields guesses, is sent their errors, and returns the best. None means that the bound is not far enough."""


@dataclass(frozen=True)
class Knob:
    """A key of the scenario, with a value that makes the times of its targets grow."""

    key: str
    given: float = field(compare=False)
    write: Callable[[float], Any] = field(compare=False)
    """From a value to what a scenario file says."""
    targets: list[Target] = field(compare=False)


def slowdown(scenario: Scenario, target: Target) -> Knob:
    """Its value is a factor on the group's own slowdown."""
    given = scenario.fleet[target.group].slowdown

    def write(factor: float) -> Any:
        if given.uniform:
            return {"uniform": [_rounded(bound * factor) for bound in given.uniform]}
        if given.factor:
            return _rounded(given.factor * factor)
        scaled = {"scale": _rounded((given.scale or 1.0) * factor)}
        if given.cap:
            scaled["cap"] = _rounded(given.cap * factor)
        return given.model_dump(exclude_none=True) | scaled

    return Knob(f"{_group_key(scenario, target.group)}.slowdown", 1.0, write, [target])


def overhead(scenario: Scenario, target: Target, given_s: float) -> Knob:
    return Knob(f"{_group_key(scenario, target.group)}.overhead", given_s, _write_time, [target])


def latencies(scenario: Scenario, transfers: Collection[Target]) -> Iterator[Knob]:
    for index, group in enumerate(scenario.fleet):
        if targets := [target for target in transfers if target.group == index]:
            key, latency = f"{_group_key(scenario, index)}.link.latency", group.link.latency_s
            if isinstance(latency, DrawnLatency):
                yield Knob(key, 1.0, partial(_write_drawn_latency, latency), targets)
            else:
                yield Knob(key, latency, _write_time, targets)


def own_rates(scenario: Scenario, transfers: Collection[Target]) -> Iterator[Knob]:
    """In seconds for each byte. A rate that comes from a file has no knob."""
    for target in transfers:
        group = scenario.fleet[target.group]
        key = f"{_group_key(scenario, target.group)}.link.{target.phase.removesuffix('load')}"
        if is_from_file(group, target):
            continue
        rate = _bandwidth(group, target)
        if rate and rate.markov:
            yield Knob(key, 1 / fmean(rate.markov.states), partial(_write_markov, rate.markov), [target])
        elif rate and rate.percentiles:
            write = partial(_write_drawn_rate, rate.percentiles)
            yield Knob(key, 1 / median(rate.percentiles.values()), write, [target])
        else:
            yield Knob(key, 1 / rate.bytes_per_s if rate and rate.bytes_per_s else 0.0, _write_rate, [target])


def shared_rates(scenario: Scenario, transfers: Collection[Target]) -> Iterator[Knob]:
    """In seconds for each byte: the networks', and then the server's."""
    for name, network in (scenario.networks or {}).items():
        targets = [target for target in transfers if scenario.fleet[target.group].link.network == name]
        if targets and network.bytes_per_s:
            yield Knob(f"networks.{name}.rate", 1 / network.bytes_per_s, _write_rate, targets)
    server = scenario.server
    for key, rate, phase in [
        ("server.egress", server.egress_bytes_per_s, "download"),
        ("server.ingress", server.ingress_bytes_per_s, "upload"),
    ]:
        if rate and (targets := [target for target in transfers if target.phase == phase]):
            yield Knob(key, 1 / rate, _write_rate, targets)


def is_from_file(group: Group, transfer: Target) -> bool:
    rate = _bandwidth(group, transfer)
    return bool(rate.trace if rate else group.device.fedscale)


def _bandwidth(group: Group, transfer: Target) -> Bandwidth | None:
    return group.link.up if transfer.phase == "upload" else group.link.down


def _group_key(scenario: Scenario, index: int) -> str:
    return f"fleet.{scenario.fleet[index].name or index}"


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def _write_time(time_s: float) -> str:
    return TIME.format(_rounded(time_s))


def _write_drawn_latency(given: DrawnLatency, factor: float) -> Any:
    scaled = {rank: _write_time(time_s * factor) for rank, time_s in given.percentiles.items()}
    return {"percentiles": scaled} if factor else _write_time(0.0)


def _write_drawn_rate(given: dict[str, float], s_per_byte: float) -> Any:
    factor = 1 / max(s_per_byte, FASTEST_S_PER_BYTE) / median(given.values())
    return {"percentiles": {rank: _rate_text(rate * factor) for rank, rate in given.items()}}


def _write_rate(s_per_byte: float) -> str:
    return _rate_text(1 / max(s_per_byte, FASTEST_S_PER_BYTE))


def _write_markov(given: BandwidthMarkov, s_per_byte: float) -> Any:
    factor = 1 / max(s_per_byte, FASTEST_S_PER_BYTE) / fmean(given.states)
    states = [_rate_text(state * factor) for state in given.states]
    return {"markov": {"states": states, "dwell": TIME.format(given.dwell_s)}}


def _rate_text(bytes_per_s: float) -> str:
    return f"{_rounded(bytes_per_s * 8e-6):.10g} Mbit/s"


def search(start: float, start_error: float, bound: float) -> Search:
    """Find where an error is zero: by secants, or by halving where one leads outside what holds the answer.

    A guess costs a plan, and one plan can try a guess for each group. SciPy's solvers cannot take turns like that.
    """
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
