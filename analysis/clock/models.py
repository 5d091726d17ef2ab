"""The networks of the published timings that no library ships, rebuilt from their sources' descriptions."""

from functools import partial
from itertools import pairwise

import torch
import torchvision
from torch import Tensor, nn

Shape = tuple[int, ...]


def _dense(*widths: int) -> list[nn.Module]:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return [nn.Flatten(), *layers[:-1]]


def _normed(inputs: int, outputs: int, kernel: int = 3, groups: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]


def femnist_cnn(shape: Shape, classes: int) -> nn.Module:
    model = nn.Sequential()
    for pair in pairwise([shape[0], 32, 64]):
        model.extend([nn.Conv2d(*pair, 5), nn.ReLU(), nn.MaxPool2d(2)])
    return model.extend([*_dense(1024, 2048, classes), nn.Softmax(1)])


def nbaiot_mlp(shape: Shape, classes: int) -> nn.Module:
    return nn.Sequential(*_dense(shape[0], 64, 32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, classes))


def _with_stem(name: str, stride: int, shape: Shape, classes: int) -> nn.Module:
    model: nn.Module = torchvision.models.get_model(name, num_classes=classes)
    path, stem = next(each for each in model.named_modules() if isinstance(each[1], nn.Conv2d))
    model.set_submodule(path, nn.Conv2d(shape[0], stem.out_channels, 3, stride, padding=1, bias=False))
    return model


grey_mobilenet_v2 = partial(_with_stem, "mobilenet_v2", 2)
grey_mobilenet_v3_small = partial(_with_stem, "mobilenet_v3_small", 2)
grey_shufflenet = partial(_with_stem, "shufflenet_v2_x1_0", 2)
cifar_mobilenet_v3_small = partial(_with_stem, "mobilenet_v3_small", 1)


def cifar_resnet18(shape: Shape, classes: int) -> nn.Module:
    model = _with_stem("resnet18", 1, shape, classes)
    model.set_submodule("maxpool", nn.Identity())
    return model


def padded_vgg19(shape: Shape, classes: int) -> nn.Module:
    model: nn.Module = torchvision.models.vgg19(num_classes=classes, init_weights=False)
    for layer in model.modules():
        if isinstance(layer, nn.MaxPool2d):
            layer.padding = 1
    return model


class _Fourfold(nn.Module):
    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body = body

    def forward(self, images: Tensor) -> Tensor:
        return torch.stack([self.body(images) for _ in range(4)]).mean(dim=0)


def fourfold_vgg9(shape: Shape, classes: int) -> nn.Module:
    model = nn.Sequential()
    for number, pair in enumerate(pairwise([shape[0], 64, 64, 128, 128, 256, 256, 256])):
        model.extend([*_normed(*pair), *[nn.MaxPool2d(2)] * (number in (1, 3, 6))])
    return _Fourfold(model.extend(_dense(4096, 1024, classes)))


def separable_cnn(shape: Shape, classes: int) -> nn.Module:
    model = nn.Sequential(*_normed(shape[0], 24))
    for inputs, outputs in pairwise([24, 48, 96, 128]):
        model.extend([*_normed(inputs, inputs, groups=inputs), *_normed(inputs, outputs, kernel=1)])
        model.append(nn.MaxPool2d(2) if outputs < 128 else nn.AdaptiveAvgPool2d(1))
    return model.extend(_dense(128, classes))


class _Scale(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return maps / 0.5


def _width_cnn(widest: int, shape: Shape, classes: int) -> nn.Module:
    model = nn.Sequential()
    for inputs, outputs in pairwise([shape[0], widest // 4, widest // 2, widest]):
        norm = nn.BatchNorm2d(outputs, track_running_stats=False)
        model.extend([nn.Conv2d(inputs, outputs, 3, padding=1), _Scale(), norm, nn.ReLU()])
        model.append(nn.MaxPool2d(2) if outputs < widest else nn.AdaptiveAvgPool2d(1))
    return model.extend(_dense(widest, classes))


width_cnn_16, width_cnn_32, width_cnn_64, width_cnn_128, width_cnn_256 = (
    partial(_width_cnn, widest) for widest in (16, 32, 64, 128, 256)
)


def _normed_1d(inputs: int, outputs: int, kernel: int) -> list[nn.Module]:
    return [nn.Conv1d(inputs, outputs, kernel, padding=kernel // 2), nn.BatchNorm1d(outputs)]


class _ExcitedBlock(nn.Module):
    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.body = nn.Sequential(*_normed_1d(width, width, kernel), nn.ReLU(), *_normed_1d(width, width, kernel))
        self.gate = nn.Sequential(nn.AdaptiveAvgPool1d(1), *_dense(width, width // 4, width), nn.Sigmoid())

    def forward(self, maps: Tensor) -> Tensor:
        changed: Tensor = self.body(maps)
        return torch.relu(maps + changed * self.gate(changed)[:, :, None])


def se_resnet_1d(shape: Shape, classes: int) -> nn.Module:
    model = nn.Sequential(nn.BatchNorm1d(shape[0]))
    widths = pairwise([shape[0], 32, 64, 128, 256])
    for (inputs, outputs), kernel, inner, blocks in zip(widths, (7, 5, 3, 3), (5, 3, 3, 3), (2, 2, 2, 1), strict=True):
        model.extend([*_normed_1d(inputs, outputs, kernel), nn.ReLU(), nn.MaxPool1d(2)])
        model.extend(_ExcitedBlock(outputs, inner) for _ in range(blocks))
    return model.extend([nn.AdaptiveAvgPool1d(1), nn.Dropout(), *_dense(256, classes)])


def rul_cnn_1d(shape: Shape, classes: int) -> nn.Module:
    model = nn.Sequential()
    for pair in pairwise([shape[0], 32, 64]):
        model.extend([nn.Conv1d(*pair, 3, padding=1), nn.ReLU(), nn.MaxPool1d(2)])
    return model.extend(_dense(64 * (shape[1] // 4), 32, classes))


class _Bert(nn.Module):
    def __init__(self, depth: int, shape: Shape, classes: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(30522, 768)
        block = partial(nn.TransformerEncoderLayer, 768, 12, 3072, activation="gelu", batch_first=True)
        self.blocks = nn.Sequential(*(block() for _ in range(depth)))
        self.head = nn.Sequential(*_dense(768, 768, classes))

    def forward(self, tokens: Tensor) -> Tensor:
        scores: Tensor = self.head(self.blocks(self.embedding(tokens.abs().long()))[:, 0])
        return scores


bert_base, distilbert = partial(_Bert, 12), partial(_Bert, 6)
