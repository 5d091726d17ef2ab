"""The same FedAvg in pfl (pip install 'pfl[pytorch]'). Prints the final accuracy."""

import numpy as np
import torch
from pfl.aggregate.simulate import SimulatedBackend
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.central_evaluation import CentralEvaluationCallback
from pfl.data.dataset import Dataset
from pfl.data.federated_dataset import FederatedDataset
from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
from pfl.metrics import Weighted
from pfl.model.pytorch import PyTorchModel

from analysis.speed.job import COHORT, LR, TEST_EVERY_ROUNDS, start_peer, test_batch_size

job, module, shards, test_set = start_peer()
random = np.random.default_rng(job.seed)


def loss(inputs: torch.Tensor, labels: torch.Tensor, eval: bool = False) -> torch.Tensor:
    if not module.training:
        module.train()
    return torch.nn.functional.cross_entropy(module(inputs), labels)


@torch.no_grad()
def metrics(inputs: torch.Tensor, labels: torch.Tensor, eval: bool = True) -> dict[str, Weighted]:
    module.eval()
    return {"accuracy": Weighted(int((module(inputs).argmax(1) == labels).sum()), len(labels))}


def shuffled_shard(client: int) -> Dataset:
    order = torch.randperm(len(shards[client][1]))
    return Dataset([tensor[order] for tensor in shards[client]])


module.loss, module.metrics = loss, metrics
model = PyTorchModel(module, torch.optim.SGD, central_optimizer=torch.optim.SGD(module.parameters(), lr=1.0))
clients = FederatedDataset(shuffled_shard, lambda: random.integers(job.clients))
testing = NNEvalHyperParams(local_batch_size=test_batch_size(job))
FederatedAveraging().run(
    algorithm_params=NNAlgorithmParams(
        central_num_iterations=job.rounds,
        evaluation_frequency=job.rounds + 1,  # That is on the clients' own data, which the others skip.
        train_cohort_size=COHORT,
        val_cohort_size=0,
    ),
    backend=SimulatedBackend(clients, val_data=None),
    model=model,
    model_train_params=NNTrainHyperParams(local_learning_rate=LR, local_num_epochs=1, local_batch_size=job.batch_size),
    model_eval_params=testing,
    callbacks=[CentralEvaluationCallback(Dataset(list(test_set)), testing, frequency=TEST_EVERY_ROUNDS)],
)
[(_, accuracy)] = model.evaluate(Dataset(list(test_set)), eval_params=testing)
print(accuracy.overall_value)
