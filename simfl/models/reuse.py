"""A function that returns the same layers at every call, so that runs would train each other's weights."""

from collections.abc import Callable

from torch import Tensor, nn

from simfl.errors import InputError
from simfl.models.zoo import ModelSpec
from simfl.usercode.source import Source

_HANDED_OUT = "_simfl_handed_out"
"""Holds the tensor's id, since a copy of a buffer has its attributes too."""


def unshared(spec: ModelSpec, build: Callable[[], nn.Module]) -> nn.Module:
    """A model that shares nothing that changes with any earlier one."""
    module = build()
    if isinstance(spec.source, Source) and _find_reused(module):  # It was made as its file loaded.
        spec.source.close()
        module = build()
    if reused := _find_reused(module):
        raise InputError(
            f"{spec.name} returns the same {reused} at every call, so runs would train each other's weights. "
            "Make the layers inside the function, or return a copy.deepcopy."
        )
    for _, tensor in _changing_tensors(module):
        vars(tensor)[_HANDED_OUT] = id(tensor)
    return module


def _changing_tensors(module: nn.Module) -> list[tuple[str, Tensor]]:
    return [*((name, each) for name, each in module.named_parameters() if each.requires_grad), *module.named_buffers()]


def _find_reused(module: nn.Module) -> str | None:
    return next((name for name, each in _changing_tensors(module) if vars(each).get(_HANDED_OUT) == id(each)), None)
