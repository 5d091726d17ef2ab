"""Pre-training the meta model on the requests that earlier runs have logged."""

import pandas as pd
import torch

from simfl.algorithms.fedasmu.meta_model import MetaModel
from simfl.parts import InputError

_STEPS, _LR = 300, 0.01
_COLUMNS = ["slowness", "data_size", "last_slot", "request_slot", "reward"]


def pretrain(updates: pd.DataFrame) -> tuple[MetaModel, int]:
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
        batches.append(
            (traits, int(float(str(last_slot))), slots - 1, torch.tensor((advantages / frequencies).to_numpy()))
        )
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
