"""The shipped models for time series. Each takes channels x time, and gives class scores or a regression's targets."""

import math

import torch
from torch import Tensor, nn

from simfl.errors import InputError

_WIDTH = 32
_KERNEL = 5
_MOST_SEGMENTS = 8


def _channels_and_steps(name: str, input_shape: tuple[int, ...]) -> tuple[int, int]:
    if len(input_shape) != 2:
        raise InputError(
            f"{name} takes series of channels x time, not inputs of shape {input_shape}. "
            "If this data is a series, set data.kind to series."
        )
    return input_shape[0], input_shape[1]


class Cnn1d(nn.Module):
    """Two convolutions, and an output layer over their mean in each segment of the window and their last step.

    A mean over the whole window would hide when something happened, and a forecast rests on the latest values.
    """

    def __init__(self, input_shape: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        channels, steps = _channels_and_steps("cnn1d", input_shape)
        self.body = nn.Sequential(
            nn.Conv1d(channels, _WIDTH, _KERNEL, padding=_KERNEL // 2),
            nn.ReLU(),
            nn.Conv1d(_WIDTH, _WIDTH, _KERNEL, padding=_KERNEL // 2),
            nn.ReLU(),
        )
        length = math.ceil(steps / _MOST_SEGMENTS)
        self.pool = nn.AvgPool1d(length, ceil_mode=True)
        self.output = nn.Linear(_WIDTH * (math.ceil(steps / length) + 1), outputs)

    def forward(self, series: Tensor) -> Tensor:
        features = self.body(series)
        outputs: Tensor = self.output(torch.cat([self.pool(features), features[:, :, -1:]], dim=2).flatten(1))
        return outputs


class Gru(nn.Module):
    """One GRU layer (Cho et al., 2014), and an output layer over its last state and its mean state.

    Through the mean, plain SGD also reaches the early steps of a long window.
    """

    def __init__(self, input_shape: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        channels, _ = _channels_and_steps("gru", input_shape)
        self.gru = nn.GRU(channels, _WIDTH, batch_first=True)
        self.output = nn.Linear(2 * _WIDTH, outputs)
        # From PyTorch's own start, the states are faint and fade within a few steps, and plain SGD stays at chance.
        start = dict(self.gru.named_parameters())
        nn.init.normal_(start["weight_ih_l0"], std=channels**-0.5)
        nn.init.normal_(start["weight_hh_l0"], std=2 * _WIDTH**-0.5)  # The reset gate halves it.
        with torch.no_grad():  # The update gate's: units remember for about 1 to 20 steps.
            start["bias_hh_l0"][_WIDTH : 2 * _WIDTH] = torch.linspace(-1, 3, _WIDTH)

    def forward(self, series: Tensor) -> Tensor:
        states, _ = self.gru(series.mT)
        outputs: Tensor = self.output(torch.cat([states[:, -1], states.mean(dim=1)], dim=1))
        return outputs
