"""A narrow MobileNet (Howard et al., 2017) for small images."""

from torch import nn

from simfl.models.blocks import conv_norm, require_images


def mobilenet_small(input_shape: tuple[int, ...], num_classes: int) -> nn.Module:
    require_images(input_shape, 1)
    model, channels = nn.Sequential(*conv_norm(input_shape[0], 16, nn.BatchNorm2d, stride=2), nn.ReLU()), 16
    for width, stride in [(32, 1), (64, 2), (64, 1), (128, 2)]:
        depthwise = nn.Conv2d(channels, channels, 3, stride, padding=1, groups=channels, bias=False)
        model.extend([depthwise, nn.BatchNorm2d(channels), nn.ReLU()])
        model.extend([*conv_norm(channels, width, nn.BatchNorm2d, kernel=1), nn.ReLU()])
        channels = width
    return model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, num_classes)])
