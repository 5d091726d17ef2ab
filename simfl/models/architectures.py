"""The shipped models. Each is made from the shape of one input and the number of classes."""

import math
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn

from simfl.errors import InputError

Norm = Callable[[int], nn.Module]
Head = Literal["two-layer", "three-layer"]

_TEXT_WIDTH, _TEXT_FILTERS, _TEXT_KERNELS = 128, 100, (3, 4, 5)
_MOON_PROJECTION = 256
_stateless_norm = partial(nn.BatchNorm2d, track_running_stats=False)


def _require_images(input_shape: tuple[int, ...], least_side: int) -> None:
    if len(input_shape) != 3 or min(input_shape[1:]) < least_side:
        raise InputError(
            f"this model takes images of at least {least_side}x{least_side} pixels, not inputs of shape {input_shape}."
        )


def _conv_norm(inputs: int, outputs: int, norm: Norm, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False), norm(outputs)]


class BasicBlock(nn.Module):
    """Two 3x3 convolutions and a shortcut (He et al., 2016)."""

    def __init__(self, inputs: int, outputs: int, stride: int, norm: Norm) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *_conv_norm(inputs, outputs, norm, stride=stride), nn.ReLU(), *_conv_norm(outputs, outputs, norm)
        )
        keeps_shape = stride == 1 and inputs == outputs
        self.shortcut = nn.Sequential(*([] if keeps_shape else _conv_norm(inputs, outputs, norm, 1, stride)))
        self.activation = nn.ReLU()

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.activation(self.body(inputs) + self.shortcut(inputs))
        return outputs


def mlp(input_shape: tuple[int, ...], num_classes: int) -> nn.Module:
    """A plain network for tables."""
    hidden = [nn.Linear(math.prod(input_shape), 200), nn.ReLU(), nn.Linear(200, 200), nn.ReLU()]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(200, num_classes))


class TextCnn(nn.Module):
    """TextCNN (Kim, 2014), with embeddings that start at random."""

    def __init__(self, input_shape: tuple[int, ...], num_classes: int, vocabulary_size: int | None = None) -> None:
        super().__init__()
        if vocabulary_size is None:
            raise InputError("textcnn takes text, and this data holds none. Name the column as data.text.")
        self.embedding = nn.Embedding(vocabulary_size, _TEXT_WIDTH, padding_idx=0)
        self.convolutions = nn.ModuleList(nn.Conv1d(_TEXT_WIDTH, _TEXT_FILTERS, size) for size in _TEXT_KERNELS)
        self.dropout = nn.Dropout(0.5)
        self.classifier = nn.Linear(_TEXT_FILTERS * len(_TEXT_KERNELS), num_classes)
        self._padding = max(0, max(_TEXT_KERNELS) - input_shape[0])

    def forward(self, tokens: Tensor) -> Tensor:
        embedded = self.embedding(nn.functional.pad(tokens, (0, self._padding))).mT
        features = torch.cat([convolve(embedded).amax(dim=2).relu() for convolve in self.convolutions], dim=1)
        scores: Tensor = self.classifier(self.dropout(features))
        return scores


def lenet5(input_shape: tuple[int, ...], num_classes: int, bias: bool = True) -> nn.Module:
    """LeNet-5 (LeCun et al., 1998), in its usual modern form with ReLU and max-pooling."""
    _require_images(input_shape, 16)
    padding = 2 if input_shape[1:] == (28, 28) else 0
    sides = [((side + 2 * padding - 4) // 2 - 4) // 2 for side in input_shape[1:]]
    return nn.Sequential(
        OrderedDict(
            conv1=nn.Conv2d(input_shape[0], 6, 5, padding=padding, bias=bias),
            relu1=nn.ReLU(),
            pool1=nn.MaxPool2d(2),
            conv2=nn.Conv2d(6, 16, 5, bias=bias),
            relu2=nn.ReLU(),
            pool2=nn.MaxPool2d(2),
            flatten=nn.Flatten(),
            fc1=nn.Linear(16 * sides[0] * sides[1], 120, bias),
            relu3=nn.ReLU(),
            fc2=nn.Linear(120, 84, bias),
            relu4=nn.ReLU(),
            fc3=nn.Linear(84, num_classes, bias),
        )
    )


def mobilenet_small(input_shape: tuple[int, ...], num_classes: int) -> nn.Module:
    """A narrow MobileNet (Howard et al., 2017) for small images."""
    _require_images(input_shape, 1)
    model, channels = nn.Sequential(*_conv_norm(input_shape[0], 16, nn.BatchNorm2d, stride=2), nn.ReLU()), 16
    for width, stride in [(32, 1), (64, 2), (64, 1), (128, 2)]:
        depthwise = nn.Conv2d(channels, channels, 3, stride, padding=1, groups=channels, bias=False)
        model.extend([depthwise, nn.BatchNorm2d(channels), nn.ReLU()])
        model.extend([*_conv_norm(channels, width, nn.BatchNorm2d, kernel=1), nn.ReLU()])
        channels = width
    return model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, num_classes)])


