"""LeNet-5 (LeCun et al., 1998), in its usual modern form with ReLU and max-pooling."""

from collections import OrderedDict

from torch import nn

from simfl.models.blocks import require_images


def lenet5(input_shape: tuple[int, ...], num_classes: int, bias: bool = True) -> nn.Module:
    require_images(input_shape, 16)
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
