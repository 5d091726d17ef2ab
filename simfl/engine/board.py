"""What a group's device charges for a job."""

from collections.abc import Mapping
from dataclasses import replace

from simfl.devices.profiles import Profile
from simfl.devices.traces.fedscale import TRAINING_S_PER_FORWARD_MS
from simfl.engine.clock import INSTANT_S
from simfl.scenario.fleet import Group
from simfl.training.counting import Countable
from simfl.training.steps import Recipe
from simfl.training.workload import Workload


class Board:
    """Prices steps on one kind of device, in seconds and in joules."""

    def __init__(
        self, group: Group, profiles: Mapping[str, Profile], workload: Workload, is_uncertain: bool = False
    ) -> None:
        device = group.device
        # A FedScale board is the one of 1 ms a sample. Each client's own figure is in its slowdown.
        self._seconds_per_sample = device.seconds_per_sample or TRAINING_S_PER_FORWARD_MS
        self._profile = profile = profiles[device.name] if device.name else None
        self._workload = workload
        self._prices_s: dict[tuple[Countable, int], float] = {}
        self.memory_bytes = _given_or(device.memory_bytes, profile.memory_bytes if profile else None)
        self.idle_w = _given_or(device.idle_w, profile.idle_w if profile else None)
        self._load_w = _given_or(device.load_w, profile.load_w if profile else None)
        self.overhead_s = _given_or(group.overhead_s, profile.overhead_s if profile else None) or 0.0
        self.wifi_bytes_per_s = profile.wifi_bytes_per_s if profile else None
        unprofiled = "fedscale" if device.fedscale else f"{self._seconds_per_sample:g} s/sample"
        self.name = profile.name if profile else unprofiled

    def power_w(self, recipe: Countable, batch_size: int) -> float | None:
        """What the board draws during such steps, if that is known."""
        return self._load_w

    def energy_j(self, compute_j: float, other_s: float) -> float | None:
        """Of a job that spent `compute_j` on computing. None if a power that it needs is unknown."""
        if self._load_w is None or (self.idle_w is None and other_s > INSTANT_S):
            return None
        return compute_j + (self.idle_w or 0.0) * max(0.0, other_s)

    def step_s(self, recipe: Countable, batch_size: int) -> float:
        key = (recipe, batch_size)
        if key not in self._prices_s:
            self._prices_s[key] = self._price_s(recipe, batch_size)
        return self._prices_s[key]

    def _price_s(self, recipe: Countable, batch_size: int) -> float:
        work = self._workload.work(recipe, batch_size)
        if self._profile:
            return self._profile.seconds(work)
        plain = self._workload.work(Recipe(replace(recipe.model, adaptation=None)), batch_size)
        return self._seconds_per_sample * batch_size * (work.flops / plain.flops if plain.flops else 1)


def _given_or(given: float | None, default: float | None) -> float | None:
    return default if given is None else given
