"""A named model in which only the last layers train."""

from torch import nn

import simfl


def build(name: str, trained_layers: int | None, input_shape: tuple[int, ...], classes: int) -> nn.Module:
    """A layer is a conv or dense weight, with the biases and norms that follow it. None trains all."""
    model = simfl.build_model(name, input_shape, classes)
    parameters = list(model.parameters())
    starts = [place for place, parameter in enumerate(parameters) if parameter.ndim > 1]
    for parameter in parameters[: starts[-trained_layers] if trained_layers else 0]:
        parameter.requires_grad_(False)
    return model
