"""The server's choice of slot for a client's first job: an LSTM, trained by REINFORCE."""

from pathlib import Path
from typing import Self

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from simfl.parts import InputError, seeded_globals

_HIDDEN_UNITS = 32


class MetaModel(nn.Module):
    """Gives, slot by slot, the odds of requesting now. The first yes counts, and the last slot forces one."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        with seeded_globals(seed):
            self.lstm = nn.LSTM(4, _HIDDEN_UNITS, batch_first=True)
            self.dense = nn.Linear(_HIDDEN_UNITS, 1)

    @classmethod
    def load(cls, path: Path) -> Self:
        model = cls(seed=0)
        try:
            model.load_state_dict(load_file(path))
        except (SafetensorError, RuntimeError):
            raise InputError(f"{path} is not a meta model. Make one with `simfl pretrain`.") from None
        return model

    def log_probabilities(self, traits: Tensor, last_slot: int) -> Tensor:
        """Of slots 1 to `last_slot`, for each row of (slowness, data size)."""
        inputs = torch.zeros(len(traits), last_slot, 4)
        inputs[:, 1:, 0] = -1  # The previous decision: none at first, and after that always no.
        inputs[:, :, 1] = torch.linspace(-2, 2, last_slot)  # Otherwise the steps look alike, and it learns slowly.
        inputs[:, :, 2:] = 4 * traits[:, None] - 2
        even_odds = -torch.arange(last_slot - 1, 0, -1).log()  # With these alone, every slot is as likely.
        odds = even_odds + self.dense(self.lstm(inputs)[0])[:, :-1, 0]
        certain = torch.zeros(len(traits), 1)
        return torch.cat([certain, logsigmoid(-odds).cumsum(1)], 1) + torch.cat([logsigmoid(odds), certain], 1)

    def choose(self, traits: list[float], last_slot: int, epsilon: float, random: np.random.Generator) -> int:
        with torch.no_grad():
            policy = self.log_probabilities(torch.tensor([traits]), last_slot)[0].double().softmax(0).numpy()
        return 1 + int(random.choice(last_slot, p=(1 - epsilon) * policy + epsilon / last_slot))

    def reinforce(self, traits: list[float], last_slot: int, slot: int, step: float) -> None:
        """theta += step * the gradient of the log probability of the decisions that led to `slot`."""
        log_probability = self.log_probabilities(torch.tensor([traits]), last_slot)[0, slot - 1]
        gradients = torch.autograd.grad(log_probability, list(self.parameters()))
        with torch.no_grad():
            for parameter, gradient in zip(self.parameters(), gradients, strict=True):
                parameter.add_(gradient, alpha=step)
