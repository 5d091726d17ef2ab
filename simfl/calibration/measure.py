"""A profile of this machine, from the timing script's suite. Nothing that a run reports ever comes from here."""

import platform
from collections.abc import Callable
from statistics import median

import torch

from simfl.calibration import timing_script
from simfl.calibration.fit import Fit
from simfl.calibration.steps import ModelCounts, Timing, named_optimiser
from simfl.calibration.timing_script import Case, Notify
from simfl.devices.counts import OperatorCounts
from simfl.devices.profiles import DataSheet, Profile, with_assumptions
from simfl.models.seeding import seeded_globals
from simfl.models.zoo import ModelSpec

_HEADROOM = 1.5  # A matrix product stays below the true peak, and the fit takes the peak for a hard limit.


def calibrate(name: str, device: torch.device, notify: Notify) -> tuple[Profile, list[Timing]]:
    with seeded_globals(0):
        cases, watch = timing_script.suite(device.type == "cuda"), timing_script.Watch(notify)
        *_, times = timing_script.time_cases(cases, device, timing_script.ROUNDS, watch, notify)
        timings = [
            Timing(case.model, case.family, work_of(case), median(own), "head only" if case.trained_layers else "full")
            for case, own in times.items()
        ]
        sheet = _measure_data_sheet(name, device, timings)
    return Fit([sheet], {name: timings}).profile(name).model_copy(update={"loading": "memory"}), timings


def work_of(case: Case) -> OperatorCounts:
    """What the clock counts for the step that the script times."""
    spec = ModelSpec(case.model, case.input_shape, case.classes, vocabulary_size=case.vocabulary_size)
    model = ModelCounts(spec, timing_script.build_model(case))
    return model.step(case.batch_size, case.trained_layers, named_optimiser(*case.optimiser))


def _measure_data_sheet(name: str, device: torch.device, timings: list[Timing]) -> DataSheet:
    def best_s(action: Callable[[], object]) -> float:
        return min(timing_script.burst_s(action, device) for _ in range(timing_script.ROUNDS))

    matrix = torch.randn(1024, 1024, device=device)
    source, target = torch.ones(2, 2**24, device=device)
    is_gpu = device.type == "cuda"
    threads = torch.get_num_threads()
    facts = {
        "name": name,
        "processor": "gpu" if is_gpu else "cpu",
        "software": "torch-2",
        "peak_gflop_per_s": round(_HEADROOM * 2 * 1024**3 / best_s(lambda: matrix @ matrix) / 1e9, 1),
        "memory_gb_per_s": round(2 * source.nbytes / best_s(lambda: target.copy_(source)) / 1e9, 2),
        "operator_overhead": f"{min(each.seconds / len(each.counts.operators) for each in timings):.3g} s",
        "memory": f"{timing_script.memory_bytes(device)} B",
        "sources": {
            "seconds_per": f"simfl calibrate on {platform.machine()}, torch {torch.__version__}, {threads} threads",
            "peak_gflop_per_s": f"{_HEADROOM} times the rate measured for a matrix product",
            "memory_gb_per_s": "measured, bytes read and written",
            "operator_overhead": "measured",
            "memory": "reported by the system",
        },
    }
    return with_assumptions(DataSheet.model_validate(facts))
