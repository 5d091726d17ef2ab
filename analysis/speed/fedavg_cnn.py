"""The CNN of the FedAvg paper (McMahan et al., 2017), written as a user would write a model of their own."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Cnn(nn.Module):
    def __init__(self, input_shape: tuple[int, ...], num_classes: int) -> None:
        super().__init__()
        channels, height, width = input_shape
        self.conv1 = nn.Conv2d(channels, 32, 5, padding=2)
        self.conv2 = nn.Conv2d(32, 64, 5, padding=2)
        self.fc1 = nn.Linear(64 * (height // 4) * (width // 4), 512)
        self.fc2 = nn.Linear(512, num_classes)

    def forward(self, images: Tensor) -> Tensor:
        maps = functional.max_pool2d(functional.relu(self.conv1(images)), 2)
        maps = functional.max_pool2d(functional.relu(self.conv2(maps)), 2)
        scores: Tensor = self.fc2(functional.relu(self.fc1(torch.flatten(maps, 1))))
        return scores
