"""The simulated clients."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from simfl.devices.profiles import Profile
from simfl.randomness import stream
from simfl.scenario.fleet import Group
from simfl.training.steps import Recipe
from simfl.training.workload import Workload


class Board:
    """Prices steps on one kind of device."""

    def __init__(self, group: Group, profiles: Mapping[str, Profile], workload: Workload) -> None:
        self._seconds_per_sample = group.device.seconds_per_sample or 0.0
        self._profile = profiles[group.device.name] if group.device.name else None
        self._workload = workload
        self._prices_s: dict[tuple[Recipe, int], float] = {}
        self.name = self._profile.name if self._profile else f"{self._seconds_per_sample:g} s/sample"

    def step_s(self, recipe: Recipe, batch_size: int) -> float:
        key = (recipe, batch_size)
        if key not in self._prices_s:
            self._prices_s[key] = self._price_s(recipe, batch_size)
        return self._prices_s[key]

    def _price_s(self, recipe: Recipe, batch_size: int) -> float:
        work = self._workload.work(recipe, batch_size)
        if self._profile:
            return self._profile.seconds(work)
        plain = self._workload.work(Recipe(recipe.model), batch_size)
        return self._seconds_per_sample * batch_size * (work.flops / plain.flops if plain.flops else 1)


@dataclass(eq=False, slots=True)
class Client:
    number: int
    board: Board
    slowdown: float
    up_bytes_per_s: float
    down_bytes_per_s: float
    latency_s: float
    jobs_started: int = 0
    state: dict[str, Any] = field(default_factory=dict)


class Fleet:
    """Clients are made on first use, so that a large population costs little."""

    def __init__(self, groups: list[Group], profiles: Mapping[str, Profile], workload: Workload) -> None:
        self._groups = groups
        self._boards = [Board(group, profiles, workload) for group in groups]
        self._group_ends = list(accumulate(group.count for group in groups))
        self._seed = workload.setup.seed
        self._clients: dict[int, Client] = {}
        self._idle = list(range(len(self)))
        self._selection = stream(self._seed, "selection")

    def __len__(self) -> int:
        return self._group_ends[-1]

    def take_idle(self) -> Client | None:
        """A uniformly drawn idle client, which is then busy until it is released."""
        idle = self._idle
        if not idle:
            return None
        position = self._selection.integers(len(idle))
        idle[position], idle[-1] = idle[-1], idle[position]
        number = idle.pop()
        if number not in self._clients:
            self._clients[number] = self._make(number)
        return self._clients[number]

    def release(self, client: Client) -> None:
        self._idle.append(client.number)

    def _make(self, number: int) -> Client:
        index = bisect_right(self._group_ends, number)
        group = self._groups[index]
        slowdown = group.slowdown.factor or 1.0
        if group.slowdown.uniform:
            low, high = group.slowdown.uniform
            slowdown = stream(self._seed, "slowdown", number).uniform(low, high)
        link = group.link
        return Client(
            number, self._boards[index], slowdown, link.up or math.inf, link.down or math.inf, link.latency_s
        )
