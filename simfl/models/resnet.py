"""ResNets for small images (He et al., 2016), with 1x1 convolutions on the two shortcuts that change shape."""

from torch import nn

from simfl.models.blocks import BasicBlock, conv_norm, require_images


def resnet(input_shape: tuple[int, ...], num_classes: int, depth: int) -> nn.Module:
    require_images(input_shape, 1)
    model, channels = nn.Sequential(*conv_norm(input_shape[0], 16, nn.BatchNorm2d), nn.ReLU()), 16
    for width in sorted([16, 32, 64] * (depth // 6)):
        model.append(BasicBlock(channels, width, stride=width // channels, norm=nn.BatchNorm2d))
        channels = width
    return model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, num_classes)])
