"""LeNet-5 (LeCun et al., 1998), in its usual modern form with ReLU and max-pooling."""

from collections import OrderedDict

from torch import nn

from simfl.errors import InputError


def lenet5(input_shape: tuple[int, ...], num_classes: int) -> nn.Module:
    padding = 2 if input_shape[1:] == (28, 28) else 0
    sides = [((side + 2 * padding - 4) // 2 - 4) // 2 for side in input_shape[1:]]
    if len(sides) != 2 or min(sides) < 1:
        raise InputError(f"lenet5 takes images of at least 16x16 pixels, not inputs of shape {input_shape}.")
    return nn.Sequential(
        OrderedDict(
            conv1=nn.Conv2d(input_shape[0], 6, 5, padding=padding),
            relu1=nn.ReLU(),
            pool1=nn.MaxPool2d(2),
            conv2=nn.Conv2d(6, 16, 5),
            relu2=nn.ReLU(),
            pool2=nn.MaxPool2d(2),
            flatten=nn.Flatten(),
            fc1=nn.Linear(16 * sides[0] * sides[1], 120),
            relu3=nn.ReLU(),
            fc2=nn.Linear(120, 84),
            relu4=nn.ReLU(),
            fc3=nn.Linear(84, num_classes),
        )
    )
