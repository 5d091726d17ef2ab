"""FedFreeze's three networks, for 3x32x32 images. They have no biases, and keep no running statistics."""

from functools import partial

from torch import Tensor, nn

from simfl.models.blocks import BasicBlock, conv_norm, require_images
from simfl.models.lenet import lenet5

_norm = partial(nn.BatchNorm2d, track_running_stats=False)


class _AsColour32(nn.Module):
    """Pads a smaller image to 32x32, and copies a grey one to three channels."""

    def __init__(self, input_shape: tuple[int, ...]) -> None:
        super().__init__()
        require_images(input_shape, 1)
        rows, columns = (max(0, 32 - side) for side in input_shape[1:])
        self.padding = (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2)
        self.shape = (max(3, input_shape[0]), input_shape[1] + rows, input_shape[2] + columns)

    def forward(self, images: Tensor) -> Tensor:
        padded = nn.functional.pad(images, self.padding) if any(self.padding) else images
        return padded.expand(-1, *self.shape)


def lenet(input_shape: tuple[int, ...], num_classes: int) -> nn.Module:
    adapter = _AsColour32(input_shape)
    return nn.Sequential(adapter, *lenet5(adapter.shape, num_classes, bias=False).children())


def vgg11(input_shape: tuple[int, ...], num_classes: int) -> nn.Module:
    adapter = _AsColour32(input_shape)
    model, channels = nn.Sequential(adapter), adapter.shape[0]
    for stage in [[64], [128], [256, 256], [512, 512], [512, 512]]:
        for width in stage:
            model.extend([*conv_norm(channels, width, _norm), nn.ReLU()])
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
        model.extend([*conv_norm(channels, 64, _norm), nn.ReLU(), nn.MaxPool2d(2)])
    model.extend(BasicBlock(inputs, outputs, 2, _norm) for inputs, outputs in [(64, 64), (64, 128), (128, 256)])
    return model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(256, num_classes, bias=False)])
