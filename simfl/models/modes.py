"""Setting a model's mode within an expression."""

from torch import nn


def in_mode(module: nn.Module, *, training: bool) -> nn.Module:
    """A model's own `train` often forgets to return the model, and then so does its `eval`."""
    if training:
        module.train()
    else:
        module.eval()
    return module
