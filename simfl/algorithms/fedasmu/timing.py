"""Learning when to ask: the server's meta model for a client's first job, and the client's Q-table after that."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from simfl.parts import InputError, seeded_globals

if TYPE_CHECKING:  # Slow to import, and workers do without it.
    import pandas as pd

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


_STEPS, _LR = 300, 0.01
_COLUMNS = ["slowness", "data_size", "last_slot", "request_slot", "reward"]


def pretrain(updates: "pd.DataFrame") -> tuple[MetaModel, int]:
    """The model, and the number of merges that it has learnt from.

    The slots were chosen by other policies, so each merge is weighed by the inverse of its slot's
    frequency. If they were chosen alike for all clients, the gradient is then REINFORCE's, in expectation.
    """
    merges = updates.reindex(columns=_COLUMNS).dropna()
    if merges["request_slot"].nunique() < 2 or merges["reward"].nunique() < 2:  # A plan's rewards are all 0.
        raise InputError("these hold no rewards at two different slots. Run fedasmu with 'request: random' first.")
    batches = []
    for last_slot, rows in merges.groupby("last_slot"):
        advantages = (rows["reward"] - rows["reward"].mean()) / merges["reward"].std()
        frequencies = rows["request_slot"].map(rows["request_slot"].value_counts(normalize=True))
        traits = torch.tensor(rows[["slowness", "data_size"]].to_numpy(), dtype=torch.float32)
        slots = torch.tensor(rows[["request_slot"]].to_numpy(), dtype=torch.int64)
        worth = torch.tensor((advantages / frequencies).to_numpy())
        batches.append((traits, int(float(str(last_slot))), slots - 1, worth))
    model = MetaModel(seed=0)
    optimiser = torch.optim.Adam(model.parameters(), lr=_LR, maximize=True)
    for step in range(_STEPS):
        optimiser.zero_grad()
        # A bonus for entropy, which fades, keeps the policy from settling on one slot for all clients.
        temperature = max(0.0, 1 - 1.5 * step / _STEPS)
        for traits, last, positions, worth in batches:
            logs = model.log_probabilities(traits, last)
            reward, entropy = (logs.gather(1, positions)[:, 0].exp() * worth).sum(), -(logs.exp() * logs).sum()
            (reward + temperature * entropy).backward()
        optimiser.step()
    return model, len(merges)


@dataclass(frozen=True)
class QTable:
    slot: int
    """The state: the slot of the client's last job."""
    values: dict[tuple[int, int], float] = field(default_factory=dict)
    """H(slot, move)."""

    def choose(self, last_slot: int, epsilon: float, random: np.random.Generator) -> int:
        """The next slot. Ties are drawn at random, or a client would stay in a slot of which it knows nothing."""
        slot = min(self.slot, last_slot)
        moves = _moves(slot, last_slot)
        if random.random() >= epsilon:
            worth = {move: self.values.get((slot, move), 0.0) for move in moves}
            moves = [move for move in moves if worth[move] == max(worth.values())]
        return slot + moves[random.integers(len(moves))]

    def learned(self, new_slot: int, last_slot: int, reward: float, lr: float, discount: float) -> Self:
        slot = min(self.slot, last_slot)
        best_next = max(self.values.get((new_slot, move), 0.0) for move in _moves(new_slot, last_slot))
        value = self.values.get(key := (slot, new_slot - slot), 0.0)
        value += lr * (reward + discount * best_next - value)
        return replace(self, slot=new_slot, values=self.values | {key: value})


def _moves(slot: int, last_slot: int) -> list[int]:
    return [move for move in (0, 1, -1) if 1 <= slot + move <= last_slot]
