"""MOON's networks: an encoder, a projection head, and an output layer that reads the head."""

from typing import Literal

from torch import nn

from simfl.models.blocks import require_images
from simfl.models.lenet import lenet5

_PROJECTION = 256
Head = Literal["two-layer", "three-layer"]


def cnn(input_shape: tuple[int, ...], num_classes: int, head: Head = "two-layer") -> nn.Module:
    *encoder, _ = lenet5(input_shape, num_classes).children()
    return nn.Sequential(*encoder, *_head_and_output(84, num_classes, head))


def resnet50(input_shape: tuple[int, ...], num_classes: int, head: Head = "two-layer") -> nn.Module:
    """torchvision's ResNet-50, under its names. Images under 64 pixels get a 3x3 stem and no first pool."""
    import torchvision

    require_images(input_shape, 1)
    model: nn.Module = torchvision.models.resnet50()
    if max(input_shape[1:]) < 64:
        model.conv1, model.maxpool = nn.Conv2d(input_shape[0], 64, 3, padding=1, bias=False), nn.Identity()
    elif input_shape[0] != 3:
        model.conv1 = nn.Conv2d(input_shape[0], 64, 7, stride=2, padding=3, bias=False)
    model.fc = nn.Sequential(*_head_and_output(2048, num_classes, head))
    return model


def _head_and_output(width: int, num_classes: int, head: Head) -> list[nn.Module]:
    if head == "two-layer":
        hidden = [nn.Linear(width, width), nn.ReLU()]
    else:
        hidden = [layer for _ in range(2) for layer in (nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU())]
    return [*hidden, nn.Linear(width, _PROJECTION), nn.Linear(_PROJECTION, num_classes)]
