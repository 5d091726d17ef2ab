"""Two of FedASMU's image models. Where its description is silent, the layout is the usual one for small images."""

from torch import nn

from simfl.models.blocks import require_images


def cnn(input_shape: tuple[int, ...], num_classes: int) -> nn.Module:
    require_images(input_shape, 7)
    height, width = (((side - 1) // 2 - 1) // 2 for side in input_shape[1:])
    return nn.Sequential(
        *_pooled(nn.Conv2d(input_shape[0], 64, 2)),
        *_pooled(nn.Conv2d(64, 32, 2)),
        nn.Flatten(),
        nn.Linear(32 * height * width, num_classes),
    )


def alexnet(input_shape: tuple[int, ...], num_classes: int) -> nn.Module:
    """AlexNet's widths (Krizhevsky, 2014), with 3x3 kernels and 2x2 pools."""
    require_images(input_shape, 15)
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
