"""Finding the layers of any model, in the order in which its forward pass uses them."""

import re
from typing import Any

from torch import Tensor, nn

from simfl.devices.operators import OperatorWatcher
from simfl.models.seeding import seeded_globals
from simfl.models.state import in_mode, leaving_no_trace

Layers = dict[str, tuple[str, ...]]
"""The names of each layer's parameters."""

_WEIGHT_OF = re.compile(r"(.+?)\.(?:parametrizations\.weight\.original\d*|weight(?:_g|_v|_orig)?)")


class _FirstUses(OperatorWatcher):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self._names = {id(p): name for name, p in module.named_parameters() if p.requires_grad}
        self.used: dict[str, Tensor] = {}

    def see(self, func: Any, args: Any, inputs: list[Tensor], result: Any) -> None:
        for tensor in inputs:
            if name := self._names.get(id(tensor)):
                self.used.setdefault(name, tensor)


def find_layers(module: nn.Module, inputs: Tensor) -> Layers:
    """A layer is a conv or dense weight, with the biases and norms that are used before the next one."""
    inputs = inputs.to(next(module.parameters()).device)
    with leaving_no_trace(module), seeded_globals(0), _FirstUses(module) as uses:
        in_mode(module, training=False)(inputs)
    layers: Layers = {}
    leading: tuple[str, ...] = ()
    for name, parameter in uses.used.items():
        owner = _WEIGHT_OF.fullmatch(name)
        if owner and owner[1] in layers:  # The second piece of a parametrised weight.
            layers[owner[1]] += (name,)
        elif parameter.ndim >= 2 and (owner or "weight" in name.rpartition(".")[2]):
            layers[owner[1] if owner else name], leading = (*leading, name), ()
        elif layers:
            layers[next(reversed(layers))] += (name,)
        else:
            leading += (name,)
    return layers or {"model": leading}


def all_but_last(layers: Layers, kept: int = 1) -> frozenset[str]:
    """The parameters to freeze so that only the last `kept` layers train."""
    return frozenset(name for layer in list(layers.values())[:-kept] for name in layer)
