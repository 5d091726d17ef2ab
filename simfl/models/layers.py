"""The layers of any model, in the order in which its forward pass uses them: finding, freezing and loading them."""

import re
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor, nn

from simfl.devices.operators import OperatorWatcher
from simfl.errors import InputError
from simfl.models.seeding import seeded_globals
from simfl.models.state import in_mode, leaving_no_trace

Layers = dict[str, tuple[str, ...]]
"""The names of each layer's parameters."""

_MOST_FRESH_LAYERS = 4  # MOON's deepest head, with its output layer.
_WEIGHT_OF = re.compile(r"(.+?)\.(?:parametrizations\.weight\.original\d*|weight(?:_g|_v|_orig)?)")


class OperatorLog(OperatorWatcher):
    """Each operator that runs inside its `with` block, with the ids of the tensors that it is given."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[Any, list[int]]] = []

    def see(self, func: Any, args: Any, inputs: list[Tensor], result: Any) -> None:
        self.calls.append((func, list(map(id, inputs))))


def find_layers(module: nn.Module, inputs: Tensor) -> Layers:
    """A layer is a conv or dense weight, with the biases and norms that are used before the next one."""
    inputs = inputs.to(next(module.parameters()).device)
    trained = {id(each): (name, each) for name, each in module.named_parameters() if each.requires_grad}
    with leaving_no_trace(module), seeded_globals(0), OperatorLog() as log:
        in_mode(module, training=False)(inputs)
    used = dict(trained[each] for _, ids in log.calls for each in ids if each in trained)
    layers: Layers = {}
    leading: tuple[str, ...] = ()
    for name, parameter in used.items():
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


def load_pretrained(module: nn.Module, content: bytes, layers: Layers) -> None:
    """Only the last few layers may keep their random start, as a head for other classes must."""
    try:
        given = load(content)
    except SafetensorError as error:
        raise InputError(f"the pretrained file is not in the safetensors format: {error}") from None
    own = module.state_dict()
    for name, tensor in given.items():
        if name in own and tensor.ndim == own[name].ndim == 4 and (tensor.shape[1], own[name].shape[1]) == (3, 1):
            given[name] = tensor.sum(dim=1, keepdim=True)  # What colour filters do to a grey image.
    fitting = {name: tensor for name, tensor in given.items() if name in own and tensor.shape == own[name].shape}
    fresh: set[str] = set()
    for layer in list(layers.values())[:0:-1][:_MOST_FRESH_LAYERS]:
        if set(layer) <= fitting.keys():
            break
        fresh.update(layer)
    for name, parameter in module.named_parameters():
        if name not in fitting and name not in fresh:
            found = f"shape {tuple(given[name].shape)}" if name in given else f"names such as {next(iter(given), None)}"
            raise InputError(f"the model needs {name} of shape {tuple(parameter.shape)}; the file has {found}.")
        if not parameter.requires_grad and not torch.equal(parameter, fitting[name].to(parameter.dtype)):
            raise InputError(f"{name} is frozen in your model, so load it there, or use a frozen prefix instead.")
    module.load_state_dict({name: tensor for name, tensor in fitting.items() if name not in fresh}, strict=False)
