"""Timing real steps on this machine. Nothing that a run reports ever comes from here."""

import os
import platform
import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from statistics import median

import torch

from simfl.calibration.fit import Timing, fit_profile
from simfl.calibration.suite import CLASSES, Case, suite
from simfl.devices.profiles import DataSheet, Profile
from simfl.models.layers import all_but_last, find_layers
from simfl.models.seeding import seeded_globals
from simfl.models.zoo import ModelSpec
from simfl.training.counting import count_step
from simfl.training.resident import ResidentModel
from simfl.training.steps import Batch, Recipe, Stepper

_ROUNDS = 5
_BURST_S = 0.06
_HEADROOM = 1.5  # A matrix product stays below the true peak, and the fit takes the peak for a hard limit.

Notify = Callable[[str], None]


def calibrate(name: str, device: torch.device, notify: Notify) -> tuple[Profile, list[Timing]]:
    with seeded_globals(0):
        timings = time_cases(list(suite()), device, notify)
        sheet = _measure_data_sheet(name, device, timings)
    return fit_profile(sheet, timings), timings


def time_cases(cases: Sequence[Case], device: torch.device, notify: Notify) -> list[Timing]:
    """Every case has a burst in each round, so that a passing disturbance spoils no median."""
    recipes = [_recipe(case) for case in cases]
    steps = [_step(case, recipe, device) for case, recipe in zip(cases, recipes, strict=True)]
    bursts = []
    for number in range(_ROUNDS):
        notify(f"Timing {len(cases)} steps, round {number + 1} of {_ROUNDS}")
        bursts.append([_burst_s(step, device) for step in steps])
    return [
        Timing(
            case.name,
            case.family,
            case.batch_size,
            is_head_only=bool(recipe.frozen),
            work=count_step(case.module, recipe, case.batch_size),
            seconds=median(times_s),
        )
        for case, recipe, times_s in zip(cases, recipes, zip(*bursts, strict=True), strict=True)
    ]


def _recipe(case: Case) -> Recipe:
    spec = ModelSpec(case.name, case.input_shape, CLASSES)
    if case.trained_layers is None:
        return Recipe(spec)
    return Recipe(spec, frozen=all_but_last(find_layers(case.module, spec.stand_in_inputs(2)), case.trained_layers))


def _step(case: Case, recipe: Recipe, device: torch.device) -> Callable[[], None]:
    stepper = Stepper(ResidentModel(deepcopy(case.module).to(device)), recipe, {}, {})
    stored = torch.randint(256, (case.batch_size, *case.input_shape), dtype=torch.uint8)
    labels = torch.randint(CLASSES, (case.batch_size,), device=device)
    return lambda: stepper.step(Batch((stored.to(device) - 127.5) / 64, labels), lr=1e-6)


def _burst_s(action: Callable[[], object], device: torch.device) -> float:
    """The median time of an action, after one call to warm the caches."""
    times_s: list[float] = []
    while len(times_s) < 2 or sum(times_s[1:]) < _BURST_S:
        started_s = time.perf_counter()
        action()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times_s.append(time.perf_counter() - started_s)
    return median(times_s[1:])


def _measure_data_sheet(name: str, device: torch.device, timings: list[Timing]) -> DataSheet:
    def best_s(action: Callable[[], object]) -> float:
        return min(_burst_s(action, device) for _ in range(_ROUNDS))

    matrix = torch.randn(1024, 1024, device=device)
    source, target = torch.ones(2, 2**24, device=device)
    is_gpu = device.type == "cuda"
    host_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    threads = torch.get_num_threads()
    facts = {
        "name": name,
        "processor": "gpu" if is_gpu else "cpu",
        "peak_gflop_per_s": round(_HEADROOM * 2 * 1024**3 / best_s(lambda: matrix @ matrix) / 1e9, 1),
        "memory_gb_per_s": round(2 * source.nbytes / best_s(lambda: target.copy_(source)) / 1e9, 2),
        "operator_overhead": f"{min(each.seconds / len(each.work.operators) for each in timings):.3g} s",
        "memory": f"{torch.cuda.mem_get_info(device)[1] if is_gpu else host_bytes} B",
        "runtime_memory": "1 GB" if is_gpu else "400 MB",
        "sources": {
            "seconds_per": f"simfl calibrate on {platform.machine()}, torch {torch.__version__}, {threads} threads",
            "peak_gflop_per_s": f"{_HEADROOM} times the rate measured for a matrix product",
            "memory_gb_per_s": "measured, bytes read and written",
            "operator_overhead": "measured",
            "memory": "reported by the system",
            "runtime_memory": "assumed",
        },
    }
    return DataSheet.model_validate(facts)
