"""The commands on boards: `simfl cost` reads a profile, and `simfl calibrate` and `simfl fit` write one."""

import json
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import torch

from simfl.calibration import timing_script
from simfl.calibration.steps import Timing
from simfl.calibration.timings import TimingTable, calibrate
from simfl.console.printing import duration, print_table
from simfl.devices import profiles
from simfl.devices.counts import OperatorCounts
from simfl.devices.pricing import Pricing
from simfl.errors import InputError
from simfl.files import check_file_destination, write_new
from simfl.report.escaping import one_line
from simfl.scenario.units import approximate_size
from simfl.training.host import find_device


def print_cost(pricing: Pricing, counts: OperatorCounts, as_json: bool) -> None:
    def pass_s(part: OperatorCounts, is_backward: bool) -> float:
        operators = tuple(each for each in part.operators if each.is_backward == is_backward)
        return pricing.seconds(OperatorCounts(operators), counts)

    profile, step_s, (low_s, high_s) = pricing.profile, pricing.seconds(counts), pricing.interval_s(counts)
    needed_bytes, power_w = round(profile.needed_bytes(counts)), pricing.power_w(counts)
    fits = needed_bytes <= profile.memory_bytes if profile.memory_bytes else None
    layers = {
        name: {"flops": part.flops, "forward_s": pass_s(part, False), "backward_s": pass_s(part, True)}
        for name, part in counts.by_layer().items()
    }
    if as_json:
        board = {"device": profile.name, "evidence": profile.evidence}
        setup = {"software": pricing.software, "loading": pricing.loading}
        times = {"step_s": step_s, "step_low_s": low_s, "step_high_s": high_s, "caveats": [*pricing.caveats(counts)]}
        size = {"flops": counts.flops, "memory_bytes": needed_bytes, "tensor_bytes": counts.peak_bytes, "fits": fits}
        energy = {"power_w": power_w, "energy_j": None if power_w is None else power_w * step_s}
        details = {"busy_share": pricing.busy_share(counts), "layers": layers}
        print(json.dumps(board | setup | times | size | energy | details))
        return
    rows = []
    for name, layer in layers.items():
        passes_s = layer["forward_s"], layer["backward_s"]
        share = sum(passes_s) / (step_s or 1)
        rows.append([name, f"{layer['flops'] / 1e6:,.1f}", *map(duration, passes_s), f"{share:.1%}"])
    facts = filter(None, [profile.evidence, pricing.software, pricing.loading and f"loading: {pricing.loading}"])
    print_table(f"{profile.name} ({', '.join(facts)})", ["layer", "MFLOP", "forward", "backward", "share"], rows)
    interval = f"an 80% interval of {duration(low_s)} to {duration(high_s)}"
    print(f"Step: {duration(step_s)}, with {interval}", *pricing.caveats(counts), sep="\n")
    if power_w is not None:
        print(f"Power: {power_w:.1f} W")
    print(f"Peak memory: {approximate_size(needed_bytes)}, of which tensors {approximate_size(counts.peak_bytes)}")
    if profile.memory_bytes and not fits:
        print(f"That is more than the board's {approximate_size(profile.memory_bytes)}.")


def calibrate_to_file(name: str, threads: int | None, accelerator: str, out: Path | None, force: bool) -> None:
    path = _free_profile_path(out, name, force)
    if threads:
        torch.set_num_threads(threads)
    _save_and_tell(*calibrate(name, find_device(accelerator), print), path)
    print("For energy figures, add the board's idle_power and load_power to the file, like '2.5 W'.")


def write_script(path: Path, force: bool) -> None:
    path = path.expanduser()
    if path.suffix != ".py":
        raise InputError(f"{path}: the script's name must end in .py.")
    if path.stem in {"torch", *sys.stdlib_module_names}:
        raise InputError(f"{path} would hide Python's module {path.stem}. Choose another name, like time_board.py.")
    write_new(path, Path(timing_script.__file__).read_bytes().decode(), force)
    print(f"Wrote {path}. Copy it to the board, which needs only Python 3.6 and PyTorch 1.6 or later, and run there:")
    print(f"  python3 {shlex.quote(path.name)} --name my-board")
    print("It has options of its own, which --help lists.")


def fit_to_file(table_path: Path, device: str | None, out: Path | None, force: bool) -> None:
    table = TimingTable(table_path)
    if device is None and len(table.devices) != 1:
        found = f"{len(table.devices)} devices ({one_line(', '.join(table.devices))})"
        raise InputError(f"{table_path} has rows of {found}. Choose one with --device.")
    device = device or table.devices[0]
    is_shipped = device in profiles.shipped_profiles()
    is_known = is_shipped or device.lower().endswith((".yaml", ".yml"))
    sheet = table.completed(profiles.load_data_sheet(device) if is_known else profiles.DataSheet(name=device))
    path = _free_profile_path(out, sheet.name, force)
    timings = table.timings(sheet.name)
    if not timings and (is_shipped or not sheet.sibling):
        found = ", ".join(table.devices)
        raise InputError(f"{table_path} has no row of {sheet.name} with a model to build. Its devices: {found}.")
    if is_shipped:  # New timings refine what is known of the board.
        source = f"the shipped profile, refitted to {table_path.name}"
        sheet = sheet.model_copy(update={"sibling": device, "sources": sheet.sources | {"seconds_per": source}})
    elif timings:
        sheet = sheet.model_copy(update={"sources": {"seconds_per": table_path.name} | sheet.sources})
    else:
        print(f"{table_path} has no step of {sheet.name} to fit, so its sibling is scaled.")
    if warnings := table.warnings(sheet.name):
        print(f"Warning: the board was disturbed ({one_line(warnings)}), so its profile may be too slow.")
    _save_and_tell(table.profile(profiles.with_assumptions(sheet)), timings, path)


def _free_profile_path(out: Path | None, name: str, force: bool) -> Path:
    path = out.expanduser() if out else Path(profiles.profile_file_name(name))
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{path}: a profile's name must end in .yaml.")
    check_file_destination(path, force)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _save_and_tell(profile: profiles.Profile, timings: Sequence[Timing], path: Path) -> None:
    profiles.save_profile(profile, path)
    print(f"Wrote {path} ({profile.evidence}). Name it in a fleet as 'device: {path}'.")
    if timings:
        error = median(abs(timing.predicted_s(profile) / timing.seconds - 1) for timing in timings)
        print(f"Median error on the {len(timings)} timings that it was fitted to: {error:.1%}. Others will be worse.")
    if assumed := [key for key in ("overhead", "runtime_memory") if "assumed" in profile.sources.get(key, "")]:
        print(f"Assumed, since step times do not show them: {', '.join(assumed)}. Edit the file if you know better.")
    if profile.loading == "memory":
        print("Its samples were in memory. If your clients transform or decode theirs, give the group a 'loading'.")
