"""TextCNN (Kim, 2014), with embeddings that start at random."""

import torch
from torch import Tensor, nn

from simfl.errors import InputError

_WIDTH, _FILTERS, _KERNELS = 128, 100, (3, 4, 5)


class TextCnn(nn.Module):
    def __init__(self, input_shape: tuple[int, ...], num_classes: int, vocabulary_size: int | None = None) -> None:
        super().__init__()
        if vocabulary_size is None:
            raise InputError("textcnn takes text, and this data holds none. Name the column as data.text.")
        self.embedding = nn.Embedding(vocabulary_size, _WIDTH, padding_idx=0)
        self.convolutions = nn.ModuleList(nn.Conv1d(_WIDTH, _FILTERS, size) for size in _KERNELS)
        self.dropout = nn.Dropout(0.5)
        self.classifier = nn.Linear(_FILTERS * len(_KERNELS), num_classes)
        self._padding = max(0, max(_KERNELS) - input_shape[0])

    def forward(self, tokens: Tensor) -> Tensor:
        embedded = self.embedding(nn.functional.pad(tokens, (0, self._padding))).mT
        features = torch.cat([convolve(embedded).amax(dim=2).relu() for convolve in self.convolutions], dim=1)
        scores: Tensor = self.classifier(self.dropout(features))
        return scores
