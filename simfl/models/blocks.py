"""Pieces that several networks share."""

from collections.abc import Callable

from torch import Tensor, nn

from simfl.errors import InputError

Norm = Callable[[int], nn.Module]


def require_images(input_shape: tuple[int, ...], least_side: int) -> None:
    if len(input_shape) != 3 or min(input_shape[1:]) < least_side:
        raise InputError(
            f"this model takes images of at least {least_side}x{least_side} pixels, not inputs of shape {input_shape}."
        )


def conv_norm(inputs: int, outputs: int, norm: Norm, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False), norm(outputs)]


class BasicBlock(nn.Module):
    """Two 3x3 convolutions and a shortcut (He et al., 2016)."""

    def __init__(self, inputs: int, outputs: int, stride: int, norm: Norm) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *conv_norm(inputs, outputs, norm, stride=stride), nn.ReLU(), *conv_norm(outputs, outputs, norm)
        )
        keeps_shape = stride == 1 and inputs == outputs
        self.shortcut = nn.Sequential(*([] if keeps_shape else conv_norm(inputs, outputs, norm, 1, stride)))
        self.activation = nn.ReLU()

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.activation(self.body(inputs) + self.shortcut(inputs))
        return outputs
