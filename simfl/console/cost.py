"""`simfl cost`: one training step, layer by layer."""

import json

from simfl.console.printing import duration, print_table
from simfl.devices.counts import OperatorCounts
from simfl.devices.pricing import Pricing
from simfl.scenario.units import approximate_size


def print_cost(pricing: Pricing, counts: OperatorCounts, as_json: bool) -> None:
    profile, step_s, (low_s, high_s) = pricing.profile, pricing.seconds(counts), pricing.interval_s(counts)
    needed_bytes, power_w, caveats = (
        round(profile.needed_bytes(counts)),
        pricing.power_w(counts),
        [*pricing.caveats(counts)],
    )

    def pass_s(part: OperatorCounts, is_backward: bool) -> float:
        return pricing.seconds(
            OperatorCounts(tuple(each for each in part.operators if each.is_backward == is_backward)), counts
        )

    layers = {
        name: {"flops": part.flops, "forward_s": pass_s(part, False), "backward_s": pass_s(part, True)}
        for name, part in counts.by_layer().items()
    }
    fits = needed_bytes <= profile.memory_bytes if profile.memory_bytes else None
    if as_json:
        setup = {
            "device": profile.name,
            "evidence": profile.evidence,
            "software": pricing.software,
            "loading": pricing.loading,
        }
        times = {
            "step_s": step_s,
            "step_low_s": low_s,
            "step_high_s": high_s,
            "caveats": caveats,
            "flops": counts.flops,
        }
        memory = {"memory_bytes": needed_bytes, "tensor_bytes": counts.peak_bytes, "fits": fits}
        energy = {"power_w": power_w, "energy_j": None if power_w is None else power_w * step_s}
        print(
            json.dumps(setup | times | memory | energy | {"busy_share": pricing.busy_share(counts), "layers": layers})
        )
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
    facts = ", ".join(
        filter(None, [profile.evidence, pricing.software, pricing.loading and f"loading: {pricing.loading}"])
    )
    print_table(f"{profile.name} ({facts})", ["layer", "MFLOP", "forward", "backward", "share"], rows)
    print(
        f"Step: {duration(step_s)}, with an 80% interval of {duration(low_s)} to {duration(high_s)}", *caveats, sep="\n"
    )
    if power_w is not None:
        print(f"Power: {power_w:.1f} W")
    print(f"Peak memory: {approximate_size(needed_bytes)}, of which tensors {approximate_size(counts.peak_bytes)}")
    if profile.memory_bytes and not fits:
        print(f"That is more than the board's {approximate_size(profile.memory_bytes)}.")
