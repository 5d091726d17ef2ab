"""FedAvg as a plain PyTorch loop, which uses nothing of simfl."""

from copy import deepcopy

import numpy as np
import torch
from torch.nn.functional import cross_entropy

ROUNDS, EPOCHS, LR = 2, 2, 0.1


def fedavg_scenario(sites, **train):
    """The same job for simfl. Each batch is a whole shard, so that the order of the samples cannot matter."""
    return {
        "data": {"path": str(sites)},
        "partition": "natural",
        "train": {"batch_size": 64, "epochs": EPOCHS, "lr": LR, **train},
        "algorithms": ["fedavg"],
        "stop": {"versions": ROUNDS},
    }


def plain_fedavg(make, sites, loss=cross_entropy, **sgd):
    """The final state_dict and test loss. Each client starts from a new model that has loaded the global weights."""
    data = {name: torch.from_numpy(array) for name, array in np.load(sites).items()}

    def model_with(state):
        model = make()
        model.load_state_dict(state)
        return model

    state = deepcopy(make().state_dict())
    for _ in range(ROUNDS):
        ends = []
        for client in data["client_train"].unique():
            own, model = data["client_train"] == client, model_with(state)
            model.train()
            optimiser = torch.optim.SGD([each for each in model.parameters() if each.requires_grad], lr=LR, **sgd)
            for _ in range(EPOCHS):
                optimiser.zero_grad()
                loss(model(data["x_train"][own]), data["y_train"][own]).backward()
                optimiser.step()
            ends.append((own.double().mean().item(), model.state_dict()))
        state = {name: _mean([(share, end[name]) for share, end in ends]) for name in state}
    model = model_with(state)
    model.eval()
    with torch.no_grad():
        return state, loss(model(data["x_test"]).float(), data["y_test"]).item()


def _mean(terms):
    first = terms[0][1]
    if all(torch.equal(first, tensor) for _, tensor in terms):
        return first
    mean = sum(share * tensor.to(torch.promote_types(tensor.dtype, torch.float64)) for share, tensor in terms)
    return (mean if first.is_floating_point() or first.is_complex() else mean.round()).to(first.dtype)
