"""`simfl cost`: one training step, layer by layer."""

import json

from simfl.console.formats import duration
from simfl.console.tables import print_table
from simfl.devices.profiles import Profile
from simfl.devices.work import Work
from simfl.scenario.units import approximate_size


def print_cost(profile: Profile, work: Work, as_json: bool) -> None:
    step_s, needed_bytes = profile.seconds(work), round(profile.needed_bytes(work))
    layers = {
        name: {
            "flops": part.flops,
            "forward_s": profile.seconds(Work(tuple(each for each in part.operators if not each.is_backward))),
            "backward_s": profile.seconds(Work(tuple(each for each in part.operators if each.is_backward))),
        }
        for name, part in work.by_layer().items()
    }
    fits = needed_bytes <= profile.memory_bytes if profile.memory_bytes else None
    if as_json:
        totals = {"device": profile.name, "evidence": profile.evidence, "step_s": step_s, "flops": work.flops}
        memory = {"memory_bytes": needed_bytes, "tensor_bytes": work.peak_bytes, "fits": fits}
        energy = {"energy_j": None if profile.load_w is None else profile.load_w * step_s}
        print(json.dumps(totals | memory | energy | {"layers": layers}))
        return
    rows = [
        [
            name,
            f"{layer['flops'] / 1e6:,.1f}",
            duration(layer["forward_s"]),
            duration(layer["backward_s"]),
            f"{(layer['forward_s'] + layer['backward_s']) / (step_s or 1):.1%}",
        ]
        for name, layer in layers.items()
    ]
    print_table(f"{profile.name} ({profile.evidence})", ["layer", "MFLOP", "forward", "backward", "share"], rows)
    print(f"Step: {duration(step_s)}")
    print(f"Peak memory: {approximate_size(needed_bytes)}, of which tensors {approximate_size(work.peak_bytes)}")
    if profile.memory_bytes and not fits:
        print(f"That is more than the board's {approximate_size(profile.memory_bytes)}.")