def resnet(input_shape: tuple[int, ...], num_classes: int, depth: int) -> nn.Module:
    """A ResNet for small images (He et al., 2016), with 1x1 convolutions on the two shortcuts that change shape."""
    _require_images(input_shape, 1)
    model, channels = nn.Sequential(*_conv_norm(input_shape[0], 16, nn.BatchNorm2d), nn.ReLU()), 16
    for width in sorted([16, 32, 64] * (depth // 6)):
        model.append(BasicBlock(channels, width, stride=width // channels, norm=nn.BatchNorm2d))
        channels = width
    return model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, num_classes)])


# FedASMU's image models. Where its description is silent, the layout is the usual one for small images.
def fedasmu_cnn_unpooled(input_shape: tuple[int, ...], num_classes: int) -> nn.Module:
    """The paper's CNN, as a reproduction transcribes it."""
    _require_images(input_shape, 3)
    channels, height, width = input_shape
    return nn.Sequential(
        *(nn.Conv2d(channels, 64, 2), nn.ReLU()),
        *(nn.Conv2d(64, 32, 2), nn.ReLU()),
        nn.Flatten(),
        nn.Linear(32 * (height - 2) * (width - 2), num_classes),
    )


def fedasmu_cnn(input_shape: tuple[int, ...], num_classes: int) -> nn.Module:
    """The same with a pool after each convolution, which the paper does not list."""
    _require_images(input_shape, 7)
    height, width = (((side - 1) // 2 - 1) // 2 for side in input_shape[1:])
    return nn.Sequential(
        *_pooled(nn.Conv2d(input_shape[0], 64, 2)),
        *_pooled(nn.Conv2d(64, 32, 2)),
        nn.Flatten(),
        nn.Linear(32 * height * width, num_classes),
    )


def alexnet(input_shape: tuple[int, ...], num_classes: int) -> nn.Module:
    """AlexNet's widths (Krizhevsky, 2014), with 3x3 kernels and 2x2 pools."""
    _require_images(input_shape, 15)
    height, width = ((side + 1) // 2 // 8 for side in input_shape[1:])
    return nn.Sequential(
        *_pooled(nn.Conv2d(input_shape[0], 64, 3, stride=2, padding=1)),
        *_pooled(nn.Conv2d(64, 192, 3, padding=1)),
        *(nn.Conv2d(192, 384, 3, padding=1), nn.ReLU(), nn.Conv2d(384, 256, 3, padding=1), nn.ReLU()),
        *_pooled(nn.Conv2d(256, 256, 3, padding=1)),
        nn.Flatten(),
        *(nn.Dropout(), nn.Linear(256 * height * width, 4096), nn.ReLU()),
        *(nn.Dropout(), nn.Linear(4096, 4096), nn.ReLU()),
        nn.Linear(4096, num_classes),
    )


def _pooled(convolution: nn.Conv2d) -> list[nn.Module]:
    return [convolution, nn.ReLU(), nn.MaxPool2d(2)]


# MOON's networks: an encoder, a projection head, and an output layer that reads the head.
def moon_cnn(input_shape: tuple[int, ...], num_classes: int, head: Head = "two-layer") -> nn.Module:
    *encoder, _ = lenet5(input_shape, num_classes).children()
    return nn.Sequential(*encoder, *_head_and_output(84, num_classes, head))


def moon_resnet50(input_shape: tuple[int, ...], num_classes: int, head: Head = "two-layer") -> nn.Module:
    """torchvision's ResNet-50, under its names. Images under 64 pixels get a 3x3 stem and no first pool."""
    import torchvision

    _require_images(input_shape, 1)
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
    return [*hidden, nn.Linear(width, _MOON_PROJECTION), nn.Linear(_MOON_PROJECTION, num_classes)]


# FedFreeze's three networks, for 3x32x32 images. They have no biases, and keep no running statistics.
class _AsColour32(nn.Module):
    """Pads a smaller image to 32x32, and copies a grey one to three channels."""

    def __init__(self, input_shape: tuple[int, ...]) -> None:
        super().__init__()
        _require_images(input_shape, 1)
        rows, columns = (max(0, 32 - side) for side in input_shape[1:])
        self.padding = (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2)
        self.shape = (max(3, input_shape[0]), input_shape[1] + rows, input_shape[2] + columns)

    def forward(self, images: Tensor) -> Tensor:
        padded = nn.functional.pad(images, self.padding) if any(self.padding) else images
        return padded.expand(-1, *self.shape)


def fedfreeze_lenet(input_shape: tuple[int, ...], num_classes: int) -> nn.Module:
    adapter = _AsColour32(input_shape)
    return nn.Sequential(adapter, *lenet5(adapter.shape, num_classes, bias=False).children())


def vgg11(input_shape: tuple[int, ...], num_classes: int) -> nn.Module:
    adapter = _AsColour32(input_shape)
    model, channels = nn.Sequential(adapter), adapter.shape[0]
    for stage in [[64], [128], [256, 256], [512, 512], [512, 512]]:
        for width in stage:
            model.extend([*_conv_norm(channels, width, _stateless_norm), nn.ReLU()])
            channels = width
        model.append(nn.MaxPool2d(2))
    model.append(nn.Flatten())
    for features in [512 * (adapter.shape[1] // 32) * (adapter.shape[2] // 32), 512]:
        model.extend([nn.Linear(features, 512, bias=False), nn.ReLU()])
    return model.append(nn.Linear(512, num_classes, bias=False))


def resnet12(input_shape: tuple[int, ...], num_classes: int) -> nn.Module:
    adapter = _AsColour32(input_shape)
    model = nn.Sequential(adapter)
    for channels in [adapter.shape[0], 64]:
        model.extend([*_conv_norm(channels, 64, _stateless_norm), nn.ReLU(), nn.MaxPool2d(2)])
    for inputs, outputs in [(64, 64), (64, 128), (128, 256)]:
        model.append(BasicBlock(inputs, outputs, 2, _stateless_norm))
    return model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(256, num_classes, bias=False)])
